package model

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/rules"
	"github.com/spdopt/spdopt/tasks/geometry"
)

const (
	retreat     = 0.25 // what is left of a step, and of η, after it led to a loss that is not finite
	maxRetreats = 60   // in a row, before the run has diverged
)

// learnedRun applies a rule to each factor of the space, with the care that it needs outside its training.
type learnedRun struct {
	it       *Iterate
	movers   []*mover
	careful  bool                                // it backs off from a loss that is not finite, where the paper's rules diverge
	slow     func(state [][]float64, by float64) // lowers the step sizes after a retreat; it may be nil
	retreats []float64                           // one number
	result   []float64
}

// Start implements [Optimizer]. The geometry is [geometry.AffineInvariant], [geometry.Gaussian], [geometry.Euclidean], or any
// product of these.
func (o *Learned) Start(it *Iterate) (Step, error) {
	if !suitsLearned(it.space) {
		return nil, fault.Inputf("the learned optimizers work in the default geometry alone, or with Gaussians and plain numbers; " +
			"for this one choose a classical solver")
	}
	if o.isEmpty() {
		return nil, o.Fits(0)
	}
	r := &learnedRun{it: it, careful: o.rule.Move != nil || o.architecture.FrameOnly, slow: rules.Of(o.architecture.Name).Slow,
		retreats: []float64{0}, result: slices.Clone(it.Here().Value)}
	it.keep(&r.retreats)
	for _, f := range geometry.Factors(it.space) {
		m, err := o.newMover(it, f)
		if err != nil {
			return nil, err
		}
		r.movers = append(r.movers, m)
	}
	return r.advance, nil
}

func suitsLearned(g geometry.Geometry) bool {
	return !slices.ContainsFunc(geometry.Factors(g), func(f geometry.Factor) bool {
		switch f.Geometry.(type) {
		case geometry.AffineInvariant, geometry.Gaussian, geometry.Euclidean:
			return false
		}
		return true
	})
}

func (r *learnedRun) advance() error {
	g := r.it.Gradient()
	if g.Finite() {
		r.retreats[0] = 0
		for _, m := range r.movers {
			if err := m.propose(r.it.Here(), g, r.careful); err != nil {
				return err
			}
		}
		if r.move() {
			return nil
		}
	}
	if !r.careful {
		return r.it.Diverge()
	}
	return r.backOff()
}

// move makes the proposed move and reports the means. It returns whether the new point is in the space.
func (r *learnedRun) move() bool {
	it, valid := r.it, r.it.here.valid
	it.leave()
	it.moved = 0
	for _, m := range r.movers {
		moved, ok := m.move(it.Here(), it.Before())
		it.moved, valid = max(it.moved, moved), valid && ok
	}
	if it.arrive(valid) && r.movers[0].averages {
		for _, m := range r.movers {
			m.average(geometry.Point{Value: r.result, Own: it.Here().Own}, it.Here())
		}
		it.report(r.result)
	}
	return valid
}

// backOff replaces the last move by a shorter one, and lowers the step sizes to match.
func (r *learnedRun) backOff() error {
	for {
		moved := r.it.Undo()
		if r.retreats[0]++; r.retreats[0] > maxRetreats {
			return Diverged
		}
		if !moved {
			return nil // only another mini-batch can help
		}
		for _, m := range r.movers {
			floats.Scale(retreat, m.step.Data)
			floats.Scale(retreat, m.shift.Data)
			if r.slow != nil {
				r.slow(m.state, retreat)
			}
		}
		if r.move() {
			return nil
		}
	}
}
