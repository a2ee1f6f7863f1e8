package spd

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
)

// An eigensolver gets each eigenvalue to within rounding of the largest. These are the ratios of least to
// largest below which its result is refined, and below which it is discarded.
const (
	refineBelow  = 1e-6
	discardBelow = 1e-12
)

// underflow is the eigenvalue below which squaring G has cost digits.
const underflow = 1e-280

// spectrum finds the eigensystem of G G' for each G of g: the logarithms of the eigenvalues, in no fixed
// order, and the eigenvectors as rows, unless vectors is the zero value. Small eigenvalues keep their
// relative accuracy, and G G' may be out of float64's range. It overwrites g and scratch. Once ctx ends, the
// results mean nothing.
//
// If unit is true, g is left holding the right singular vectors as rows.
func spectrum(ctx context.Context, logs []float64, vectors, g, scratch batch.Matrices, unit bool) {
	d, wantsVectors := g.Rows, vectors.Data != nil
	batch.MulSym(scratch, g, g.T())
	_ = batch.SymEigContext(ctx, logs, vectors, scratch) // an overflow leaves NaN, which is refined below
	if unit {
		batch.Mul(scratch, vectors, g)
	}

	var refined []int // the matrices whose values are then singular values
	for i := range g.N {
		values := logs[i*d : (i+1)*d]
		ratio := values[0] / values[d-1]
		if !(values[0] > underflow) {
			ratio = 0
		}

		exact := ratio > refineBelow || !wantsVectors && ratio > discardBelow && distanceIsExact(values)
		switch {
		case !exact:
			var v []float64
			if wantsVectors {
				v = vectors.At(i)
			}
			refine(ctx, values, v, g.Slice(i, i+1), scratch.Slice(i, i+1), ratio)
			refined = append(refined, i)
		case unit:
			for j, v := range values {
				floats.ScaleTo(g.At(i)[j*d:(j+1)*d], 1/math.Sqrt(v), scratch.At(i)[j*d:(j+1)*d])
			}
		}
	}

	batch.Log(logs, logs)
	for _, i := range refined {
		floats.Scale(2, logs[i*d:(i+1)*d])
	}
}

// refine replaces a rough eigensystem of GG', whose least eigenvalue has that ratio to its largest, by the singular
// values and left vectors of G. The vectors may be nil.
func refine(ctx context.Context, sigma, v []float64, g, scratch batch.Matrices, ratio float64) {
	d := g.Rows
	if d > fewRows && !steeplyGraded(g) {
		peel(ctx, sigma, v, g.Data, v != nil)
		return
	}

	if v != nil && ratio > discardBelow { // the rough vectors save most of the sweeps
		batch.Mul(scratch, batch.Of(v, 1, d, d), g)
		copy(g.Data, scratch.Data)
	} else if v != nil {
		copy(v, batch.Identity(1, d).Data)
	}
	jacobi(ctx, sigma, v, g.Data)
}

// distanceIsExact reports whether the errors of the small eigenvalues are lost among the rest, in the norm of their
// logarithms. That norm is then as exact as it is at refineBelow.
func distanceIsExact(values []float64) bool {
	largest := values[len(values)-1]
	var errors, squares float64
	for _, v := range values {
		log := math.Log(v)
		errors += math.Abs(log) * largest / v
		squares += log * log
	}
	return errors*refineBelow*math.Log(1/refineBelow) < squares
}
