// Package tasks poses problems over symmetric positive definite matrices: a loss with its Euclidean
// gradient, and a source of mini-batches. A [Problem] is what a solver minimises; a [Family] is a set of
// like problems, which is what an optimizer is meta-trained on.
//
// [Nearness], [Clustering] and [Similarity] are the three tasks of Gao, Wu, Jia and Harandi, "Learning
// to Optimize on SPD Manifolds" (CVPR 2020). [Func] turns a Go function into a Problem, and
// [CheckGradient] tests its gradient.
package tasks

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/tasks/internal/splitmix"
)

// Loss returns the loss at x and, unless grad is the zero Point, overwrites grad with its Euclidean
// gradient, whose matrices are symmetric. Where the loss is undefined it returns NaN or +Inf.
// It leaves x unchanged and is safe for concurrent use.
type Loss func(x, grad Point) float64

// A Problem is a loss to minimise. It needs Full or Draw, and either Dim or Geometry.
type Problem struct {
	Name string

	// A point has Matrices matrices of size Dim × Dim and a Euclidean part of length Vector. Zero Matrices means 1.
	// This is short for [geometry.AffineInvariant] beside [geometry.Euclidean]. [Problem.Space] turns it into that
	// geometry, which is all that solvers know of a problem's shape.
	Dim, Matrices, Vector int

	// Geometry, if given, is the space in which solvers move. If Dim is given too, its parts must have those shapes.
	// Otherwise it sets the shape, and the loss finds its matrices in [Point.Parts].
	Geometry geometry.Geometry

	// Weights, if given, has a positive entry for each matrix and says that the loss is Σ w_k f_k.
	// Solvers then weight the metric likewise, so that matrix k steps along the gradient of its own f_k.
	Weights []float64

	// Full is the loss on all the data. A problem that has only mini-batches may leave it out: its runs then
	// report the mean over some fixed ones, and the solvers that need full gradients refuse it.
	Full Loss

	// StandIn is the number of those mini-batches. Zero means [StandInBatches], and fewer in a short run.
	StandIn int

	// Hessian, if given, sets product to the derivative of Full's Euclidean gradient at x along direction.
	// The trust-region solver then uses it in place of differences. It is safe for concurrent use.
	Hessian func(x, direction, product Point)

	// Draw gives the loss on the mini-batch of a key, the same every time.
	// It is nil for a problem without mini-batches.
	Draw func(key uint64) Loss

	// Samples and Batch are the per-sample gradient evaluations that one call of Full, and one call of a
	// mini-batch's loss, counts as.
	Samples, Batch int

	// Start, if given, returns a new starting point taken from the data.
	Start func() Point

	// Optimum, if given, returns the least loss, or NaN if it could not be found.
	Optimum func() float64
}

// Func makes a Problem of a loss of one dim × dim matrix. The function f returns the loss at m and,
// unless grad is nil, sets grad, which arrives zeroed, to the Euclidean gradient. It must leave m
// unchanged and be safe for concurrent use.
func Func(dim int, f func(m, grad *mat.SymDense) float64) Problem {
	p := Problem{Name: "function", Dim: dim, Matrices: 1, Samples: 1}
	if f == nil {
		return p
	}

	p.Full = func(x, grad Point) float64 {
		if grad.Matrices.Data == nil {
			return f(x.Matrices.Sym(0), nil)
		}

		// A SymDense keeps only its upper triangle up to date.
		g := grad.Matrices.At(0)
		clear(g)
		loss := f(x.Matrices.Sym(0), grad.Matrices.Sym(0))
		for i := range dim {
			for j := range i {
				g[i*dim+j] = g[j*dim+i]
			}
		}
		return loss
	}
	return p
}

// Validate reports whether the fields of p are filled in consistently. It calls none of its functions.
func (p Problem) Validate() error {
	switch {
	case p.Matrices < 0 || p.Vector < 0:
		return fault.Inputf("Matrices is %d and Vector is %d; neither may be negative", p.Matrices, p.Vector)
	case p.StandIn < 0:
		return fault.Inputf("StandIn is %d; it may not be negative", p.StandIn)
	case p.Full == nil && p.Draw == nil:
		return fault.Inputf("the problem has no loss; set Full, or build it with tasks.Func")
	case p.Geometry == nil:
		return validateShared(p.Dim, cmp.Or(p.Matrices, 1), p.Weights, p.Samples, p.Batch)
	}

	if err := geometry.Validate(p.Geometry); err != nil {
		return err
	}
	if p.Dim == 0 && p.Matrices+p.Vector+len(p.Weights) == 0 {
		return validateCounts(p.Samples, p.Batch)
	}

	plain := p
	plain.Geometry = nil
	sameShape := func(a, b geometry.Part) bool { return a.N == b.N && a.Rows == b.Rows && a.Cols == b.Cols }
	if !slices.EqualFunc(p.Geometry.Parts(), plain.Space().Parts(), sameShape) {
		return fault.Inputf("the geometry's parts do not have the shapes that Dim, Matrices and Vector give; " +
			"leave those and Weights out to take the shape from the geometry")
	}
	return plain.Validate()
}

func validateCounts(samples, batchSize int) error {
	if samples < 0 || batchSize < 0 {
		return fault.Inputf("Samples is %d and Batch is %d; neither may be negative", samples, batchSize)
	}
	return nil
}

// validateShared checks the fields that a Problem and a Family have in common.
func validateShared(dim, matrices int, weights []float64, samples, batchSize int) error {
	if err := cmp.Or(validateDim(dim), validateCounts(samples, batchSize)); err != nil {
		return err
	}
	if len(weights) != 0 && len(weights) != matrices {
		return fault.Inputf("there are %d weights for %d matrices; give one for each, or none", len(weights), matrices)
	}
	for k, w := range weights {
		if !(w > 0) || math.IsInf(w, 0) {
			return fault.Inputf("weight %d is %g; weights must be positive and finite", k+1, w)
		}
	}
	return nil
}

func validateDim(dim int) error {
	if dim < 1 || dim > memory.MaxDim {
		return fault.Inputf("the matrix size is %d; it must be from 1 to %d", dim, memory.MaxDim)
	}
	return nil
}

// StandInBatches is the number of mini-batches whose mean stands in for a full loss where there is none.
const StandInBatches = 16

// Whole returns Full or, for a problem without one, the mean loss of some fixed mini-batches.
func (p Problem) Whole() Loss {
	if p.Full != nil {
		return p.Full
	}
	return func(x, grad Point) (loss float64) {
		sum := make([]float64, len(grad.Flat()))
		n := cmp.Or(p.StandIn, StandInBatches)
		for key := range uint64(n) {
			loss += p.Draw(Key(key))(x, grad) / float64(n)
			floats.AddScaled(sum, 1/float64(n), grad.Flat())
		}
		grad.SetFlat(sum)
		return loss
	}
}

// Key mixes a seed, a step number and whatever else identifies a mini-batch into one key.
// Different lists give unrelated keys, and a list's key never changes between versions.
func Key(parts ...uint64) uint64 { return splitmix.Key(parts...) }
