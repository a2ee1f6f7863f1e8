// Package wolfe is the line search of the solvers on the full loss. For the loss φ(t) at the distance t along a line
// that leads down, it finds a step that meets the strong Wolfe conditions,
//
//	φ(t) ≤ φ(0) + c₁·t·φ′(0)    the loss has fallen enough
//	|φ′(t)| ≤ c₂·|φ′(0)|        and the slope has flattened enough,
//
// by lengthening the step until it brackets such a one, and then by cubic interpolation (Nocedal and Wright, "Numerical
// Optimization", §3.5). Where the loss's change may be rounding, the slopes, which stay accurate much longer, judge in
// its place: these are the approximate Wolfe conditions of Hager and Zhang (2005).
package wolfe

import (
	"math"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model/internal/local"
)

const (
	// sufficient is c₁. Without it, steps that gain ever less could stop short of the minimum.
	sufficient = 1e-4
	// mostTrials ends a search along a gradient that is wrong, where no step is right.
	mostTrials = 40
	// narrowBracket is a width, beside the step, within which a smooth loss would have met the conditions.
	narrowBracket = 1e-3
	// shortStep is a length over which no difference of the loss is trusted. A loss near zero is often a difference of
	// larger terms, so its own size does not show its rounding.
	shortStep = 1e-7
)

// A Trial is φ and φ′ at a distance. They are NaN where the loss is undefined.
type Trial struct{ At, Loss, Slope float64 }

// A Line is a run that can move along a direction.
type Line interface {
	// Try moves to a distance from the origin, and Back returns from there.
	Try(at float64) Trial
	Back()
	// Vanished reports whether the last move was too short to change the point.
	Vanished() bool
	// Interrupted reports whether the search must give up.
	Interrupted() bool
}

// A Search is one along a line.
type Search struct {
	Origin   Trial
	Flatness float64 // c₂
	Reach    float64 // the longest step, which need not flatten the slope
}

// Run begins with a guess of the distance. It leaves the line at the step that it returns or, if it reports false, at
// the origin.
func (s Search) Run(line Line, guess float64) (Trial, bool) {
	low, high := s.Origin, Trial{At: math.Inf(1)} // the furthest step that was too short, and the nearest too long
	at := min(guess, s.Reach)

	for range mostTrials {
		if line.Interrupted() {
			return Trial{}, false
		}

		t := line.Try(at)
		lower := s.fallsEnough(t)
		flat := math.Abs(t.Slope) <= -s.Flatness*s.Origin.Slope
		if lower && (flat || at == s.Reach && t.Slope < 0) {
			return t, true
		}

		line.Back()
		if lower && t.Slope < 0 {
			low = t
		} else {
			high = t
		}

		if math.IsInf(high.At, 1) {
			at = min(s.extrapolate(low), s.Reach)
			continue
		}
		if high.At-low.At < narrowBracket*low.At || line.Vanished() {
			break
		}
		at = min(interpolate(low, high), s.Reach)
	}

	// No step is flat, so a kink or the edge of the domain is near. A decrease that is surely real will do.
	if low.Loss >= s.Origin.Loss-local.LossNoise*math.Abs(s.Origin.Loss) {
		return Trial{}, false
	}
	return line.Try(low.At), true
}

// fallsEnough is the first condition or, where the losses are blurred, what that says of the slope of a parabola.
func (s Search) fallsEnough(t Trial) bool {
	if Blurred(s.Origin, t) {
		return t.Slope <= -(1-2*sufficient)*s.Origin.Slope
	}
	return t.Loss <= s.Origin.Loss+sufficient*t.At*s.Origin.Slope
}

// Blurred reports whether the losses at a and at the further b are too close to be told apart.
func Blurred(a, b Trial) bool {
	return math.Abs(b.Loss-a.Loss) <= local.LossNoise*math.Abs(a.Loss) || b.At-a.At < shortStep && num.Finite(b.Loss)
}

// extrapolate returns where the secant of the slopes is zero, beyond a step that was too short.
func (s Search) extrapolate(low Trial) float64 {
	const (
		least, most = 1.1, 100 // times that step, so that the search neither creeps nor leaps
		unguided    = 10       // where the slope has not flattened at all
	)

	if low.Slope <= s.Origin.Slope {
		return unguided * low.At
	}
	return low.At * min(max(s.Origin.Slope/(s.Origin.Slope-low.Slope), least), most)
}

// interpolate returns the minimum of the cubic that has the losses and slopes of both ends of the bracket.
func interpolate(low, high Trial) float64 {
	// Shares of the bracket. A step at either end would hardly narrow it, but the first guess may be far too long.
	const (
		least, most = 0.1, 0.9
		leastFirst  = 0.001
		unguided    = 0.25 // where the far end is undefined
	)

	// In these units the bracket is [0, 1], and the slope at 0 is −1.
	width := high.At - low.At
	endSlope := high.Slope / -low.Slope
	meanSlope := (high.Loss - low.Loss) / width / -low.Slope
	if Blurred(low, high) {
		meanSlope = (endSlope - 1) / 2 // which makes the cubic the secant's parabola
	}

	d1 := endSlope - 1 - 3*meanSlope
	d2 := math.Sqrt(d1*d1 + endSlope)
	share := 1 - (endSlope+d2-d1)/(endSlope+1+2*d2)
	if math.IsNaN(share) {
		share = unguided
	}

	if low.At == 0 {
		return width * min(max(share, leastFirst), most)
	}
	return low.At + width*min(max(share, least), most)
}
