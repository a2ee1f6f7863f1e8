package learned

import (
	"cmp"
	"context"
	"slices"

	"github.com/spdopt/spdopt/internal/guard"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A View is a stack with the caller's point, which it moves in place. The caller may overwrite that too.
type View[T Number] struct {
	*Stack
	Value Parts[T]

	// Arrived, unless it is nil, is told of each unit that has moved, from any goroutine.
	Arrived func(unit int, point, result geometry.Point)
}

// Step takes the Euclidean gradient at the Value. That has a row for each of the listed units, which differ, or for
// every unit if the list is nil. Under the guard, a unit whose gradient is zero is not even looked at.
//
// An error is about some one unit, and the others have been stepped. An alarm is given once, but for [ErrNotFinite].
func (v View[T]) Step(gradient Parts[T], listed []int) error {
	v.given, v.active = v.given[:0], v.active[:0]
	for i := range len(gradient[0]) / v.sizes[0] {
		if v.whole.Guarded && gradient.isZero(v.sizes, i) {
			continue
		}

		unit := i
		if listed != nil {
			unit = listed[i]
		}
		v.given, v.active = append(v.given, i), append(v.active, unit)
	}

	err := v.inPasses(len(v.active), func(m *machine, from, to int) error {
		return v.collect(m, gradient, v.given[from:to], v.active[from:to])
	})

	due := slices.DeleteFunc(v.active, func(unit int) bool { return unit == done })
	return cmp.Or(err, v.inPasses(len(due), func(m *machine, from, to int) error { return v.act(m, due[from:to]) }))
}

// done takes the place of a unit in a list, once its step is over.
const done = -1

// passesInAJob is enough work to be worth a goroutine.
const passesInAJob = 8

// inPasses visits n things, as many at a time as there are lanes. It goes on after an error, and returns the first.
func (s *Stack) inPasses(n int, pass func(m *machine, from, to int) error) error {
	size := passesInAJob * s.lanes
	faults := make([]error, (n+size-1)/size)

	failure := work.Each(context.Background(), len(faults), func(job int) error {
		m, err := s.borrow()
		if err != nil {
			return err
		}
		defer s.putBack(m)

		for from := job * size; from < min(n, (job+1)*size); from += s.lanes {
			faults[job] = cmp.Or(faults[job], pass(m, from, min(n, from+s.lanes)))
		}
		return nil
	})
	return cmp.Or(failure, cmp.Or(faults...))
}

// collect takes the first half of a step, with the given rows of the gradient. It marks the units that are not due as
// done.
func (v View[T]) collect(m *machine, gradient Parts[T], given, units []int) (err error) {
	v.fetch(m, units, partRecord)

	size := v.size(partShown)
	m.units = m.units[:0]
	for i, unit := range units {
		if refusal := v.takeIn(m, unit); refusal != nil {
			err, units[i] = cmp.Or(err, refusal), done
			continue
		}

		gradient.gather(m.gradient.Data[len(m.units)*size:], v.sizes, given[i])
		m.units = append(m.units, unit)
	}

	err = cmp.Or(err, v.run(m, m.collect, m.units))
	for i, unit := range units {
		if unit != done && v.whole.Guarded && v.row(unit)[guard.Due] == 0 {
			units[i] = done
		}
	}
	return err
}

func (v View[T]) act(m *machine, units []int) error {
	v.fetch(m, units, v.inbox(0))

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
	if !v.whole.Guarded && (!inside || !num.AllFinite(v.of(row, partSum))) {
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

// TakeIn has the run learn of every value that has been overwritten, and begins the units that have not. A step does
// that too, but only for the units that it looks at.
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
