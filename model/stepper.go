package model

import (
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/learned"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A Stepper runs a solver inside a loop of your own: give it the gradient at its point, and it gives the next point. It
// evaluates nothing itself. Points and gradients are flat, as in [geometry.Point.Value], and a matrix has both
// triangles. The slices that it returns are good until its next call. It is not safe for concurrent use.
type Stepper struct {
	// Float32 rounds the points that it returns to single precision, in which they stay positive definite.
	Float32 bool

	// Rate and Momentum, unless they are zero, take the place of a classical solver's own, as a schedule of yours
	// needs.
	Rate, Momentum float64

	optimizer Optimizer
	it        *Iterate
	step      Step
	given     *given
	shown     []float64 // the point that the caller has
}

// given stands in for the loss.
type given struct {
	gradient []float64 // of this step
	asked    int       // for it, by the solver
}

func (g *given) loss(_, grad tasks.Point) float64 {
	g.asked++
	grad.SetFlat(g.gradient)
	return 0
}

// NewStepper starts a solver that needs one gradient a step: a learned one, or [RSGD], [RSGDM], [RAdam] or
// [RSubgradient] with its rate, also [Averaged]. A nil solver, or [Auto], is what that runs on mini-batches. A nil
// start is [geometry.NewPoint]'s.
func NewStepper(o Optimizer, g geometry.Geometry, start []float64) (*Stepper, error) {
	if g == nil {
		return nil, fault.Inputf("a stepper needs a geometry, such as geometry.AffineInvariant{Dim: d}")
	}
	if err := geometry.Validate(g); err != nil {
		return nil, err
	}
	if o == nil || o == Optimizer(Auto{}) {
		o = OnBatches(g)
	}
	if t, ok := o.(Tunable); ok && t.Settings()["rate"] == 0 {
		return nil, fault.Inputf(
			"%s needs its rate, since there is no loss here on which to try some; give one, or use the default solver",
			o.Name())
	}
	if start == nil {
		start = geometry.NewPoint(g).Value
	}
	s := &Stepper{optimizer: o, given: &given{}}
	return s, s.begin(g, start)
}

func (s *Stepper) begin(g geometry.Geometry, start []float64) error {
	x, err := placed(g, start, g.Place)
	if err != nil {
		return err
	}
	if err := s.beginAt(g, x); err != nil {
		return err
	}

	copy(s.shown, start)
	return nil
}

func (s *Stepper) beginAt(g geometry.Geometry, x geometry.Point) error {
	loss := s.given.loss
	p := tasks.Problem{Geometry: g, Samples: 1, Batch: 1, Draw: func(uint64) tasks.Loss { return loss }, Full: loss}
	it := newIterate(p, g, x)
	it.sampled, it.stepped, it.test.own = true, true, true

	step, err := s.optimizer.Start(it)
	if err == nil {
		s.it, s.step, s.shown = it, step, slices.Clone(x.Value)
	}
	return err
}

func placed(g geometry.Geometry, value []float64, place func(geometry.Point) error) (geometry.Point, error) {
	x := geometry.NewPoint(g)
	if len(value) != len(x.Value) {
		return x, fault.Inputf("the point has %d numbers, but the geometry's have %d", len(value), len(x.Value))
	}
	copy(x.Value, value)
	return x, place(x)
}

// Step takes the Euclidean gradient at [Stepper.Point], and returns the next point. That may be the same one: the
// default solver often takes several gradients at one point before it moves.
//
// The default solver passes over a gradient that is not finite, takes back its last step if the next is not either, and
// returns [Diverged] after 60 in a row. It returns an error that wraps [ErrAstray] once, when its guard finds that it
// cannot hold the run. A classical solver goes back to the point before at once, which it returns with [Diverged].
func (s *Stepper) Step(gradient []float64) ([]float64, error) {
	if len(gradient) != len(s.shown) {
		return nil, fault.Inputf("the gradient has %d numbers, but the point has %d", len(gradient), len(s.shown))
	}

	if !(s.Rate >= 0 && num.Finite(s.Rate) && s.Momentum >= 0 && s.Momentum < 1) {
		return nil, fault.Inputf(
			"the rate is %g and the momentum %g; one must be positive and finite, and the other below 1", s.Rate,
			s.Momentum)
	}

	s.it.scheduled = scheduled{s.Rate, s.Momentum}
	*s.given = given{gradient: gradient}
	err := s.it.Advance(s.step)
	s.given.gradient = nil
	if s.given.asked > 1 {
		err = fault.Inputf("%s needs more than one gradient a step", s.optimizer.Name())
	}

	if errors.Is(err, Diverged) {
		err = fmt.Errorf("%s has %w: %w", s.optimizer.Name(), err, learned.ErrNotFinite)
	} else if err == nil && s.it.learned != nil {
		err = s.it.learned.news
	}
	return s.Point(), err
}

// Point returns the point at which the next gradient is to be taken.
func (s *Stepper) Point() []float64 { return s.rounded(s.shown, s.it.Here().Value) }

// Result returns the answer so far. For a solver that averages, it is much nearer the optimum than the point is.
func (s *Stepper) Result() []float64 {
	return s.rounded(make([]float64, len(s.shown)), s.it.answered().Value)
}

func (s *Stepper) rounded(dst, value []float64) []float64 {
	if copy(dst, value); s.Float32 {
		geometry.Round(s.it.space, dst)
	}
	return dst
}

// Steps counts those since the start, or since [Stepper.Set] last began afresh.
func (s *Stepper) Steps() int { return s.it.steps }

// Set tells the stepper that the caller's point is now x, and costs next to nothing if that is no news. The solver
// keeps its memory if x is within twice the last move, as it is after a projection or a clamp. Otherwise it begins
// afresh. A learned optimizer judges each matrix by itself, and also keeps its memory through a change of 1%.
func (s *Stepper) Set(x []float64) error {
	switch {
	case slices.Equal(x, s.shown):
		return nil
	case len(x) == len(s.shown) && s.isNear(x):
		return s.nudge(x)
	}
	return s.begin(s.it.space, x)
}

func (s *Stepper) isNear(x []float64) bool {
	it := s.it
	if it.learned != nil {
		return it.learned.Remembers(it.Here(), x)
	}
	return floats.Distance(x, s.shown, 2) <= 2*floats.Distance(it.Here().Value, it.Before().Value, 2)
}

// Settle moves the point to [Stepper.Result]. The run may go on from there.
func (s *Stepper) Settle() []float64 {
	if at := s.it.answered(); at != s.it.here {
		_ = s.nudge(at.Value) // the answer has been placed already
	}
	return s.Point()
}

func (s *Stepper) nudge(value []float64) error {
	it := s.it
	x, err := placed(it.space, value, func(x geometry.Point) error { return geometry.Nudge(it.space, x, it.Here()) })
	if err != nil {
		return err
	}

	copy(it.here.Value, x.Value)
	copy(it.here.Own, x.Own)
	copy(s.shown, value)
	if it.learned == nil {
		return nil
	}

	defer it.learned.report()
	return it.learned.TakeIn(it.Here())
}
