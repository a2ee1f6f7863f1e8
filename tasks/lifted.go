package tasks

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// inDefaultShape poses a problem that takes its shape from its geometry by Dim, Matrices and Vector, which is what
// meta-training knows. A Gaussian becomes a matrix with one more row, which is I at the problem's start.
func (p Problem) inDefaultShape() (_ Problem, lifted bool, err error) {
	q := Problem{Name: p.Name, Samples: p.Samples, Batch: p.Batch, Optimum: p.Optimum}
	factors := geometry.Factors(p.Geometry)
	if free, ok := factors[len(factors)-1].Geometry.(geometry.Euclidean); ok && len(factors) == 2 {
		q.Vector, factors = free.Parts()[0].Size(), factors[:1]
	}

	var given Point
	if p.Start != nil {
		given = p.Start()
	}
	start, err := p.Place(given)
	if err != nil {
		return q, false, err
	}

	first, lower := start.Value, asItIs
	switch g := factors[0].Geometry.(type) {
	case geometry.AffineInvariant:
		q.Dim, q.Matrices = g.Dim, g.Matrices
		q.Weights = g.Weights
	case geometry.Gaussian:
		lifted = true
		q.Dim, q.Matrices = g.Dim+1, cmp.Or(g.Pairs, 1)
		first = slices.Concat(batch.Identity(q.Matrices, q.Dim).Data, start.Value[len(start.Value)-q.Vector:])
		lower = lift{g, geometry.Stacks(g, start.Value)[0], g.Factor(start)}.lower
	}
	if len(factors) > 1 || q.Dim == 0 {
		return q, false, fault.Inputf("a family's members have affine-invariant matrices or Gaussians of one size, " +
			"with at most one Euclidean part after them")
	}

	q.Start = func() Point { return q.View(slices.Clone(first)) }
	if p.Full != nil {
		q.Full = p.through(lower, p.Full)
	}
	if p.Draw != nil {
		q.Draw = func(key uint64) Loss { return p.through(lower, p.Draw(key)) }
	}
	return q, lifted, nil
}

// A lowering returns the value, in a problem's own geometry, of a point in the default shape, and the way back for its
// gradient.
type lowering func(x Point) (value []float64, pull func(gradient []float64) []float64)

func asItIs(x Point) ([]float64, func([]float64) []float64) {
	return x.Flat(), func(gradient []float64) []float64 { return gradient }
}

// through returns one of p's losses for points in the default shape.
func (p Problem) through(lower lowering, f Loss) Loss {
	return func(x, grad Point) float64 {
		value, pull := lower(x)
		if grad.IsZero() {
			return f(p.View(value), grad)
		}

		gradient := make([]float64, len(value))
		loss := f(p.View(value), p.View(gradient))
		grad.SetFlat(pull(gradient))
		return loss
	}
}

// A lift reads any multiple of the matrix [S + mm' m; m' 1] as the Gaussian with the mean μ + Lm and the covariance
// LSL'.
type lift struct {
	geometry.Gaussian
	means, roots batch.Matrices // μ and L
}

// lower is a lowering.
func (l lift) lower(x Point) (value []float64, pull func([]float64) []float64) {
	d, n := l.Dim, l.means.N
	m, s := batch.New(n, d, 1), batch.New(n, d, d)
	corner := func(k int) float64 { return x.Matrices.At(k)[(d+1)*(d+1)-1] }
	for k := range n {
		floats.ScaleTo(m.At(k), 1/corner(k), x.Matrices.At(k)[d*(d+1):][:d])
		for i, entry := range m.At(k) {
			row := floats.ScaleTo(s.At(k)[i*d:][:d], 1/corner(k), x.Matrices.At(k)[i*(d+1):][:d])
			floats.AddScaled(row, -entry, m.At(k))
		}
	}

	value = slices.Concat(l.means.Data, s.Data, x.Vector)
	batch.AddMul(geometry.Stacks(l, value)[0], l.roots, m)
	batch.Congruence(geometry.Stacks(l, value)[1], s, l.roots.T())

	return value, func(gradient []float64) []float64 {
		given := geometry.Stacks(l, gradient)
		byM, image := m.Clone(), m.Clone()
		batch.Mul(byM, l.roots.T(), given[0])
		batch.Congruence(s, given[1], l.roots)
		batch.Mul(image, s, m)

		lifted := batch.New(n, d+1, d+1)
		for k := range n {
			g := lifted.At(k)
			for i := range d {
				copy(g[i*(d+1):], s.At(k)[i*d:][:d])
				g[i*(d+1)+d] = byM.At(k)[i]/2 - image.At(k)[i]
				g[d*(d+1)+i] = g[i*(d+1)+d]
			}
			g[len(g)-1] = -floats.Dot(g, x.Matrices.At(k)) / corner(k) // so that the matrix's scale has no slope
			floats.Scale(1/corner(k), g)
		}
		return append(lifted.Data, gradient[len(gradient)-len(x.Vector):]...)
	}
}
