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

// steeplyGraded reports whether the rows of g differ so much in length that mixing them would lose the short ones, or
// are out of the range in which they can be squared.
func steeplyGraded(g batch.Matrices) bool {
	least, most := math.Inf(1), 0.0
	for row := range slices.Chunk(g.Data, g.Cols) {
		square := batch.Dot(row, row)
		least, most = min(least, square), max(most, square)
	}
	return !(least > discardBelow*most && most > 1e-100 && most < 1e100)
}

// peel does the work of jacobi by a few eigendecompositions. Each turns the rows so that the long ones are orthogonal,
// and those are set aside. The short ones have been rounded only at the size of g's entries, not of their squares, and
// go on by themselves. If solved is set, sigma and v arrive with the eigensystem of GG'.
func peel(ctx context.Context, sigma, v, g []float64, solved bool) {
	k := len(sigma)
	p := peeling{sigma: sigma, v: v, g: g, width: len(g) / k, scratch: work.Borrow()}
	defer p.scratch.Release()

	if solved {
		p.turn(g, p.rows(v, 0, k))
	} else if p.solve(ctx) != nil {
		return
	}
	if !(sigma[k-1] > underflow) {
		jacobi(ctx, sigma, v, g)
		return
	}

	short := sort.SearchFloat64s(sigma, layer*sigma[k-1])
	for i := short; i < k; i++ {
		row := p.rows(g, i, i+1).Data
		sigma[i] = math.Sqrt(batch.Dot(row, row))
		floats.Scale(1/sigma[i], row)
	}
	if short == 0 {
		return
	}

	p.separate(short)
	p.separate(short) // for what the rounding of the first has left
	if v != nil {
		v = v[:short*p.width]
	}
	if short <= fewRows {
		jacobi(ctx, sigma[:short], v, g[:short*p.width])
	} else {
		peel(ctx, sigma[:short], v, g[:short*p.width], false)
	}
}

// A peeling is the state of one level of peel.
type peeling struct {
	sigma, v, g []float64
	width       int
	scratch     *work.Scratch
}

func (p *peeling) rows(a []float64, from, to int) batch.Matrices {
	return batch.Of(a[from*p.width:to*p.width], 1, to-from, p.width)
}

// turn replaces A by QA.
func (p *peeling) turn(a []float64, q batch.Matrices) {
	k := len(p.sigma)
	turned := p.rows(p.scratch.Floats(k*p.width), 0, k)
	batch.Mul(turned, q, p.rows(a, 0, k))
	copy(a, turned.Data)
}

// solve sets sigma to the eigenvalues of GG', and turns g and v by its eigenvectors.
func (p *peeling) solve(ctx context.Context) error {
	k := len(p.sigma)
	vectors := batch.Of(p.scratch.Floats(k*k), 1, k, k)
	batch.MulSym(vectors, p.rows(p.g, 0, k), p.rows(p.g, 0, k).T())
	if err := batch.SymEigContext(ctx, p.sigma, vectors, vectors); err != nil {
		return err
	}

	p.turn(p.g, vectors)
	if p.v != nil {
		p.turn(p.v, vectors)
	}
	return nil
}

// separate takes what is left of the long rows, which have length 1, out of the first few. The rotations that do so are
// small enough to be taken to first order.
func (p *peeling) separate(short int) {
	k := len(p.sigma)
	shortRows, longRows := p.rows(p.g, 0, short), p.rows(p.g, short, k)
	angles := batch.Of(p.scratch.Floats(short*(k-short)), 1, short, k-short)
	batch.Mul(angles, shortRows, longRows.T())
	floats.Scale(-1, angles.Data)
	batch.AddMul(shortRows, angles, longRows)
	if p.v == nil {
		return
	}

	for row := range slices.Chunk(angles.Data, k-short) {
		floats.Div(row, p.sigma[short:])
	}
	shortVectors, longVectors := p.rows(p.v, 0, short), p.rows(p.v, short, k)
	batch.AddMul(shortVectors, angles, longVectors)
	floats.Scale(-1, angles.Data)
	batch.AddMul(longVectors, angles.T(), shortVectors)
}
