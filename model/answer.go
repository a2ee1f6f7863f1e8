package model

import "github.com/spdopt/spdopt/tasks"

// answer is the result that an optimizer has reported in place of the current point.
type answer struct {
	*position
	reported, placed bool
}

// Report makes x the result of the run until the next report, in place of the current point. It is for an
// optimizer that averages its iterates. The point is copied, and moved onto the space if it is off it.
func (it *Iterate) Report(x tasks.Point) { it.report(x.Flat()) }

func (it *Iterate) report(value []float64) {
	if it.answer.position == nil {
		it.answer.position = it.positionOf(it.Here().Clone())
	}

	copy(it.answer.Value, value)
	it.answer.reported, it.answer.placed = true, false
}

// Answer returns the result of the run so far: the point last reported, or else the current one.
func (it *Iterate) Answer() tasks.Point { return it.answered().view }

func (it *Iterate) answered() *position {
	a := &it.answer
	if a.reported && !a.placed {
		a.placed, a.valid = true, it.space.Place(a.Point) == nil
	}
	if a.reported && a.valid {
		return a.position
	}
	return it.here
}

// Settle moves to [Iterate.Answer], as a run does at its end.
func (it *Iterate) Settle() {
	if at := it.answered(); at != it.here {
		it.leave()
		it.here, it.answer = at, answer{}
	}
}
