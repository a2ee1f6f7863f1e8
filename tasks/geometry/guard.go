package geometry

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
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
	a, b, c       batch.Matrices
	scale, values []float64
}

// condition checks the matrices of f if that is due, and reports whether they are now positive definite.
// It folds any lift into the move that led to them.
func (f frame) condition(matrices batch.Matrices) bool {
	if *f.drift < checkEvery {
		return true
	}
	*f.drift = 0

	s, d := work.Borrow(), matrices.Rows
	defer s.Release()
	matrix := func() batch.Matrices { return batch.Of(s.Floats(d*d), 1, d, d) }
	g := guard{matrix(), matrix(), matrix(), s.Floats(d), s.Floats(d)}

	for k := range matrices.N {
		m, factor := matrices.Slice(k, k+1), f.factor.Slice(k, k+1)
		// Eigenvalues below rounding cannot be measured, so one lift may not be enough.
		for lifts := 0; ; lifts++ {
			floor, ok := g.clears(m)
			if ok {
				break
			}
			if lifts == 8 || math.IsNaN(floor) || !g.lift(factor, f.move.Slice(k, k+1), 8*floor) {
				return false
			}
			batch.MulSym(m, factor, factor.T())
			*f.guarded = 1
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
	return true
}
