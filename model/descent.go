package model

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model/internal/wolfe"
)

const epsilon = 0x1p-52

// The share of its slope that a line search may leave, which is c₂ in Wolfe's conditions.
const (
	looseSearch = 0.9 // for a step that has a natural length, which then mostly passes at the first call
	tightSearch = 0.1 // for conjugate gradients, whose directions are only conjugate after nearly exact searches
)

// A directionRule is all in which [RGD], [RCG] and [RLBFGS] differ.
type directionRule interface {
	// propose sets dst to the next step, at its natural length, or reports false to have the gradient followed.
	propose(d *descent, dst []float64) bool
	// forget drops what it has learned, when a proposal has failed.
	forget()
}

// descent is the state of a run by line searches. Its lengths are distances in the geometry, so that nothing depends on
// the scale of the loss.
type descent struct {
	it       *Iterate
	rule     directionRule
	flatness float64 // looseSearch or tightSearch

	loss     float64
	gradient []float64 // g, at the current point
	step     []float64 // s, the last step
	change   []float64 // y, of the gradient over that
	promise  float64   // the decrease of the loss that the slope predicted for it
	progress progress

	direction []float64 // of the search
	carried   []float64 // the same at the point tried
}

func newDescent(it *Iterate, rule directionRule, flatness float64) *descent {
	return &descent{
		it:        it,
		rule:      rule,
		flatness:  flatness,
		gradient:  it.NewTangent(),
		step:      it.NewTangent(),
		change:    it.NewTangent(),
		progress:  newProgress(),
		direction: it.NewTangent(),
		carried:   it.NewTangent(),
	}
}

// advance searches along the rule's direction or, failing that, against the gradient.
func (d *descent) advance() error {
	const mostGrowth = 4 // of a guessed step over the last; a gradient that has become tiny would make it vast

	it, first := d.it, d.it.Steps() == 0
	if first {
		if err := it.copyFullGradient(d.gradient); err != nil {
			return err
		}
		d.loss = it.full().Loss
	}

	norm := it.Norm(d.gradient)
	if norm == 0 || d.progress.idling(d.loss, norm) {
		return Stalled
	}
	if !first && d.rule.propose(d, d.direction) && d.search() {
		return nil
	}

	d.rule.forget()
	length := 1.0
	if !first { // expect the last step's decrease again
		length = min(d.promise/norm, mostGrowth*it.Norm(d.step))
	}
	floats.ScaleTo(d.direction, -length/norm, d.gradient)
	if !d.search() {
		return Stalled
	}
	return nil
}

// search moves along d.direction, whose length is the first guess, and reports whether it found a better point.
func (d *descent) search() bool {
	// A long step can land where an eigenvalue is so small that its gradient has vanished. So a step that is longer
	// than this may only be twice the last, which still crosses any distance soon.
	const freeLength = 4

	it := d.it
	guess := it.Norm(d.direction)
	floats.Scale(1/guess, d.direction)
	origin := wolfe.Trial{Loss: d.loss, Slope: it.Inner(d.gradient, d.direction)}
	if origin.Slope >= 0 || !num.Finite(origin.Slope) {
		return false
	}

	last, _ := it.longest(d.step)
	unit, _ := it.longest(d.direction)
	search := wolfe.Search{Origin: origin, Flatness: d.flatness, Reach: max(freeLength, 2*last) / unit}
	found, ok := search.Run(d, guess)
	if !ok {
		return false
	}

	gradient := it.full().Tangent
	it.Transport(d.gradient, d.step)
	floats.SubTo(d.change, gradient, d.gradient)
	copy(d.gradient, gradient)
	d.loss = found.Loss
	d.promise = -origin.Slope * found.At
	return true
}

// Try and the next three methods make a descent a [wolfe.Line].
func (d *descent) Try(at float64) wolfe.Trial {
	floats.ScaleTo(d.step, at, d.direction)
	d.it.Retract(d.step)
	g := d.it.FullGradient()
	if !g.Finite() {
		return wolfe.Trial{At: at, Loss: math.NaN(), Slope: math.NaN()}
	}

	copy(d.carried, d.direction)
	d.it.Transport(d.carried)
	return wolfe.Trial{At: at, Loss: g.Loss, Slope: d.it.Inner(g.Tangent, d.carried)}
}

func (d *descent) Back() { d.it.Undo() }

func (d *descent) Vanished() bool { return d.it.Moved() < epsilon }

func (d *descent) Interrupted() bool { return d.it.interrupted() && d.it.steps > 0 }

// inverseCurvature is s·y/y·y.
func (d *descent) inverseCurvature() float64 {
	norm := d.it.Norm(d.change)
	return d.it.Inner(d.step, d.change) / norm / norm
}

// progress is the lowest loss and gradient of a run so far, and the steps since either fell.
type progress struct {
	loss, norm float64
	idle       int
}

func newProgress() progress { return progress{loss: math.Inf(1), norm: math.Inf(1)} }

// idling reports whether the run has long brought neither the loss nor the gradient any lower. Steps that are judged by
// noisy slopes would otherwise be accepted for ever.
func (p *progress) idling(loss, norm float64) bool {
	const (
		patience     = 30 // steps
		lossRounding = 16 * epsilon
		clearFall    = 0.9 // of the gradient's norm, which noise alone lowers by less and less
	)

	p.idle++
	if loss < p.loss-lossRounding*math.Abs(loss) {
		p.loss, p.idle = loss, 0
	}
	if norm < clearFall*p.norm {
		p.norm, p.idle = norm, 0
	}
	return p.idle > patience
}
