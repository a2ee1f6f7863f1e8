package model

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/spdopt/spdopt/internal/learned"
	"github.com/spdopt/spdopt/model/internal/local"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// Auto is the solver to use unless you have a reason. It finds the optimum by taking turns of:
//
//   - L-BFGS in the problem's geometry, after a turn on the means of its Gaussians;
//   - L-BFGS on the Euclidean parts alone, and then on all again, as a matrix swells to make up for a location
//     that is far off;
//   - L-BFGS with [geometry.AffineInvariant] and [geometry.BuresWasserstein] swapped, the latter about the
//     problem's start;
//   - Newton's method, which also frees a direction that has collapsed, and says when the run is done.
//
// Where a pass over the data is not [Affordable] it begins on mini-batches, and with no full loss it stays on them. That
// is by the optimizer that [Default] names or, where that cannot run, averaged [RAdam].
type Auto struct{}

// Name returns "auto".
func (Auto) Name() string { return "auto" }

// Affordable reports whether [Auto] takes the full loss of p from the start: whether it costs 500 mini-batches at most.
func Affordable(p tasks.Problem) bool {
	return p.Draw == nil || p.Full != nil && float64(p.Samples) <= 500*float64(max(1, p.Batch))
}

const firstTurn, longestTurn = 20, 160 // steps, which double from round to round

// Start implements [Optimizer].
func (Auto) Start(it *Iterate) (Step, error) {
	if !it.sampled && Affordable(it.problem) {
		return newTurns(it, firstTurn).advance, nil
	}
	step, err := OnBatches(it.space).Start(it)
	if it.sampled {
		return step, err
	}
	// A quarter of the steps is kept for the full loss, and mini-batches that have cost a pass gain less than one would.
	last := min(cmp.Or(it.Limit, math.MaxInt/4)*3/4, it.problem.Samples/it.problem.Batch)
	return func() error {
		if it.steps == last {
			it.Settle()
			step = newTurns(it, firstTurn).advance
		}
		return step()
	}, err
}

// OnBatches returns what [Auto] runs on mini-batches.
func OnBatches(g geometry.Geometry) Optimizer {
	long := func(p geometry.Part) bool { return p.Kind == geometry.Free && p.Size() > 1<<14 } // general's work grows faster than that
	if general, err := Pretrained(); err == nil && learned.Suits(g) && !slices.ContainsFunc(g.Parts(), long) {
		return general
	}
	return Averaged(RAdam{Rate: 0.3, Decay: 0.02})
}

// turns is the state of an [Auto] run on the full loss.
type turns struct {
	it      *Iterate
	methods []func() Step // each begins a turn, whose Step returns Stalled once it is over; Newton's is the last

	current int
	step    Step // of the current turn; nil between turns
	length  int  // of a turn

	survey       *local.Survey // the last, if there has been one
	loss         float64
	first, began float64 // the loss when the first round began, and this one
}

func newTurns(it *Iterate, length int) *turns {
	it.test.own = true
	t := &turns{it: it, length: length, loss: it.full().Loss, began: it.full().Loss, first: it.full().Loss}
	if means, some := onlyFree(it.space, true); some {
		t.methods = append(t.methods, t.lbfgs(means, false))
	}
	t.methods = append(t.methods, t.lbfgs(it.space, true))
	if vectors, mixed := onlyFree(it.space, false); mixed {
		t.methods = append(t.methods, t.lbfgs(vectors, false), t.lbfgs(it.space, true))
	}
	if other, differs := swapped(it.space, it.reference()); differs {
		t.methods = append(t.methods, t.lbfgs(other, true))
	}
	t.methods = append(t.methods, t.newton)
	return t
}

func (t *turns) advance() error {
	for !t.it.interrupted() {
		if t.step == nil {
			t.step = t.methods[t.current]()
		}
		if err := t.step(); !errors.Is(err, Stalled) {
			return err
		}
		if t.step, t.current = nil, (t.current+1)%len(t.methods); t.current == 0 {
			if gain := t.began - t.loss; !(gain > lossNoise*math.Abs(t.began)) || t.survey.Kinked && gain <= lossNoise*(t.first-t.loss) {
				break
			}
			t.length, t.began = min(2*t.length, longestTurn), t.loss
		}
	}
	return Stalled
}

// lbfgs is a turn of [RLBFGS] in g, as a run of its own that the main one follows. If it moves the whole point, and its
// moves say that the minimum is near, the test comes next. Once a test has failed they are not believed again.
func (t *turns) lbfgs(g geometry.Geometry, whole bool) func() Step {
	return func() Step {
		it, space := t.it, g
		if t.survey != nil {
			space = t.survey.Even(g)
		}
		side, ok := it.fork(space)
		if !ok {
			return func() error { return Stalled }
		}
		step, _ := RLBFGS{}.Start(side)          // its default settings cannot be refused
		side.evaluations = -side.problem.Samples // the gradient here has been counted
		before := math.Inf(1)
		return func() error {
			near := it.isNear(side.moved, before)
			if near && whole && t.survey == nil {
				t.current = len(t.methods) - 2
				return Stalled
			}
			if near && (!whole || it.Tolerance > 0 || side.moved < rounded) || side.guarded || side.steps == t.length {
				return Stalled
			}
			before = side.moved
			used, err := max(side.evaluations, 0), step()
			it.evaluations += max(side.evaluations, 0) - used
			if err != nil {
				return Stalled
			}
			if loss := side.Loss(); loss <= t.loss+lossNoise*math.Abs(t.loss) && it.jump(space, side.Here()) {
				t.loss = loss
			}
			side.steps++
			return nil
		}
	}
}

// newton is a turn of Newton's method, whose steps are dear. In the first round it takes one, since L-BFGS
// may yet do the rest. At a minimum it still takes the steps that show in the loss.
func (t *turns) newton() Step {
	it, steps := t.it, 0
	return func() error {
		steps++
		if steps > t.length || t.length == firstTurn && steps > 1 && t.survey.Gain > lossNoise*math.Abs(t.loss) {
			return Stalled
		}
		t.survey = it.survey(true)
		done := t.survey.Optimal && it.withinTolerance()
		if !done || it.Tolerance == 0 && t.survey.Gain > epsilon*math.Abs(t.loss) && steps < t.length {
			if x := t.survey.Better(); x != nil && it.jump(it.space, *x) {
				t.loss = it.full().Loss
				return nil
			}
		}
		if done {
			return Converged
		}
		return Stalled
	}
}
