// Package geometry has the spaces in which solvers move: positive definite matrices under two metrics,
// correlation matrices, Gaussians, matrices with orthonormal columns, subspaces, plain numbers, and products of these.
//
// A problem names its space in tasks.Problem.Geometry, and every classical solver then runs on it. To add a
// space of your own, implement [Geometry].
//
// Points, gradients and steps are flat lists of numbers. A step is a tangent vector, written in whatever
// coordinates suit the geometry; solvers only add such vectors up and ask the geometry about them.
package geometry

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
)

// A Geometry is a space with a metric. It holds settings only, and is safe for concurrent use.
type Geometry interface {
	// Parts describes the stacks of matrices that make up a point. Only a [Product] has more than one.
	Parts() []Part

	// Place completes x from x.Value. It moves a value that is off the space onto it, or refuses it.
	Place(x Point) error

	// Project turns any list of numbers into a tangent vector at x, and leaves a tangent vector as it is.
	Project(v []float64, x Point)

	// Inner is the metric: the inner product of two tangent vectors at x.
	Inner(x Point, u, v []float64) float64

	// Gradient sets dst to the Riemannian gradient at x of a loss with the given Euclidean gradient, which
	// it may overwrite.
	Gradient(dst []float64, x Point, euclidean []float64)

	// Retract sets dst to the point that the step v leads to from x, and reports whether there is one.
	Retract(dst, x Point, v []float64) bool

	// Transport turns v, a tangent vector at from, into one at to, where one step led from either point to
	// the other. For points further apart, use a [Carrier].
	Transport(v []float64, from, to Point)
}

// A Part is a stack of N matrices of one shape.
type Part struct {
	N, Rows, Cols int

	// Tangent and Own count the part's numbers in a tangent vector and in [Point.Own].
	Tangent, Own int

	Kind Kind
}

// Size counts the part's numbers in [Point.Value].
func (p Part) Size() int { return p.N * p.Rows * p.Cols }

// A Kind says which values a part can have, whatever the metric.
type Kind int

// The kinds of part.
const (
	Constrained Kind = iota // some other set of matrices
	Definite                // all symmetric positive definite matrices
	Free                    // all matrices; a tangent vector has an entry for each of their entries
)

// A Point is a place in a geometry.
type Point struct {
	Value []float64 // what the loss sees: the parts' matrices, one after another
	Own   []float64 // what else the geometry keeps about the point, such as a factor
}

// NewPoint returns the memory for a point of g. Its value, which is not yet placed, is zero in the [Free]
// parts and as much of the identity as fits in the others.
func NewPoint(g Geometry) Point {
	value, own, _ := Sizes(g)
	x := Point{make([]float64, value), make([]float64, own)}
	for i, m := range Stacks(g, x.Value) {
		if g.Parts()[i].Kind != Free {
			setIdentity(m)
		}
	}
	return x
}

// Clone returns a copy that shares no memory with x.
func (x Point) Clone() Point { return Point{slices.Clone(x.Value), slices.Clone(x.Own)} }

// Sizes returns the lengths of a point's Value and Own, and that of a tangent vector.
func Sizes(g Geometry) (value, own, tangent int) {
	for _, p := range g.Parts() {
		value += p.Size()
		own += p.Own
		tangent += p.Tangent
	}
	return value, own, tangent
}

// Stacks views a value, or a Euclidean gradient, as a stack for each part.
func Stacks(g Geometry, value []float64) []batch.Matrices {
	var stacks []batch.Matrices
	for _, p := range g.Parts() {
		stacks = append(stacks, batch.Of(value[:p.Size():p.Size()], p.N, p.Rows, p.Cols))
		value = value[p.Size():]
	}
	return stacks
}

// Symmetric reports for each part whether its matrices are symmetric, as their Euclidean gradients must then be.
func Symmetric(g Geometry) (symmetric []bool) {
	for _, f := range Factors(g) {
		for _, p := range f.Parts() {
			switch f.Geometry.(type) {
			case BuresWasserstein, Correlation:
				symmetric = append(symmetric, true)
			default:
				symmetric = append(symmetric, p.Kind == Definite)
			}
		}
	}
	return symmetric
}

// Symmetrize replaces each matrix of a Euclidean gradient that must be [Symmetric] by its symmetric part.
func Symmetrize(g Geometry, gradient []float64) {
	stacks := Stacks(g, gradient)
	for i, symmetric := range Symmetric(g) {
		if symmetric {
			batch.Symmetrize(stacks[i], stacks[i])
		}
	}
}

// Validate reports whether g's sizes are positive and within the limits.
func Validate(g Geometry) error {
	if p, ok := g.(product); ok && slices.ContainsFunc(p, func(f Factor) bool { return f.Geometry == nil }) {
		return fault.Inputf("a factor of the product is nil")
	}
	if len(g.Parts()) == 0 {
		return fault.Inputf("the geometry has no parts")
	}
	for _, f := range Factors(g) {
		if own, ok := f.Geometry.(interface{ validate() error }); ok {
			if err := own.validate(); err != nil {
				return err
			}
		}
	}

	for i, p := range g.Parts() {
		numbers := float64(p.N) * float64(p.Rows) * float64(p.Cols)
		switch {
		case min(p.N, p.Rows, p.Cols, p.Tangent) < 1 || p.Own < 0:
			return fault.Inputf("part %d of the geometry has %d matrices of %d×%d, and steps of %d numbers; "+
				"all must be 1 or more", i+1, p.N, p.Rows, p.Cols, p.Tangent)
		case min(p.Rows, p.Cols) > memory.MaxDim || numbers > float64(memory.MaxBytes/8):
			return fault.Inputf("part %d of the geometry has %d matrices of %d×%d; "+
				"the limits are a size of %d and %d GiB", i+1, p.N, p.Rows, p.Cols, memory.MaxDim, memory.MaxBytes>>30)
		}
	}
	return nil
}

// Norm is the length of a tangent vector at x. It neither overflows nor underflows.
func Norm(g Geometry, x Point, v []float64) float64 {
	if own, ok := g.(interface{ norm([]float64) float64 }); ok {
		return own.norm(v)
	}

	size := floats.Norm(v, math.Inf(1))
	if size > 1e-100 && size < 1e100 || size == 0 {
		return math.Sqrt(g.Inner(x, v, v))
	}
	unit := floats.ScaleTo(make([]float64, len(v)), 1/max(size, 1e-300), v)
	return max(size, 1e-300) * math.Sqrt(g.Inner(x, unit, unit))
}

// Bound shrinks the step v at x, in place, so that no matrix moves much further than radius. A short step
// hardly changes.
func Bound(g Geometry, x Point, v []float64, radius float64) {
	if own, ok := g.(interface {
		bound(Point, []float64, float64)
	}); ok {
		own.bound(x, v, radius)
		return
	}
	p := g.Parts()[0]
	for step := range slices.Chunk(v, max(1, p.Tangent/p.N)) {
		shorten(step, radius)
	}
}

func shorten(v []float64, radius float64) { floats.Scale(1/math.Hypot(1, floats.Norm(v, 2)/radius), v) }

func setIdentity(m batch.Matrices) {
	clear(m.Data)
	for k := range m.N {
		for i := range min(m.Rows, m.Cols) {
			m.At(k)[i*m.Cols+i] = 1
		}
	}
}
