package spd

import (
	"context"
	"math"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
)

// An eigensolver gets each eigenvalue to within rounding of the largest. These are the ratios of least to
// largest below which its result is refined, and below which it is discarded.
const (
	refineBelow  = 1e-6
	discardBelow = 1e-12
)

// spectrum finds the eigensystem of G G' for each G of g: the logarithms of the eigenvalues, in no fixed
// order, and the eigenvectors as rows, unless vectors is the zero value. Small eigenvalues keep their
// relative accuracy, and G G' may be out of float64's range. It overwrites g and scratch. Once ctx ends, the
// results mean nothing.
//
// If unit is true, g is left holding the right singular vectors as rows.
func spectrum(ctx context.Context, logs []float64, vectors, g, scratch batch.Matrices, unit bool) {
	d := g.Rows
	batch.MulSym(scratch, g, g.T())
	_ = batch.SymEigContext(ctx, logs, vectors, scratch) // an overflow leaves NaN, which selects the Jacobi path below
	if unit {
		batch.Mul(scratch, vectors, g)
	}
	var refined []int
	for i := range g.N {
		values := logs[i*d : (i+1)*d]
		ratio := values[0] / values[d-1]
		if !(values[0] > 1e-280) {
			ratio = 0
		}
		if ratio > refineBelow || vectors.Data == nil && ratio > discardBelow && distanceIsExact(values) {
			if unit {
				for j, v := range values {
					floats.ScaleTo(g.At(i)[j*d:(j+1)*d], 1/math.Sqrt(v), scratch.At(i)[j*d:(j+1)*d])
				}
			}
			continue
		}
		var v []float64
		if vectors.Data != nil {
			v = vectors.At(i)
		}
		if refined = append(refined, i); d > fewRows && !steeplyGraded(g.Slice(i, i+1)) {
			peel(ctx, values, v, g.At(i), v != nil)
			continue
		}
		if v != nil {
			if ratio > discardBelow {
				batch.Mul(scratch.Slice(i, i+1), vectors.Slice(i, i+1), g.Slice(i, i+1))
				copy(g.At(i), scratch.At(i))
			} else {
				copy(v, batch.Identity(1, d).Data)
			}
		}
		jacobi(ctx, values, v, g.At(i))
	}
	batch.Log(logs, logs)
	for _, i := range refined {
		floats.Scale(2, logs[i*d:(i+1)*d])
	}
}

// distanceIsExact reports whether the errors of the small eigenvalues are lost among the rest, in the norm of their logarithms. That
// norm is then as exact as it is at refineBelow.
func distanceIsExact(values []float64) bool {
	var errors, squares float64
	for _, v := range values {
		log := math.Log(v)
		errors, squares = errors+math.Abs(log)*values[len(values)-1]/v, squares+log*log
	}
	return errors*refineBelow*math.Log(1/refineBelow) < squares
}

// jacobi rotates pairs of rows of g, and of v if it is not nil, until those of g are orthogonal. It leaves
// them with unit length and their lengths, the singular values, in sigma. Unlike gonum's SVD, this keeps
// the small singular values of a matrix whose rows or columns differ widely in scale.
func jacobi(ctx context.Context, sigma, v, g []float64) {
	d, width := len(sigma), len(g)/len(sigma)
	row := func(a []float64, i int) blas64.Vector {
		return blas64.Vector{N: width, Inc: 1, Data: a[i*width:][:width]}
	}
	normalize := func(i int) {
		norm := blas64.Nrm2(row(g, i))
		if norm == 0 { // a singular matrix; any direction will do, once it has been made orthogonal
			for k := range width {
				g[i*width+k] = math.Sin(float64((i + 2) * (k + 1) * (k + 3)))
			}
			sigma[i], norm = 0x1p-1000, blas64.Nrm2(row(g, i))
		}
		blas64.Scal(1/norm, row(g, i))
		sigma[i] *= norm
	}
	for i := range d {
		sigma[i] = 1
		normalize(i)
	}
	tolerance := 0x1p-51 * math.Sqrt(float64(width))
	for sweep, rotated := 0, true; rotated && sweep < 60 && ctx.Err() == nil; sweep++ {
		rotated = false
		for i := 0; i < d && (i%64 < 63 || ctx.Err() == nil); i++ {
			for j := range i {
				cos := batch.Dot(row(g, i).Data, row(g, j).Data)
				if !(math.Abs(cos) > tolerance) {
					continue
				}
				rotated = true
				long, short := i, j
				if sigma[i] < sigma[j] {
					long, short = j, i
				}
				// The tangent is u·r, kept as two factors since r may underflow.
				r := sigma[short] / sigma[long]
				h := (1 - r*r) / (2 * cos)
				u := 1 / (h + math.Copysign(math.Hypot(r, h), cos))
				c := 1 / math.Sqrt(1+u*r*u*r)
				p, q := row(g, long).Data, row(g, short).Data
				for k := range p {
					p[k], q[k] = c*(p[k]+u*r*r*q[k]), c*(q[k]-u*p[k])
				}
				normalize(long)
				normalize(short)
				if v != nil {
					blas64.Rot(row(v, long), row(v, short), c, c*u*r)
				}
			}
		}
	}
}
