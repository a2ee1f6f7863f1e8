package model

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model/internal/local"
	"github.com/spdopt/spdopt/model/internal/spaces"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// The steps of a turn, which double from round to round. Short ones waste little in a geometry that does not suit the
// problem, and long ones lose less of what L-BFGS has learned.
const firstTurn, longestTurn = 20, 160

// turns is the state of an [Auto] run on the full loss.
type turns struct {
	it *Iterate

	// A round is a turn of L-BFGS in each of the stages, and then one of Newton's method. A turn's Step returns Stalled
	// once it is over.
	stages []stage
	next   int  // the turn to come, which is Newton's if that is past the stages
	step   Step // of the current turn; nil between turns
	length int  // of a turn

	survey *local.Survey // the last, if there has been one

	loss       float64 // at the current point
	roundBegan float64 // the loss when this round began
	runBegan   float64 // and when the first did
}

// A stage is a geometry of the problem's space.
type stage struct {
	space geometry.Geometry
	whole bool // no part of the point is held still
}

func newTurns(it *Iterate, length int) *turns {
	it.test.own = true
	loss := it.full().Loss
	t := &turns{it: it, length: length, loss: loss, roundBegan: loss, runBegan: loss}

	own := stage{space: it.space, whole: true}
	if means, some := spaces.OnlyMeans(it.space); some {
		t.stages = append(t.stages, stage{space: means})
	}
	t.stages = append(t.stages, own)
	if vectors, mixed := spaces.OnlyEuclidean(it.space); mixed {
		t.stages = append(t.stages, stage{space: vectors}, own)
	}
	if other, differs := spaces.Swapped(it.space, it.reference()); differs {
		t.stages = append(t.stages, stage{space: other, whole: true})
	}
	return t
}

// advance takes a step of the current turn or, if that is over, of the next one that has a step to take.
func (t *turns) advance() error {
	for !t.it.interrupted() {
		if t.step == nil {
			t.beginTurn()
		}
		if err := t.step(); !errors.Is(err, Stalled) {
			return err
		}

		t.step = nil
		if t.next > 0 {
			continue
		}
		if !t.roundGained() {
			break
		}
		t.length = min(2*t.length, longestTurn)
		t.roundBegan = t.loss
	}
	return Stalled
}

func (t *turns) beginTurn() {
	if t.next == len(t.stages) {
		t.step = (&newtonTurn{turns: t}).advance
		t.next = 0
		return
	}
	t.step = t.beginLBFGS(t.stages[t.next])
	t.next++
}

// roundGained reports whether the loss has fallen by more than rounding. At a kink it can creep towards zero for ever,
// so there the gain must also show beside the whole run's.
func (t *turns) roundGained() bool {
	gain := t.roundBegan - t.loss
	if !(gain > local.LossNoise*math.Abs(t.roundBegan)) {
		return false
	}
	creeps := t.survey.Kinked && gain <= local.LossNoise*(t.runBegan-t.loss)
	return !creeps
}

// rounding is the change of the loss that may be no more than that.
func (t *turns) rounding() float64 { return local.LossNoise * math.Abs(t.loss) }

// An lbfgsTurn is a run of [RLBFGS] of its own, which the main one follows.
type lbfgsTurn struct {
	*turns
	stage
	side       *Iterate
	sideStep   Step
	moveBefore float64 // the length of the move before the last
}

func (t *turns) beginLBFGS(s stage) Step {
	if t.survey != nil {
		s.space = t.survey.Even(s.space)
	}
	side, ok := t.it.fork(s.space)
	if !ok {
		return func() error { return Stalled }
	}

	step, _ := RLBFGS{}.Start(side)          // its default settings cannot be refused
	side.evaluations = -side.problem.Samples // the gradient here has been counted
	return (&lbfgsTurn{turns: t, stage: s, side: side, sideStep: step, moveBefore: math.Inf(1)}).advance
}

// roundedMove is one that is little more than rounding, so that no further step can gain.
const roundedMove = 1e-12

func (l *lbfgsTurn) advance() error {
	it, side := l.it, l.side

	// If the moves say that the minimum is near, the test comes next. Once a test has failed they are not believed
	// again.
	seemsNear := l.seemsNear()
	if seemsNear && l.whole && l.survey == nil {
		l.next = len(l.stages)
		return Stalled
	}
	finished := seemsNear && (!l.whole || it.Tolerance > 0 || side.moved < roundedMove)
	if finished || side.guarded || side.steps == l.length {
		return Stalled
	}

	l.moveBefore = side.moved
	counted := max(side.evaluations, 0)
	err := l.sideStep()
	it.evaluations += max(side.evaluations, 0) - counted
	if err != nil {
		return Stalled
	}

	if loss := side.Loss(); loss <= l.loss+l.rounding() && it.jump(l.space, side.Here()) {
		l.loss = loss
	}
	side.steps++
	return nil
}

// seemsNear reports whether the last move, which is L-BFGS's estimate of Newton's step, is short enough for a test to
// pass. Moves that shrink fast are worth going on with, as they soon reach the limit of rounding.
func (l *lbfgsTurn) seemsNear() bool {
	const (
		caution = 20 // the estimate is short of the truth in the directions that L-BFGS has not learned
		fast    = 20 // a factor by which a move is shorter than the one before
	)

	move := l.side.moved
	if l.it.Tolerance > 0 && move < fairlyNear && l.it.withinTolerance() {
		return true
	}
	return move < near/caution && (move > l.moveBefore/fast || move < roundedMove)
}

// A newtonTurn tests for convergence, and takes the step that the test has found. Those are dear, so in the first round
// it takes one, since L-BFGS may yet do the rest. At a minimum it still takes the steps that show in the loss.
type newtonTurn struct {
	*turns
	steps int
}

func (n *newtonTurn) advance() error {
	it := n.it
	n.steps++
	leftToLBFGS := n.length == firstTurn && n.steps > 1 && n.survey.Gain > n.rounding()
	if n.steps > n.length || leftToLBFGS {
		return Stalled
	}

	n.survey = it.survey(n.longestStep(), &it.evaluations)
	done := n.survey.Optimal && it.withinTolerance()
	shows := it.Tolerance == 0 && n.survey.Gain > epsilon*math.Abs(n.loss) && n.steps < n.length
	if !done || shows {
		if x := n.survey.Better(); x != nil && it.jump(it.space, *x) {
			n.loss = it.full().Loss
			return nil
		}
	}

	if done {
		return Converged
	}
	return Stalled
}

// longestStep is that of Newton's method at a point that may end the run.
func (n *newtonTurn) longestStep() float64 {
	switch {
	case n.it.Tolerance == 0:
		return near
	case n.it.withinTolerance():
		return fairlyNear
	}
	return 0 // only a better point is of use
}

// fork returns a run of its own from the current point, in another geometry of the same space.
func (it *Iterate) fork(g geometry.Geometry) (side *Iterate, ok bool) {
	x, ok := spaces.Transfer(it.space, it.Here(), g)
	if !ok {
		return nil, false
	}

	side = newIterate(it.problem, g, x)
	side.reference, side.Interrupted = it.reference, it.Interrupted
	return side, true
}

// jump moves to a point of some geometry of the space, and reports whether it could.
func (it *Iterate) jump(from geometry.Geometry, to geometry.Point) bool {
	x, ok := spaces.Transfer(from, to, it.space)
	if !ok {
		return false
	}

	it.leave()
	it.here = it.positionOf(x)
	it.moved = floats.Distance(x.Value, it.Before().Value, 2) / floats.Norm(x.Value, 2)
	return true
}
