package tasks

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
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

const leastSlope = 1.8

// CheckGradient tests the gradient of p.Full against its loss, along a geodesic in a random direction.
// To check a mini-batch, set Full to what Draw returns. A wrong gradient is not an error: see OK.
func CheckGradient(p Problem, o CheckOptions) (GradientCheck, error) {
	if err := p.Validate(); err != nil {
		return GradientCheck{}, err
	}
	random := rand.New(rand.NewPCG(o.Seed, 1))
	x := o.At
	if x.Matrices.Data == nil {
		x = Point{batch.Identity(p.Matrices, p.Dim), make([]float64, p.Vector)}
		if p.Start != nil {
			x = p.Start()
		}
	}
	if m := x.Matrices; m.N != p.Matrices || m.Rows != p.Dim || m.Cols != p.Dim || len(x.Vector) != p.Vector {
		return GradientCheck{}, spd.Inputf("the point has %d matrices of size %d×%d and a Euclidean part of length %d; the problem needs %d of size %d×%[6]d and length %d",
			m.N, m.Rows, m.Cols, len(x.Vector), p.Matrices, p.Dim, p.Vector)
	}
	path, err := randomGeodesic(x, random)
	if err == nil && o.At.Matrices.Data == nil {
		// The start itself is special: many a wrong gradient is right at the identity.
		path, err = randomGeodesic(path.at(0.5), random)
	}
	if err != nil {
		return GradientCheck{}, err
	}

	grad := Point{batch.New(p.Matrices, p.Dim, p.Dim), make([]float64, p.Vector)}
	loss := p.Full(path.at(0), grad)
	derivative := path.derivative(grad)
	if sum := loss + derivative; math.IsNaN(sum) || math.IsInf(sum, 0) {
		return GradientCheck{}, spd.Inputf("at the point checked the loss is %g and its derivative %g; choose a point where both are finite", loss, derivative)
	}
	c := GradientCheck{Steps: floats.LogSpan(make([]float64, 43), 1e-15, 0.1), Asymmetry: asymmetry(grad.Matrices)}
	for _, t := range c.Steps {
		c.Errors = append(c.Errors, math.Abs(p.Full(path.at(t), Point{})-loss-t*derivative))
	}
	c.Slope = slope(c.Steps, c.Errors, 0x1p-52*math.Abs(loss))
	c.OK = c.Slope >= leastSlope && c.Asymmetry <= 1e-8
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

func asymmetry(m batch.Matrices) float64 {
	difference := floats.Distance(m.Data, m.T().Clone().Data, math.Inf(1))
	if difference == 0 {
		return 0
	}
	return difference / floats.Norm(m.Data, math.Inf(1))
}

// A geodesic is the path A expm(t S) A' of each matrix, beside a straight line in the Euclidean part.
type geodesic struct {
	factor    batch.Matrices
	origin    []float64
	direction Point
}

// randomGeodesic leaves x in a direction in which each matrix, and the Euclidean part, moves at unit speed.
func randomGeodesic(x Point, random *rand.Rand) (geodesic, error) {
	if err := spd.Validate(x.Matrices); err != nil {
		return geodesic{}, err
	}
	g := geodesic{x.Matrices.Clone(), x.Vector, Point{x.Matrices.Clone(), slices.Clone(x.Vector)}}
	s, v := g.direction.Matrices, g.direction.Vector
	fillNormal(s.Data, random)
	batch.Symmetrize(s, s)
	for k := range s.N {
		floats.Scale(1/floats.Norm(s.At(k), 2), s.At(k))
	}
	fillNormal(v, random)
	floats.Scale(1/floats.Norm(v, 2), v)
	return g, batch.Cholesky(g.factor, x.Matrices)
}

func (g geodesic) at(t float64) Point {
	step, exp := g.direction.Matrices.Clone(), g.factor.Clone()
	floats.Scale(t, step.Data)
	batch.Expm(exp, step)
	x := Point{step, make([]float64, len(g.origin))}
	batch.Congruence(x.Matrices, exp, g.factor.T())
	floats.AddScaledTo(x.Vector, g.origin, t, g.direction.Vector)
	return x
}

// derivative returns the rate of change at t = 0 of a function with the given Euclidean gradient.
func (g geodesic) derivative(grad Point) float64 {
	velocity := g.factor.Clone()
	batch.Congruence(velocity, g.direction.Matrices, g.factor.T())
	return floats.Dot(velocity.Data, grad.Matrices.Data) + floats.Dot(g.direction.Vector, grad.Vector)
}
