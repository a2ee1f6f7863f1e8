package spd

import (
	"context"
	"math"
	"slices"
	"sort"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
)

const (
	fewRows = 12   // up to which Jacobi's method is as fast
	layer   = 1e-4 // is the share of the largest eigenvalue down to which an eigensolver's vectors are kept
)

// steeplyGraded reports whether the rows of g differ so much in length that mixing them would lose the short ones, or are out of
// the range in which they can be squared.
func steeplyGraded(g batch.Matrices) bool {
	least, most := math.Inf(1), 0.0
	for row := range slices.Chunk(g.Data, g.Cols) {
		least, most = min(least, batch.Dot(row, row)), max(most, batch.Dot(row, row))
	}
	return !(least > discardBelow*most && most > 1e-100 && most < 1e100)
}

// peel does the work of jacobi by a few eigendecompositions. Each turns the rows so that the long ones are orthogonal, and those
// are set aside. The short ones have been rounded only at the size of g's entries, not of their squares, and go on by themselves.
// If solved is set, sigma and v arrive with the eigensystem of GG'.
func peel(ctx context.Context, sigma, v, g []float64, solved bool) {
	s := work.Borrow()
	defer s.Release()
	k, width := len(sigma), len(g)/len(sigma)
	rows := func(a []float64, from, to int) batch.Matrices {
		return batch.Of(a[from*width:to*width], 1, to-from, width)
	}
	turn := func(a []float64, by batch.Matrices) {
		turned := rows(s.Floats(k*width), 0, k)
		batch.Mul(turned, by, rows(a, 0, k))
		copy(a, turned.Data)
	}
	if solved {
		turn(g, rows(v, 0, k))
	} else {
		vectors := batch.Of(s.Floats(k*k), 1, k, k)
		batch.MulSym(vectors, rows(g, 0, k), rows(g, 0, k).T())
		if batch.SymEigContext(ctx, sigma, vectors, vectors) != nil {
			return
		}
		if turn(g, vectors); v != nil {
			turn(v, vectors)
		}
	}
	if !(sigma[k-1] > 1e-280) {
		jacobi(ctx, sigma, v, g)
		return
	}
	short := sort.SearchFloat64s(sigma, layer*sigma[k-1])
	for i := short; i < k; i++ {
		row := g[i*width:][:width]
		sigma[i] = math.Sqrt(batch.Dot(row, row))
		floats.Scale(1/sigma[i], row)
	}
	if short == 0 {
		return
	}
	// What is left of the long rows in the short ones is taken out by small rotations, and what their rounding leaves, by more.
	angles := batch.Of(s.Floats(short*(k-short)), 1, short, k-short)
	for range 2 {
		batch.Mul(angles, rows(g, 0, short), rows(g, short, k).T())
		floats.Scale(-1, angles.Data)
		if batch.AddMul(rows(g, 0, short), angles, rows(g, short, k)); v != nil {
			for row := range slices.Chunk(angles.Data, k-short) {
				floats.Div(row, sigma[short:])
			}
			batch.AddMul(rows(v, 0, short), angles, rows(v, short, k))
			floats.Scale(-1, angles.Data)
			batch.AddMul(rows(v, short, k), angles.T(), rows(v, 0, short))
		}
	}
	if v != nil {
		v = v[:short*width]
	}
	if short <= fewRows {
		jacobi(ctx, sigma[:short], v, g[:short*width])
	} else {
		peel(ctx, sigma[:short], v, g[:short*width], false)
	}
}
