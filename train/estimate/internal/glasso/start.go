package glasso

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

const (
	// firstMargin is W's least eigenvalue after the first shift. Nearer to zero, the first sweeps would crawl.
	firstMargin = 0.1
	// centred is the duality gap at which the shift is lowered again. With more, W would be pressed against the edge
	// of the cone, and taken for singular.
	centred = 0.1
	// retreat is the share of W's least eigenvalue that a round takes off the shift. At 1, W would be singular.
	retreat = 0.9
	// startSweeps is the least that the search may take, so that a low limit on the sweeps refuses no problem.
	startSweeps = 5000
)

// makeDefinite finds a positive definite W within the bounds, by the method of centres (Huard, 1967).
//
// It solves the problem for S + tI, which has an obvious start if the shift t is large. The solution keeps W as far
// from singular as the bounds allow, so t can be lowered by most of W's least eigenvalue, and so on until it is zero.
//
// If instead it meets a P ≻ 0 with tr(SP) + Σ A_ij·|P_ij| ≤ 0, the loss falls without end along that P's multiples.
func (g *Solver) makeDefinite(ctx context.Context, most int) error {
	if spd.Validate(g.w) == nil {
		return nil
	}
	if num.AllZero(g.a.Data) { // W is S, and cannot move
		return ErrNoOptimum
	}

	shift := firstMargin - leastEigenvalue(g.w)
	defer g.setShift(0)
	for left := max(most, startSweeps); shift > 0; shift -= retreat * leastEigenvalue(g.w) {
		if left == 0 {
			return ErrUndecided
		}
		g.setShift(shift)
		if spd.Validate(g.w) != nil { // the best W is singular but for rounding
			return ErrNoOptimum
		}

		sweeps, err := g.ascend(ctx, centred, left)
		if err != nil {
			return err
		}
		left -= len(sweeps)

		if g.linearLoss() <= shift*g.p.Sym(0).Trace() && num.Finite(LogDet(g.p)) {
			return ErrNoOptimum
		}
	}

	g.setShift(0)
	if spd.Validate(g.w) != nil {
		return ErrNoOptimum
	}
	return nil
}

func (g *Solver) setShift(shift float64) {
	for k := 0; k < len(g.s.Data); k += g.s.Rows + 1 {
		g.s.Data[k], g.w.Data[k] = 1+shift, 1+shift
	}
}

// leastEigenvalue is NaN if the matrix is not finite.
func leastEigenvalue(m batch.Matrices) float64 {
	values := make([]float64, m.Rows)
	if batch.SymEig(values, batch.Matrices{}, m) != nil {
		return math.NaN()
	}
	return values[0]
}

// Largest is the least uniform penalty at which P is diagonal: the largest size of an entry off S's diagonal.
func Largest(s batch.Matrices) (largest float64) {
	for i := range s.Rows {
		largest = max(largest, floats.Norm(dense.Row(s, i)[:i], math.Inf(1)))
	}
	return largest
}

// Sufficient is a uniform penalty at which an optimum surely exists. It allows W = (1−θ)S + θ·diag(S), with a θ that
// makes that clearly positive definite.
func Sufficient(s batch.Matrices) float64 {
	const margin = 0.01 // the least eigenvalue of that W's correlations
	correlations := s.Clone()
	if _, err := spd.Standardize(correlations); err != nil {
		return Largest(s)
	}
	least := min(0, leastEigenvalue(correlations))
	return (margin - least) / (1 - least) * Largest(s)
}
