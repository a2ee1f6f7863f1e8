package learned

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/spdopt/spdopt/internal/guard"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A Number is one of the two precisions of a caller's arrays. The run itself is always in the higher.
type Number interface{ float32 | float64 }

// Parts are a value or a gradient, with a slice for each part of the geometry.
type Parts[T Number] [][]T

// gather copies a unit's share of each part to dst.
func (p Parts[T]) gather(dst []float64, sizes []int, unit int) {
	for i, size := range sizes {
		for k, x := range p[i][unit*size:][:size] {
			dst[k] = float64(x)
		}
		dst = dst[size:]
	}
}

// scatter undoes gather.
func (p Parts[T]) scatter(src []float64, sizes []int, unit int) {
	for i, size := range sizes {
		own := p[i][unit*size:][:size]
		for k := range own {
			own[k] = T(src[k])
		}
		src = src[size:]
	}
}

// holds reports whether a unit's share is the given one, in the parts' precision.
func (p Parts[T]) holds(value []float64, sizes []int, unit int) bool {
	for i, size := range sizes {
		for k, x := range p[i][unit*size:][:size] {
			if x != T(value[k]) {
				return false
			}
		}
		value = value[size:]
	}
	return true
}

func (p Parts[T]) isZero(sizes []int, unit int) bool {
	for i, size := range sizes {
		for _, x := range p[i][unit*size:][:size] {
			if x != 0 {
				return false
			}
		}
	}
	return true
}

// A View is a stack with the caller's point, which it moves in place. The caller may overwrite that too.
type View[T Number] struct {
	*Stack
	Value Parts[T]

	// Arrived, unless it is nil, is told of each unit that has moved, from any goroutine.
	Arrived func(unit int, point, result geometry.Point)
}

// blockSize is the most units that one goroutine takes at a time.
const blockSize = 2048

// Step takes the Euclidean gradient at the Value. That has a row for each of the listed units, which differ, or for every unit if
// the list is nil. Under the guard, a unit whose gradient is zero is not even looked at.
//
// An error is about some one unit, and the others have been stepped. An alarm is given once, but for [ErrNotFinite].
func (v View[T]) Step(gradient Parts[T], listed []int) error {
	rows := len(gradient[0]) / v.sizes[0]
	if rows <= blockSize {
		return v.stepBlock(gradient, listed, 0, rows)
	}

	var (
		first error
		mutex sync.Mutex
	)
	failure := work.Each(context.Background(), (rows+blockSize-1)/blockSize, func(block int) error {
		err := v.stepBlock(gradient, listed, block*blockSize, min((block+1)*blockSize, rows))
		mutex.Lock()
		defer mutex.Unlock()
		first = cmp.Or(first, err)
		return nil
	})
	return cmp.Or(failure, first)
}

func (v View[T]) stepBlock(gradient Parts[T], listed []int, from, to int) (err error) {
	m, err := v.borrow()
	if err != nil {
		return err
	}
	defer v.putBack(m)

	size := v.size(partShown)
	m.units, m.due = m.units[:0], m.due[:0]
	for i := from; i < to; i++ {
		if v.whole.Guarded && gradient.isZero(v.sizes, i) {
			continue
		}

		unit := i
		if listed != nil {
			unit = listed[i]
		}
		if refusal := v.takeIn(m, unit); refusal != nil {
			err = cmp.Or(err, refusal)
			continue
		}

		gradient.gather(m.gradient.Data[len(m.units)*size:], v.sizes, i)
		if m.units = append(m.units, unit); len(m.units) == v.lanes {
			err = cmp.Or(err, v.collect(m))
		}
	}

	if len(m.units) > 0 {
		err = cmp.Or(err, v.collect(m))
	}
	if len(m.due) > 0 {
		err = cmp.Or(err, v.act(m, m.due))
	}
	return err
}

// collect takes the first half on the machine's units, and the second as soon as enough are due, while their rows are in cache.
func (v View[T]) collect(m *machine) error {
	err := v.run(m, m.collect, m.units)
	for _, unit := range m.units {
		if !v.whole.Guarded || v.row(unit)[guard.Due] != 0 {
			m.due = append(m.due, unit)
		}
	}
	m.units = m.units[:0]

	if len(m.due) >= v.lanes {
		err = cmp.Or(err, v.act(m, m.due[:v.lanes]))
		m.due = slices.Delete(m.due, 0, v.lanes)
	}
	return err
}

func (v View[T]) act(m *machine, units []int) error {
	var alarmed [maxLanes]float64
	for lane, unit := range units {
		alarmed[lane] = v.of(v.row(unit), partRecord)[guard.Alarm]
	}

	err := v.run(m, m.act, units)
	for lane, unit := range units {
		err = cmp.Or(err, v.arrive(m, unit))

		alarm := v.of(v.row(unit), partRecord)[guard.Alarm]
		if alarm != alarmed[lane] || alarm == guard.NotFinite {
			err = cmp.Or(err, v.alarm(unit))
		}
	}
	return err
}

// arrive shows the caller a unit's new point. One that has left the space goes back to the point before.
func (v View[T]) arrive(m *machine, unit int) (err error) {
	row := v.row(unit)
	point := v.of(row, partPoint)

	inside := v.kind.show(m.one, point)
	if !inside {
		copy(point, v.of(row, partBefore))
		copy(v.of(row, partResult), point)
		v.kind.show(m.one, point)
	}
	if !v.whole.Guarded && !(inside && num.AllFinite(v.of(row, partSum))) {
		err = v.about(unit, ErrNotFinite)
	}

	if v.Arrived != nil {
		v.showResult(m.other, row)
		v.Arrived(unit, m.one, m.other)
	}
	v.give(m.one.Value, v.Value, unit)
	copy(v.of(row, partShown), m.one.Value)
	return err
}

// give rounds a unit's value to the caller's precision, and writes it there.
func (v View[T]) give(value []float64, to Parts[T], unit int) {
	if _, single := any(to).(Parts[float32]); single {
		geometry.Round(v.one, value)
	}
	to.scatter(value, v.sizes, unit)
}

func (s *Stack) showResult(x geometry.Point, row []float64) {
	if !s.kind.show(x, s.of(row, partResult)) {
		s.kind.show(x, s.of(row, partPoint))
	}
}

// each takes in every unit's value, and then visits it.
func (v View[T]) each(visit func(m *machine, unit int) error) error {
	m, err := v.borrow()
	if err != nil {
		return err
	}
	defer v.putBack(m)

	for unit := range v.Units() {
		if err := v.takeIn(m, unit); err != nil {
			return err
		}
		if err := visit(m, unit); err != nil {
			return err
		}
	}
	return nil
}

// TakeIn has the run learn of every value that has been overwritten, and begins the units that have not. A step does that too, but
// only for the units that it looks at.
func (v View[T]) TakeIn() error { return v.each(func(*machine, int) error { return nil }) }

// Settle moves each unit to its result, which is the mean of its later points.
func (v View[T]) Settle() error {
	return v.each(func(m *machine, unit int) error {
		row := v.row(unit)
		point, result := v.of(row, partPoint), v.of(row, partResult)
		if slices.Equal(point, result) {
			return nil
		}

		copy(point, result)
		return v.arrive(m, unit)
	})
}
