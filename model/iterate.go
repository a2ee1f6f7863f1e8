package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// An Iterate is the current point of a run, with all that an optimizer may ask about it. The points and
// gradients that it returns are its own memory: read them before the next move, and do not change them.
// It is not safe for concurrent use.
type Iterate struct {
	// Tolerance is the norm of the full gradient at which the run has converged. Zero selects a test
	// that does not depend on the scale of the loss: see [Iterate.Converged].
	Tolerance float64

	// Interrupted, if it is not nil, cuts short a step or a test that takes many gradients.
	Interrupted func() bool
	// Limit, unless it is zero, is the number of steps that the run may take, for an optimizer that plans them.
	Limit int

	// What the run is on.
	problem   tasks.Problem
	space     geometry.Geometry
	parts     []geometry.Part
	factors   []geometry.Factor
	reference func() []float64 // the value of a point of the usual size
	seed      uint64
	sampled   bool // the problem has no full loss, and a mean of mini-batches stands in
	stepped   bool // the caller gives each gradient, through a Stepper

	// The solver's.
	state     []*[]float64 // the arrays that a Stepper saves
	learned   *learnedRun  // nil under a classical solver
	scheduled scheduled

	// Where the run has got to.
	steps        int
	evaluations  int
	here, before *position
	undoable     bool
	moved        float64 // the length of the last move
	guarded      bool
	answer       answer
	test         stationarity

	// What has been evaluated.
	batch     tasks.Loss // of this step; nil until it is asked for
	onBatch   Gradient
	onAll     Gradient
	knowsFull bool // onAll is the full gradient here
	beside    beside
}

// position is a point as both the geometry and the loss see it.
type position struct {
	geometry.Point
	view  tasks.Point
	valid bool // the step that led here did not leave the space
}

// NewIterate places a run on p at a copy of start. Matrices that start leaves out begin at I, and a
// vector at zero. The seed selects the run's mini-batches.
func NewIterate(p tasks.Problem, start tasks.Point, seed uint64) (*Iterate, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}

	sampled := p.Full == nil
	p = completed(p)
	x, err := p.Place(start)
	if err != nil {
		return nil, fmt.Errorf("the start: %w", err)
	}

	it := newIterate(p, p.Space(), x)
	it.seed = seed
	it.sampled = sampled
	it.reference = referenceOf(p, slices.Clone(x.Value))
	return it, nil
}

// completed fills in the counts that were left at zero, and what stands in for a full loss.
func completed(p tasks.Problem) tasks.Problem {
	p.Samples, p.Batch = cmp.Or(p.Samples, 1), cmp.Or(p.Batch, 1)
	if p.Full == nil {
		p.Full = p.Whole()
		p.Samples = cmp.Or(p.StandIn, tasks.StandInBatches) * p.Batch
	}
	if p.Draw == nil {
		p.Batch = p.Samples
	}

	if p.Dim > 0 {
		p.Matrices = cmp.Or(p.Matrices, 1)
	}
	if len(p.Weights) == 0 {
		p.Weights = nil
	}
	return p
}

// referenceOf prefers the problem's own start to the run's. That may take a pass over the data, so it waits
// until it is asked.
func referenceOf(p tasks.Problem, start []float64) func() []float64 {
	return sync.OnceValue(func() []float64 {
		if p.Start != nil {
			if x, err := p.Place(p.Start()); err == nil {
				return x.Value
			}
		}
		return start
	})
}

func newIterate(p tasks.Problem, g geometry.Geometry, x geometry.Point) *Iterate {
	it := &Iterate{problem: p, space: g, parts: g.Parts(), factors: geometry.Factors(g), moved: math.Inf(1)}
	it.here, it.before = it.positionOf(x), it.positionOf(x.Clone())
	return it
}

func (it *Iterate) interrupted() bool { return it.Interrupted != nil && it.Interrupted() }

func (it *Iterate) positionOf(x geometry.Point) *position {
	return &position{x, it.problem.View(x.Value), true}
}

// Problem returns the problem being solved, with the counts that were left at zero filled in.
func (it *Iterate) Problem() tasks.Problem { return it.problem }

// Point returns the current point.
func (it *Iterate) Point() tasks.Point { return it.here.view }

// Steps returns the number of steps completed, which is 0 during the first.
func (it *Iterate) Steps() int { return it.steps }

// Evaluations returns the number of per-sample gradients that the optimizer has used.
func (it *Iterate) Evaluations() int { return it.evaluations }

// Moved returns the length of the last move: the largest norm among its matrices and its vector.
func (it *Iterate) Moved() float64 { return it.moved }

// Guarded reports whether the run has had to hold a matrix back from becoming singular to rounding.
func (it *Iterate) Guarded() bool { return it.guarded }

// Retract takes a step, which is a tangent vector. It reports whether the new point is finite and in the
// space; if it is not, every loss there is NaN until [Iterate.Undo] is called.
func (it *Iterate) Retract(step []float64) bool {
	curved, free := it.longest(step)
	it.moved = max(curved, free)

	it.leave()
	it.here.valid = it.before.valid && it.space.Retract(it.here.Point, it.before.Point, step)
	if it.here.valid && !it.guarded {
		it.guarded = slices.ContainsFunc(it.factors, it.wasGuarded)
	}
	return it.here.valid
}

// wasGuarded reports whether a factor's geometry has held it back on the way to the current point.
func (it *Iterate) wasGuarded(f geometry.Factor) bool {
	g, ok := f.Geometry.(interface{ Guarded(geometry.Point) bool })
	return ok && g.Guarded(f.Point(it.Here()))
}

// leave keeps the current point for Undo, and makes room for the next.
func (it *Iterate) leave() {
	it.here, it.before = it.before, it.here
	it.undoable = true
	it.knowsFull = false
	it.test.singular = false
}

// Undo takes back the last move, exactly. It reports false if there was none, or it is already undone.
func (it *Iterate) Undo() bool {
	if !it.undoable {
		return false
	}
	it.leave()
	it.undoable = false
	return true
}

// Diverge takes back the last move and returns [Diverged], which ends a run at its last finite point.
func (it *Iterate) Diverge() error {
	it.Undo()
	return Diverged
}

// Advance takes one step of a run, and returns what the step did, or [Converged] if the point is then a
// minimum.
func (it *Iterate) Advance(step Step) error {
	err := step()
	if err == nil {
		it.steps++
		it.batch = nil
		if it.arrived() {
			err = Converged
		}
	} else if errors.Is(err, Stalled) && !it.test.own && it.Optimal() {
		err = Converged
	}

	if errors.Is(err, Converged) {
		it.answer = answer{} // no mean of earlier points can be better
	}
	return err
}
