package learned

import (
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/guard"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// slight is a change of a value, as a share of its size, that never begins a unit afresh. Weight decay makes such at
// each step.
const slight = 0.01

// takeIn follows the caller, if a unit's value is not the one that it was shown. After a small change, such as a
// projection, the unit keeps its memory. After any other it begins afresh.
func (v View[T]) takeIn(m *machine, unit int) error {
	row := v.row(unit)
	shown := v.of(row, partShown)
	if v.of(row, partBegun)[0] != 0 && v.Value.holds(shown, v.sizes, unit) {
		return nil
	}

	v.Value.gather(m.one.Value, v.sizes, unit)
	near := v.isNear(m, row, m.one.Value)
	if err := v.place(m, row, near); err != nil {
		return v.about(unit, err)
	}

	if v.Arrived != nil {
		v.showResult(m.other, row)
		v.Arrived(unit, m.one, m.other)
	}
	v.Value.gather(shown, v.sizes, unit)
	return nil
}

// isNear reports whether a value is within a slight change of the one that was shown, or within twice the distance from
// there of the point before, or of the result.
func (s *Stack) isNear(m *machine, row, value []float64) bool {
	if s.of(row, partBegun)[0] == 0 {
		return false
	}

	shown := s.of(row, partShown)
	change := floats.Distance(value, shown, 2)
	if change <= slight*floats.Norm(shown, 2) {
		return true
	}

	for _, part := range []int{partBefore, partResult} {
		if s.kind.show(m.other, s.of(row, part)) && change <= 2*floats.Distance(m.other.Value, shown, 2) {
			return true
		}
	}
	return false
}

// place moves a row's point to the value in m.one. If that is outside the space, the row stays as it was.
func (s *Stack) place(m *machine, row []float64, near bool) error {
	if !near {
		err := s.one.Place(m.one)
		if err == nil {
			s.begin(row, m.one)
		}
		return err
	}

	s.kind.show(m.other, s.of(row, partPoint))
	if err := geometry.Nudge(s.one, m.one, m.other); err != nil {
		return err
	}

	s.kind.hold(s.of(row, partPoint), m.one)
	s.of(row, partRecord)[guard.Away] = 0 // a run that is held back does not run away
	return nil
}

func (s *Stack) begin(row []float64, x geometry.Point) {
	clear(row)
	s.of(row, partBegun)[0] = 1
	copy(s.of(row, partShown), x.Value)

	point := s.of(row, partPoint)
	s.kind.hold(point, x)
	for _, part := range []int{partBefore, partHome, partResult} {
		copy(s.of(row, part), point)
	}
}
