package model

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

const (
	epsilon    = 0x1p-52
	sufficient = 1e-4  // the share of the slope that a step must turn into a decrease
	lossNoise  = 1e-10 // relative changes of the loss that may be rounding
	maxTrials  = 40    // of one search
	patience   = 30    // steps without a new low of the loss or the gradient before a run has ended
)

// descent is what the full-batch solvers share: a step along a direction by a Wolfe line search. Its
// lengths are distances on the manifold, so that nothing depends on the scale of the loss.
type descent struct {
	it   *Iterate
	flat float64 // a step must flatten the slope to this share

	loss     float64
	gradient []float64 // at the current point
	step     []float64 // the last step
	change   []float64 // of the gradient over the last step
	unit     []float64 // the direction of the search
	carried  []float64 // and the same at the point tried

	scale    float64 // the last decrease of the loss that the slope predicted
	progress progress
}

// trial is the loss and its slope at a distance along the search direction.
type trial struct{ at, loss, slope float64 }

// newDescent returns the Step of a full-batch solver. The solver's own part is propose, which writes its
// next step into dst, at its natural length if it has one, or returns false to have the gradient followed.
// fresh tells it to forget its history.
func newDescent(it *Iterate, flat float64, propose func(d *descent, dst []float64, fresh bool) bool) Step {
	d := &descent{
		it: it, flat: flat, progress: newProgress(),
		gradient: it.NewTangent(), step: it.NewTangent(), change: it.NewTangent(), unit: it.NewTangent(),
		carried: it.NewTangent(),
	}
	return func() error {
		if it.Steps() == 0 {
			if err := beginEpoch(it, d.gradient); err != nil {
				return err
			}
			d.loss = it.full().Loss
		}
		norm := it.Norm(d.gradient)
		if norm == 0 || d.progress.idling(d.loss, norm) {
			return Stalled
		}
		if it.Steps() > 0 && propose(d, d.unit, false) && d.search() {
			return nil
		}
		propose(d, d.unit, true)
		// Expect the decrease of the last step again, but do not stray far on that guess.
		length := 1.0
		if it.Steps() > 0 {
			length = min(d.scale/norm, 4*it.Norm(d.step))
		}
		floats.ScaleTo(d.unit, -length/norm, d.gradient)
		if !d.search() {
			return Stalled
		}
		return nil
	}
}

// progress is the lowest loss and gradient of a run so far, and the steps since either fell.
type progress struct {
	loss, norm float64
	idle       int
}

func newProgress() progress { return progress{loss: math.Inf(1), norm: math.Inf(1)} }

// idling reports whether the run has long brought neither the loss nor the gradient any lower.
func (p *progress) idling(loss, norm float64) bool {
	p.idle++
	if loss < p.loss-16*epsilon*math.Abs(loss) {
		p.loss, p.idle = loss, 0
	}
	if norm < 0.9*p.norm {
		p.norm, p.idle = norm, 0
	}
	return p.idle > patience
}

// search moves along d.unit, whose length is the first guess, and reports whether it found a better point.
func (d *descent) search() bool {
	it := d.it
	at := it.Norm(d.unit)
	floats.Scale(1/at, d.unit)
	origin := trial{0, d.loss, it.Inner(d.gradient, d.unit)}
	if origin.slope >= 0 || !isFinite(origin.slope) {
		return false
	}
	// A long step can land where an eigenvalue is so small that its gradient has vanished. Steps may
	// therefore only double, which still crosses any distance soon.
	last, _ := it.longest(d.step)
	unit, _ := it.longest(d.unit)
	reach := max(4, 2*last) / unit
	at = min(at, reach)
	low, high := origin, trial{at: math.Inf(1)}
	for range maxTrials {
		if it.interrupted() && it.steps > 0 {
			return false
		}
		t := d.try(at)
		lower := descends(origin, t)
		if lower && (math.Abs(t.slope) <= -d.flat*origin.slope || at == reach && t.slope < 0) {
			d.accept(origin, t)
			return true
		}
		it.Undo()
		if lower && t.slope < 0 {
			low = t
		} else {
			high = t
		}
		at = min(next(origin, low, high), reach)
		if high.at-low.at < 1e-3*low.at || it.Moved() < epsilon && !math.IsInf(high.at, 1) {
			break
		}
	}
	// No flat point: a kink or the edge of the domain is near. Take a decrease that is surely real.
	if low.loss >= origin.loss-lossNoise*math.Abs(origin.loss) {
		return false
	}
	d.accept(origin, d.try(low.at))
	return true
}

func (d *descent) try(at float64) trial {
	floats.ScaleTo(d.step, at, d.unit)
	d.it.Retract(d.step)
	g := d.it.FullGradient()
	if !g.Finite() {
		return trial{at, math.NaN(), math.NaN()}
	}
	copy(d.carried, d.unit)
	d.it.Transport(d.carried)
	return trial{at, g.Loss, d.it.Inner(g.Tangent, d.carried)}
}

func (d *descent) accept(origin, t trial) {
	g := d.it.full().Tangent
	d.it.Transport(d.gradient, d.step)
	floats.SubTo(d.change, g, d.gradient)
	copy(d.gradient, g)
	d.loss, d.scale = t.loss, -origin.slope*t.at
}

// descends is the test of sufficient decrease. Where the change of the loss may be rounding, the slopes,
// which stay accurate much longer, judge in its place (the approximate Wolfe condition).
func descends(origin, t trial) bool {
	if blurred(origin, t) {
		return t.slope <= -(1-2*sufficient)*origin.slope
	}
	return t.loss <= origin.loss+sufficient*t.at*origin.slope
}

// blurred reports whether the losses at a and b are too close to be told apart. A loss near zero is often
// a difference of larger terms, so over the shortest steps no difference is trusted.
func blurred(a, b trial) bool {
	return math.Abs(b.loss-a.loss) <= lossNoise*math.Abs(a.loss) || b.at-a.at < 10*standstill && isFinite(b.loss)
}

// next chooses the distance to try after low, the furthest point that was too near, and high, the
// nearest that was too far.
func next(origin, low, high trial) float64 {
	if math.IsInf(high.at, 1) {
		if low.slope <= origin.slope {
			return 10 * low.at
		}
		return low.at * min(max(origin.slope/(origin.slope-low.slope), 1.1), 100)
	}
	// The minimum of the cubic through both ends, as a share of the bracket. Where the losses are
	// blurred, the mean slope is taken from the ends, and the cubic is the secant's parabola.
	width := high.at - low.at
	end := high.slope / -low.slope
	mean := (high.loss - low.loss) / width / -low.slope
	if blurred(low, high) {
		mean = (end - 1) / 2
	}
	c := end - 1 - 3*mean
	root := math.Sqrt(c*c + end)
	share := 1 - (end+root-c)/(end+1+2*root)
	if math.IsNaN(share) {
		share = 0.25
	}
	least := 0.1
	if low.at == 0 {
		least = 0.001 // the first guess may be far too long
	}
	return low.at + width*min(max(share, least), 0.9)
}
