package learned

import (
	"errors"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/tasks/geometry"
)

var errOldState = errors.New("its arrays do not fit this optimizer")

// Migrate takes on the arrays of a stepper's file of format 1, whose point is x, and returns those after its own.
// It takes the state of the rule, and the running mean of one that averages; the guard begins anew.
func (r *Run) Migrate(x geometry.Point, arrays [][]float64, averages bool) (rest [][]float64, err error) {
	old := oldState{arrays: arrays}
	old.skip(1) // the count of retreats

	for i, s := range r.Stacks {
		s.beginAll(r.factors[i].Geometry, r.factors[i].Point(x))
		s.migrate(&old, averages)
	}
	return old.arrays, old.err
}

// oldState hands out the arrays in their order.
type oldState struct {
	arrays [][]float64
	err    error
}

func (o *oldState) skip(count int) {
	if len(o.arrays) < count {
		o.err = errOldState
	}
	o.arrays = o.arrays[min(count, len(o.arrays)):]
}

// take returns zeros in place of an array that is missing, or of another length.
func (o *oldState) take(length int) []float64 {
	defer o.skip(1)
	if len(o.arrays) == 0 || len(o.arrays[0]) != length {
		o.err = errOldState
		return make([]float64, length)
	}
	return o.arrays[0]
}

// deal gives each unit its share of the next array.
func (s *Stack) deal(old *oldState, place func(row []float64) []float64) {
	size := len(place(s.row(0)))
	all := old.take(size * s.Units())
	for unit := range s.Units() {
		copy(place(s.row(unit)), all[unit*size:])
	}
}

func (s *Stack) migrate(old *oldState, averages bool) {
	old.skip(3) // the last step, shift and share
	means := s.split(old.take(s.size(partShown) * s.Units()))
	old.skip(1) // the mean before

	for part := partRule; part < s.inbox(0); part++ {
		s.deal(old, func(row []float64) []float64 { return s.of(row, part) })
	}
	if k, ok := s.kind.(gaussians); ok {
		s.deal(old, func(row []float64) []float64 { return k.parts(s.of(row, partPoint)).turn.Data })
		old.skip(1) // the turn before
		s.deal(old, func(row []float64) []float64 { return k.parts(s.of(row, partPoint)).sizes })
	}

	averages = averages && s.whole.Guarded
	if averages {
		old.skip(1) // the watch
	}

	for unit := range s.Units() {
		row := s.row(unit)
		for _, part := range []int{partBefore, partHome, partResult} {
			copy(s.of(row, part), s.of(row, partPoint))
		}

		result := s.of(row, partResult)
		if averages {
			means.gather(result, s.sizes, unit)
		}
		if k, ok := s.kind.(vector); ok && averages {
			floats.Scale(1/k.scale, result)
		}
	}
}
