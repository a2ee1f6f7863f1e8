// Package learned runs a learned optimizer: it takes gradients, and gives points.
//
// Each unit, which is a matrix, a Gaussian or a whole vector, has one row of state and goes its own way. The rows are
// plain memory that the caller may own, copy, reorder or add to: a row of zeros is a unit that has yet to begin. A step
// has two halves, as the guard's has, and the dear one is run only on the units that are due.
package learned

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/guard"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A Stack is a run on one factor of a space. It is not safe for concurrent use.
type Stack struct {
	// Rows has Width numbers for each unit. The caller provides it.
	Rows []float64

	*form
	sizes []int // of one unit's share of each part of the geometry

	// The rows of the gradient that count in this step, and their units.
	given, active []int
}

// NewStack returns a stack for a geometry that is no product, and that learned optimizers [Suits].
func (r *Rule) NewStack(g geometry.Geometry) (*Stack, error) {
	k, parts := kindOf(g), g.Parts()
	s := &Stack{form: r.form(k, parts[0].N)}
	for _, part := range parts {
		s.sizes = append(s.sizes, part.Rows*part.Cols)
	}

	m, err := s.borrow()
	if err != nil {
		return nil, err
	}
	s.putBack(m)
	return s, nil
}

// Units counts the rows.
func (s *Stack) Units() int { return len(s.Rows) / s.Width() }

func (s *Stack) row(unit int) []float64 { return s.Rows[unit*s.Width():][:s.Width()] }

// fetch brings the start of some rows into the cache, up to a part. The rows of a large stack lie too far apart for the
// processor to foresee, and a loop that only reads waits for many at once.
func (s *Stack) fetch(m *machine, units []int, part int) {
	const line, most = 8, 512
	sum := 0.0
	for _, unit := range units {
		row := s.row(unit)[:min(s.at[part], most)]
		for i := 0; i < len(row); i += line {
			sum += row[i]
		}
	}
	m.fetched = sum
}

// run takes a half of a step on at most so many units as there are lanes. Any further lanes keep what they had, and go
// unread.
func (s *Stack) run(m *machine, h half, units []int) error {
	width := s.Width()
	for part, input := range m.state[:h.reads] {
		rows, size := s.Rows[s.at[part]:], s.size(part)
		for lane, unit := range units {
			copy(input.Data[lane*size:], rows[unit*width:][:size])
		}
	}

	if err := h.Run(); err != nil {
		return err
	}

	for i, part := range h.writes {
		rows, size := s.Rows[s.at[part]:], s.size(part)
		for lane, unit := range units {
			copy(rows[unit*width:][:size], h.Outputs[i][lane*size:])
		}
	}
	return nil
}

// The ways in which a run fails. It may go on after either.
var (
	ErrNotFinite = errors.New("the gradient, or the step that it led to, is not finite")
	ErrAstray    = errors.New("the run has gone astray")
)

var alarms = [...]error{
	guard.NotFinite: ErrNotFinite,
	guard.Runaway: fmt.Errorf("%w: the point has changed by an enormous factor in one direction, and goes on; "+
		"the loss may have no minimum, or the gradient the wrong sign", ErrAstray),
	guard.Erratic: fmt.Errorf("%w: the gradients are so erratic that a step now waits for thousands of them; "+
		"look for corrupt data, or a loss that keeps changing", ErrAstray),
}

// alarm is that of one unit, or nil.
func (s *Stack) alarm(unit int) error {
	row := s.row(unit)
	switch inbox := s.of(row, s.inbox(inboxFault)); inbox[0] {
	case faultValue:
		clear(inbox)
		return s.about(unit, fault.Inputf("a parameter was overwritten with a matrix that is not positive definite, "+
			"and has been set back"))
	case faultStep:
		clear(inbox)
		return s.about(unit, ErrNotFinite)
	}

	kind := s.of(row, partRecord)[guard.Alarm]
	if !(kind > 0 && kind < float64(len(alarms))) {
		return nil
	}
	return s.about(unit, alarms[int(kind)])
}

// Alarm returns what is wrong with the run as it stands, or nil. It tells once of what has gone wrong on a GPU.
func (s *Stack) Alarm() (err error) {
	for unit := range s.Units() {
		err = cmp.Or(err, s.alarm(unit))
	}
	return err
}

// about names the unit in an error, if there are several.
func (s *Stack) about(unit int, err error) error {
	if s.Units() == 1 {
		return err
	}
	return fmt.Errorf("matrix %d of %d: %w", unit+1, s.Units(), err)
}
