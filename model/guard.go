package model

import (
	"math"

	"github.com/spdopt/spdopt/ops/batch"
	"gonum.org/v1/gonum/floats"
)

const (
	epsilon = 0x1p-52
	// checkEvery is the distance travelled between checks. Over it, an eigenvalue of the correlation
	// matrix falls by a factor of e at most.
	checkEvery = 0.5
)

// guard keeps the matrices of a run positive definite in floating point. Where the least loss lies on the
// edge of the cone, as it often does in metric learning, eigenvalues shrink without end until AA' rounds
// to a singular matrix. The guard lifts them by A ← A·P with P symmetric: that is a move like any other,
// so the frame, and what an optimizer remembers in it, stay valid. It judges the correlation matrix, so
// that units do not matter.
type guard struct {
	lifted        bool
	a, b, c       batch.Matrices
	scale, values []float64
}

// Guarded reports whether the run has had to hold a matrix back from becoming singular to rounding.
func (it *Iterate) Guarded() bool { return it.guard.lifted }

// condition checks p if it is due, and reports whether p is now positive definite. It folds any lift into
// move, the product that led to p.
func (g *guard) condition(p *position, move batch.Matrices) bool {
	if p.drift < checkEvery {
		return true
	}
	p.drift = 0
	if d := p.factor.Rows; g.scale == nil {
		g.a, g.b, g.c = batch.New(1, d, d), batch.New(1, d, d), batch.New(1, d, d)
		g.scale, g.values = make([]float64, d), make([]float64, d)
	}
	for k := range p.factor.N {
		m, factor := p.point.Matrices.Slice(k, k+1), p.factor.Slice(k, k+1)
		// Eigenvalues below rounding cannot be measured, so one lift may not be enough.
		for lifts := 0; ; lifts++ {
			floor, ok := g.clears(m)
			if ok {
				break
			}
			if lifts == 8 || math.IsNaN(floor) || !g.lift(factor, move.Slice(k, k+1), 8*floor) {
				return false
			}
			batch.MulSym(m, factor, factor.T())
		}
	}
	return true
}

// clears reports whether every eigenvalue of m's correlation matrix is above a floor a little over their
// rounding error. The floor is NaN if m's diagonal has underflowed.
func (g *guard) clears(m batch.Matrices) (floor float64, ok bool) {
	d := m.Rows
	for i := range d {
		if m.Data[i*d+i] < 0x1p-1022 {
			return math.NaN(), false
		}
		g.scale[i] = 1 / math.Sqrt(m.Data[i*d+i])
	}
	var largest float64 // bounds the largest eigenvalue
	for i := range d {
		row := floats.MulTo(g.a.Data[i*d:(i+1)*d], m.Data[i*d:(i+1)*d], g.scale)
		floats.Scale(g.scale[i], row)
		largest = max(largest, floats.Norm(row, 1))
	}
	floor = 16 * float64(d) * epsilon * largest
	for i := range d {
		g.a.Data[i*d+i] -= floor
	}
	return floor, batch.Cholesky(g.b, g.a) == nil
}

// lift raises to target the lower eigenvalues of the correlation matrix that clears last saw.
func (g *guard) lift(factor, move batch.Matrices, target float64) bool {
	d := factor.Rows
	for i := range d {
		floats.ScaleTo(g.a.Data[i*d:(i+1)*d], g.scale[i], factor.Data[i*d:(i+1)*d])
	}
	batch.MulSym(g.b, g.a.T(), g.a)
	if batch.SymEig(g.values, g.c, g.b) != nil {
		return false
	}
	noise := epsilon * g.values[d-1]
	for i, v := range g.values {
		g.values[i] = math.Sqrt(max(1, target/max(v, noise)))
	}
	batch.Spectral(g.b, g.c, g.values)
	for _, x := range []batch.Matrices{factor, move} {
		batch.Mul(g.a, x, g.b)
		copy(x.Data, g.a.Data)
	}
	g.lifted = true
	return true
}
