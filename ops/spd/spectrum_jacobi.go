package spd

import (
	"context"
	"math"

	"gonum.org/v1/gonum/blas/blas64"

	"github.com/spdopt/spdopt/ops/batch"
)

// jacobi is the one-sided Jacobi SVD (Hestenes, 1958). It rotates pairs of rows of g, and of v if it is not nil, until
// those of g are orthogonal. It leaves them with unit length and their lengths, the singular values, in sigma.
//
// Unlike gonum's SVD, this keeps the small singular values of a matrix whose rows or columns differ widely in scale
// (Demmel and Veselić, 1992).
func jacobi(ctx context.Context, sigma, v, g []float64) {
	const mostSweeps = 60
	r := unitRows{sigma: sigma, v: v, g: g, width: len(g) / len(sigma)}
	for i := range sigma {
		sigma[i] = 1
		r.normalize(i)
	}

	for range mostSweeps {
		if !r.sweep(ctx) {
			return
		}
	}
}

// unitRows holds row i of a matrix as sigma[i] times row i of g, so that no length can overflow or underflow.
type unitRows struct {
	sigma, v, g []float64
	width       int
}

func (r *unitRows) row(a []float64, i int) blas64.Vector {
	return blas64.Vector{N: r.width, Inc: 1, Data: a[i*r.width:][:r.width]}
}

func (r *unitRows) normalize(i int) {
	row := r.row(r.g, i)
	length := blas64.Nrm2(row)
	if length == 0 { // a singular matrix; any direction will do, once it has been made orthogonal
		for k := range row.Data {
			row.Data[k] = math.Sin(float64((i + 2) * (k + 1) * (k + 3)))
		}
		r.sigma[i] = 0x1p-1000
		length = blas64.Nrm2(row)
	}
	blas64.Scal(1/length, row)
	r.sigma[i] *= length
}

// sweep visits every pair of rows, and reports whether another sweep is called for.
func (r *unitRows) sweep(ctx context.Context) (rotated bool) {
	tolerance := 0x1p-51 * math.Sqrt(float64(r.width)) // the rounding of a cosine
	for i := range r.sigma {
		if i%64 == 0 && ctx.Err() != nil {
			return false
		}
		for j := range i {
			cos := batch.Dot(r.row(r.g, i).Data, r.row(r.g, j).Data)
			if math.Abs(cos) > tolerance {
				r.rotate(i, j, cos)
				rotated = true
			}
		}
	}
	return rotated
}

// rotate makes two rows orthogonal, given the cosine between them.
func (r *unitRows) rotate(long, short int, cos float64) {
	if r.sigma[long] < r.sigma[short] {
		long, short = short, long
	}

	// The tangent of the angle is u·ratio, kept as two factors since the ratio may underflow.
	ratio := r.sigma[short] / r.sigma[long]
	h := (1 - ratio*ratio) / (2 * cos)
	u := 1 / (h + math.Copysign(math.Hypot(ratio, h), cos))
	c := 1 / math.Sqrt(1+u*ratio*u*ratio)

	p, q := r.row(r.g, long).Data, r.row(r.g, short).Data
	for k := range p {
		p[k], q[k] = c*(p[k]+u*ratio*ratio*q[k]), c*(q[k]-u*p[k])
	}
	r.normalize(long)
	r.normalize(short)
	if r.v != nil {
		blas64.Rot(r.row(r.v, long), r.row(r.v, short), c, c*u*ratio)
	}
}
