package model

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/learned"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// ErrAstray is wrapped by the error that says why the guard cannot hold a run of a learned optimizer. The run may go
// on.
var ErrAstray = learned.ErrAstray

// Start implements [Optimizer]. The geometry is [geometry.AffineInvariant], [geometry.Gaussian], [geometry.Euclidean],
// or any product of these.
func (o *Learned) Start(it *Iterate) (Step, error) {
	if err := o.suits(it.space); err != nil {
		return nil, err
	}
	run, err := o.compiled.Start(it.space, it.Here())
	if err != nil {
		return nil, err
	}

	it.learned = &learnedRun{Run: run, it: it, optimizer: o}
	it.keep(&run.Result)
	for _, s := range run.Stacks {
		it.keep(&s.Rows)
	}
	return it.learned.advance, nil
}

// Stack is for this module's Python package, which keeps a run's state in PyTorch's memory; use [NewStepper]. The stack
// has no rows, unless it is given a stepper's saved state.
func (o *Learned) Stack(g geometry.Geometry, saved []byte) (*learned.Stack, error) {
	if err := o.suits(g); err != nil {
		return nil, err
	}
	if saved == nil {
		return o.compiled.NewStack(g)
	}

	s, err := NewStepper(o, g, nil)
	if err != nil {
		return nil, err
	}
	if err := s.UnmarshalBinary(saved); err != nil {
		return nil, err
	}
	return s.it.learned.Stacks[0], nil
}

// suits reports, as an input error, that the optimizer does not run in a geometry.
func (o *Learned) suits(g geometry.Geometry) error {
	if !learned.Suits(g) {
		return fault.Inputf(
			"the learned optimizers work in the default geometry alone, or with Gaussians and plain numbers; " +
				"for this one choose a classical solver",
		)
	}
	if o.isEmpty() {
		return o.Fits(0)
	}

	for _, f := range geometry.Factors(g) {
		var err error
		switch g := f.Geometry.(type) {
		case geometry.AffineInvariant:
			err = o.Fits(g.Dim)
		case geometry.Gaussian:
			err = o.Fits(g.Dim + 1)
		default:
			if o.rule.Vector == nil {
				err = fault.Inputf("the %s optimizer moves matrices only, and the problem has a Euclidean part; use %s",
					o.Name(), General)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A learnedRun joins the run of a rule to an iterate.
type learnedRun struct {
	*learned.Run
	it        *Iterate
	optimizer *Learned

	news error // an alarm that the last step has raised
}

func (r *learnedRun) advance() error {
	it, g := r.it, r.it.Gradient()
	guarded := r.optimizer.rule.Guarded
	if !guarded && !g.Finite() {
		return it.Diverge()
	}

	gradient := g.euclidean
	if !num.Finite(g.Loss) {
		gradient = floats.ScaleTo(make([]float64, len(gradient)), math.NaN(), gradient)
	}

	it.leave()
	copy(it.here.Value, it.before.Value)
	copy(it.here.Own, it.before.Own)
	moved, err := r.Step(it.Here(), gradient)

	it.here.valid, it.guarded = true, it.guarded || r.Lifted()
	if moved || num.AllZero(gradient) { // within a round nothing moves, and that is no sign of convergence
		it.moved = largestChange(it.space, it.Before().Value, it.Here().Value)
	}
	r.report()
	return r.judge(err)
}

func (r *learnedRun) report() {
	if r.optimizer.rule.Move != nil {
		r.it.report(r.Result)
	}
}

// judge returns what ends a run, and keeps any other alarm as news.
func (r *learnedRun) judge(err error) error {
	r.news = nil
	switch {
	case errors.Is(err, learned.ErrNotFinite):
		return Diverged
	case errors.Is(err, ErrAstray):
		r.news = err
		return nil
	}
	return err
}

// Astray returns why the guard of a learned optimizer cannot hold the run as it stands, or nil.
func (it *Iterate) Astray() error {
	if it.learned == nil {
		return nil
	}
	if alarm := it.learned.Alarm(); errors.Is(alarm, ErrAstray) {
		return alarm
	}
	return nil
}

// largestChange is that of a diagonal entry of a matrix, as a share of that entry, or the length of a change of plain
// numbers.
func largestChange(g geometry.Geometry, from, to []float64) (change float64) {
	before, after := geometry.Stacks(g, from), geometry.Stacks(g, to)
	for i, part := range g.Parts() {
		if part.Kind == geometry.Definite {
			change = max(change, relativeChange(before[i], after[i]))
		} else {
			change = max(change, floats.Distance(before[i].Data, after[i].Data, 2))
		}
	}
	return change
}

// relativeChange is the largest change of a diagonal entry, as a share of that entry.
func relativeChange(from, to batch.Matrices) (change float64) {
	for k := range from.N {
		a, b := from.At(k), to.At(k)
		for i := 0; i < len(a); i += from.Rows + 1 {
			change = max(change, math.Abs(b[i]/a[i]-1))
		}
	}
	return change
}
