package model

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model/internal/local"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// Auto is the solver to use unless you have a reason. Where a pass over the data is [Affordable] it finds the
// optimum, by taking turns of:
//
//   - L-BFGS on the Euclidean parts alone, as a matrix would otherwise swell to make up for a location that is
//     far off;
//   - L-BFGS in the problem's geometry;
//   - L-BFGS with [geometry.AffineInvariant] and [geometry.BuresWasserstein] swapped, the latter about the
//     problem's start;
//   - Newton's method, which also frees a direction that has collapsed, and says when the run is done;
//   - subgradient steps, once none of those gets further.
//
// Elsewhere it is the optimizer that [Default] names or, outside the default geometry, averaged [RAdam].
type Auto struct{}

// Name returns "auto".
func (Auto) Name() string { return "auto" }

// Affordable reports whether [Auto] takes the full loss of p: whether it costs 500 mini-batches at most.
func Affordable(p tasks.Problem) bool {
	return p.Draw == nil || p.Full != nil && float64(p.Samples) <= 500*float64(max(1, p.Batch))
}

// Start implements [Optimizer].
func (Auto) Start(it *Iterate) (Step, error) {
	if !it.sampled && Affordable(it.problem) {
		return newTurns(it, 20).advance, nil
	}
	if !it.InFrame() || it.problem.Dim == 0 {
		return Averaged(RAdam{Rate: 0.3, Decay: 0.02}).Start(it)
	}
	general, err := Pretrained()
	if err != nil {
		return nil, err
	}
	return general.Start(it)
}

// turns is the state of an [Auto] run on the full loss.
type turns struct {
	it      *Iterate
	methods []method
	mixed   bool // whether there are Euclidean parts and others
	round   int
	current int
	step    Step // of the current turn; nil between turns
	length  int  // the steps of a turn of L-BFGS, which double from round to round

	survey   *local.Survey // the last, if there has been one
	loss     float64
	began    mark    // the current turn
	bestPace float64 // of this round's turns of L-BFGS
	fruitful bool    // whether this round has lowered the loss
}

// A method begins a turn, whose Step returns [Stalled] once the turn is over.
type method func() Step

// A mark is a moment of a run.
type mark struct {
	loss        float64
	evaluations int
}

func newTurns(it *Iterate, length int) *turns {
	it.test.own = true
	t := &turns{it: it, length: length, loss: it.Loss()}
	var vectors geometry.Geometry
	if vectors, t.mixed = onlyFree(it.space); t.mixed {
		t.methods = []method{t.lbfgs(vectors)}
	}
	t.methods = append(t.methods, t.lbfgs(it.space))
	if other, differs := swapped(it.space, it.reference()); differs {
		t.methods = append(t.methods, t.lbfgs(other))
	}
	t.methods = append(t.methods, t.newton, t.subgradient)
	return t
}

func (t *turns) advance() error {
	for !t.it.interrupted() {
		if t.step == nil {
			t.began, t.step = t.now(), t.methods[t.current]()
		}
		if err := t.step(); !errors.Is(err, Stalled) {
			return err
		}
		t.fruitful = t.fruitful || t.loss < t.began.loss-lossNoise*math.Abs(t.began.loss)
		t.step, t.current = nil, (t.current+1)%len(t.methods)
		if t.current == 0 {
			if !t.fruitful {
				break
			}
			t.round, t.length, t.bestPace, t.fruitful = t.round+1, min(2*t.length, 160), 0, false
		}
	}
	return Stalled
}

func (t *turns) now() mark { return mark{t.loss, t.it.evaluations} }

// pace is the decrease of the loss for each evaluation since a mark.
func (t *turns) pace(since mark) float64 {
	return (since.loss - t.loss) / float64(max(1, t.it.evaluations-since.evaluations))
}

// follow runs a step of a side run, counts its work, and moves to its point if that is no worse.
func (t *turns) follow(side *Iterate, step Step) error {
	before := side.evaluations
	err := step()
	t.it.evaluations += side.evaluations - before
	if side.steps++; err != nil {
		return Stalled
	}
	if loss := side.Loss(); loss <= t.loss+lossNoise*math.Abs(t.loss) && t.it.jump(side.Here().Value) {
		t.loss = loss
	}
	return nil
}

func stalled() error { return Stalled }

// lbfgs is a turn of [RLBFGS] in g, which ends early at a standstill.
func (t *turns) lbfgs(g geometry.Geometry) method {
	return func() Step {
		space := g
		if t.survey != nil {
			space = t.survey.Even(g)
		}
		side, ok := t.it.fork(space)
		if !ok {
			return stalled
		}
		step, _ := RLBFGS{}.Start(side) // its default settings cannot be refused
		late := t.now()
		return func() error {
			switch {
			case side.steps == t.length:
				t.bestPace = max(t.bestPace, t.pace(late))
				return Stalled
			case side.moved < standstill/100:
				return Stalled
			case side.steps == 3*t.length/4:
				late = t.now()
			}
			return t.follow(side, step)
		}
	}
}

// newton is a turn of Newton's method, whose steps are dear. In the first round it goes on only while it keeps up
// with L-BFGS. At a minimum it still takes the steps that show in the loss.
func (t *turns) newton() Step {
	it, steps, last := t.it, 0, t.now()
	return func() error {
		if steps++; steps > t.length || t.round == 0 && steps > 1 && t.pace(last) < t.bestPace/4 {
			return Stalled
		}
		// A step that falls far short is in a curved valley, which moving one kind of part at a time cuts across.
		if t.mixed && steps > 1 && !math.IsInf(t.bestPace, -1) && last.loss-t.loss < t.survey.Gain/4 {
			return Stalled
		}
		last = t.now()
		survey := it.survey(func() { it.evaluations += it.problem.Samples })
		t.survey = survey
		done := survey.Optimal && it.Tolerance == 0
		if !done || survey.Gain > epsilon*math.Abs(t.loss) && steps < t.length {
			if value := survey.Better(); value != nil && it.jump(value) {
				if t.loss = it.Loss(); survey.Optimal || survey.Gain < lossNoise*math.Abs(t.loss) {
					t.bestPace = math.Inf(-1) // the loss is no guide this near
				}
				return nil
			}
		}
		if done {
			it.test.singular = survey.Singular
			return Converged
		}
		return Stalled
	}
}

// subgradient is a turn of steps whose lengths shrink by a fixed factor, which can follow a kink where line
// searches stop at it. It is a last resort.
func (t *turns) subgradient() Step {
	side, ok := t.it.fork(t.it.space)
	if t.fruitful || !ok {
		return stalled
	}
	length, step := 0.1, side.NewTangent()
	return func() error {
		return t.follow(side, func() error {
			g := side.FullGradient()
			if length *= 0.95; length < standstill || !g.Finite() || !side.Retract(floats.ScaleTo(step, -length/side.Norm(g.Tangent), g.Tangent)) {
				return Stalled
			}
			side.full() // the loss is asked for next, and then the gradient
			return nil
		})
	}
}

// Remaining estimates how far the loss at the current point is above the least: it is the decrease that [Auto]
// finds from there in about that many passes over the data, and so a lower bound. It counts as no evaluation.
func (it *Iterate) Remaining(passes int) float64 {
	side, ok := it.fork(it.space)
	if !ok {
		return 0
	}
	side.Interrupted = func() bool { return side.evaluations/side.problem.Samples >= passes || it.interrupted() }
	loss := side.full().Loss
	t := newTurns(side, max(2, passes/4))
	for t.advance() == nil {
		side.steps++
	}
	return max(0, loss-t.loss)
}
