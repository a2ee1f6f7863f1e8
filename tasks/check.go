package tasks

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// CheckOptions are the settings of [CheckGradient].
type CheckOptions struct {
	// At is where to check. By default it is a random point near the problem's Start, or near the identity.
	At   Point
	Seed uint64
}

// A GradientCheck says how well a gradient predicts its loss along a geodesic.
type GradientCheck struct {
	// OK reports that Slope is at least 1.8 and that the gradient is symmetric.
	OK bool

	// Slope is that of log Errors against log Steps, at the least steps whose error stands clear of
	// rounding. It is 2 or more for a right gradient and 1 for a wrong one. It is +Inf if no error
	// stands clear, as for logdet, which is linear along geodesics.
	Slope float64

	// Asymmetry is the largest |G_ij − G_ji| relative to the gradient's largest entry.
	Asymmetry float64

	// Errors are those of the first-order Taylor expansion after steps of the lengths Steps, which ascend.
	Steps, Errors []float64
}

// String gives the verdict and its reason.
func (c GradientCheck) String() string {
	switch {
	case c.OK:
		return fmt.Sprintf("the gradient is right: the Taylor error has slope %.1f", c.Slope)
	case c.Slope >= leastSlope:
		return "the gradient is not symmetric: return (G + G')/2"
	}
	return fmt.Sprintf("the gradient is wrong: the Taylor error has slope %.1f, not 2", c.Slope)
}

const (
	leastSlope    = 1.8  // of a right gradient: 2, less what the third-order term and rounding can take off
	mostAsymmetry = 1e-8 // that rounding explains
)

// CheckGradient tests the gradient of p.Full against its loss, along a geodesic in a random direction.
// Without Full it checks a mini-batch. A wrong gradient is not an error: see OK.
func CheckGradient(p Problem, o CheckOptions) (GradientCheck, error) {
	if err := p.Validate(); err != nil {
		return GradientCheck{}, err
	}
	if p.Full == nil {
		p.Full = p.Draw(o.Seed)
	}

	random := rand.New(rand.NewPCG(o.Seed, 1))
	x := o.At
	if x.IsZero() && p.Start != nil {
		x = p.Start()
	}
	at, err := p.Place(x)
	if err != nil {
		return GradientCheck{}, fmt.Errorf("the point to check: %w", err)
	}

	g := p.Space()
	moved := at.Clone()
	away := randomTangent(g, at, random)
	floats.Scale(0.5, away)
	if o.At.IsZero() && g.Retract(moved, at, away) {
		// The start itself is special: many a wrong gradient is right at the identity.
		at, moved = moved, at
	}

	direction, euclidean := randomTangent(g, at, random), make([]float64, len(at.Value))
	loss, gradient := p.Full(p.View(at.Value), p.View(euclidean)), make([]float64, len(direction))
	c := GradientCheck{Steps: floats.LogSpan(make([]float64, 43), 1e-15, 0.1), Asymmetry: asymmetry(g, euclidean)}
	g.Gradient(gradient, at, euclidean)
	derivative := g.Inner(at, gradient, direction)
	if !num.Finite(loss + derivative) {
		return GradientCheck{}, fault.Inputf("at the point checked the loss is %g and its derivative %g; "+
			"choose a point where both are finite", loss, derivative)
	}

	for _, t := range c.Steps {
		miss := math.NaN()
		if g.Retract(moved, at, floats.ScaleTo(gradient, t, direction)) {
			miss = math.Abs(p.Full(p.View(moved.Value), Point{}) - loss - t*derivative)
		}
		c.Errors = append(c.Errors, miss)
	}

	c.Slope = slope(c.Steps, c.Errors, 0x1p-52*math.Abs(loss))
	c.OK = c.Slope >= leastSlope && c.Asymmetry <= mostAsymmetry
	return c, nil
}

// slope returns the median slope between the first few errors that stand clear of rounding, whose level
// the errors of the least steps show.
func slope(steps, errors []float64, rounding float64) float64 {
	const least, fitted = 7, 5
	floor := 100 * max(rounding, slices.Max(errors[:least]))
	var slopes []float64
	for i := least; i+1 < len(errors) && len(slopes) < fitted; i++ {
		if !(errors[i] <= floor) {
			slopes = append(slopes, math.Log(errors[i+1]/errors[i])/math.Log(steps[i+1]/steps[i]))
		}
	}
	if len(slopes) == 0 {
		return math.Inf(1)
	}
	slices.Sort(slopes)
	return slopes[len(slopes)/2]
}

func asymmetry(g geometry.Geometry, euclidean []float64) (worst float64) {
	for i, m := range geometry.Stacks(g, euclidean) {
		if g.Parts()[i].Kind != geometry.Definite {
			continue
		}
		if difference := floats.Distance(m.Data, m.T().Clone().Data, math.Inf(1)); difference != 0 {
			worst = max(worst, difference/floats.Norm(m.Data, math.Inf(1)))
		}
	}
	return worst
}

// randomTangent returns a direction at x in which each matrix, and each Euclidean part, moves at unit speed.
func randomTangent(g geometry.Geometry, x geometry.Point, random *rand.Rand) []float64 {
	_, _, n := geometry.Sizes(g)
	v := make([]float64, n)
	fillNormal(v, random)
	g.Project(v, x)

	rest := v
	for _, p := range g.Parts() {
		for m := range slices.Chunk(rest[:p.Tangent], max(1, p.Tangent/p.N)) {
			floats.Scale(1/max(floats.Norm(m, 2), 1e-300), m)
		}
		rest = rest[p.Tangent:]
	}
	return v
}
