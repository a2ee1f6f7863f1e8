// Package glasso solves the graphical lasso: the precision P that minimises
//
//	tr(SP) − logdet P + Σ A_ij·|P_ij|.
//
// It maximises the dual, logdet W for a covariance W with |W_ij − S_ij| ≤ A_ij, a row at a time (Banerjee, El Ghaoui
// and d'Aspremont, 2008). Each row is a lasso, which is solved exactly, so W stays positive definite however
// ill-conditioned S is. An optimum exists just when some such W is positive definite, which S itself need not be.
package glasso

import (
	"context"
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// The reasons for which there is no answer.
var (
	ErrNoOptimum = errors.New("no positive definite matrix lies within the penalties of the covariance")
	ErrUndecided = errors.New("the sweeps ended before they showed whether there is an optimum")
)

// patience is the number of sweeps without progress after which rounding is to blame. Without it, a tolerance
// below rounding would use up every sweep.
const patience = 20

// A Solver works on correlations, and so with the penalty A_ij/(σ_i·σ_j). It begins each Solve from the last one's end.
type Solver struct {
	s, a, w, p batch.Matrices
	regression batch.Matrices // in row j, the coefficients that predict variable j from the others
	deviations []float64
	lasso      lasso
}

// New takes a symmetric matrix whose diagonal is positive.
func New(covariance batch.Matrices) (*Solver, error) {
	s, d := covariance.Clone(), covariance.Rows
	deviations, err := spd.Standardize(s)
	if err != nil {
		return nil, err
	}

	w := batch.Identity(1, d)
	return &Solver{
		s: s, a: batch.New(1, d, d), w: w, p: batch.Identity(1, d),
		regression: batch.New(1, d, d), deviations: deviations, lasso: newLasso(w),
	}, nil
}

// A Sweep is the state after every row has had a turn. The Loss is at most Gap above the least.
type Sweep struct{ Loss, Gap float64 }

// Solve sweeps until the duality gap is within the tolerance or stops falling. The penalties are symmetric, and may be
// infinite. Their diagonal is not read: a penalty there is the same as a larger variance.
func (g *Solver) Solve(ctx context.Context, penalties batch.Matrices, tolerance float64, most int) ([]Sweep, error) {
	g.setPenalties(penalties)
	if err := g.makeDefinite(ctx, most); err != nil {
		return nil, err
	}
	return g.ascend(ctx, tolerance, most)
}

// setPenalties draws W straight towards S, until it is within the new bounds. If S is semidefinite and no penalty is
// zero, W stays positive definite.
func (g *Solver) setPenalties(penalties batch.Matrices) {
	d, share := g.s.Rows, 1.0
	for k, penalty := range penalties.Data {
		i, j := k/d, k%d
		if i == j {
			continue
		}
		g.a.Data[k] = penalty / (g.deviations[i] * g.deviations[j])
		if away := math.Abs(g.w.Data[k] - g.s.Data[k]); away > g.a.Data[k] {
			share = min(share, g.a.Data[k]/away)
		}
	}

	for k, s := range g.s.Data {
		g.w.Data[k] = s + share*(g.w.Data[k]-s)
	}
}

// ascend raises logdet W from a W that is positive definite and within its bounds.
func (g *Solver) ascend(ctx context.Context, tolerance float64, most int) ([]Sweep, error) {
	var sweeps []Sweep
	var history anderson
	units := 0.0 // what the loss gains from the variables' deviations
	for _, deviation := range g.deviations {
		units += 2 * math.Log(deviation)
	}

	leastGap, greatestDual := math.Inf(1), math.Inf(-1)
	for idle := 0; len(sweeps) < most && idle < patience; idle++ {
		g.leap(history.extrapolate())
		before := g.w.Clone()
		if err := g.sweep(ctx); err != nil {
			return nil, err
		}
		history.add(before.Data, g.w.Data)

		loss, dual := g.linearLoss()-LogDet(g.p), LogDet(g.w)+float64(g.w.Rows)
		gap := max(0, loss-dual)
		sweeps = append(sweeps, Sweep{loss + units, gap})
		if gap <= tolerance {
			break
		}
		if gap < leastGap || dual > greatestDual {
			idle = 0
		}
		leastGap, greatestDual = min(leastGap, gap), max(greatestDual, dual)
	}
	return sweeps, nil
}

// leap moves W to a guess, cut to the bounds, unless there is none or it is no better.
func (g *Solver) leap(guess []float64) {
	if guess == nil {
		return
	}
	for k, s := range g.s.Data {
		guess[k] = min(max(guess[k], s-g.a.Data[k]), s+g.a.Data[k])
	}
	if LogDet(batch.Of(guess, 1, g.w.Rows, g.w.Rows)) > LogDet(g.w) {
		copy(g.w.Data, guess)
	}
}

// sweep gives each row of W a turn, and finds the P that goes with it.
func (g *Solver) sweep(ctx context.Context) error {
	for j := range g.s.Rows {
		if err := ctx.Err(); err != nil {
			return err
		}
		if !g.update(j) {
			return ErrNoOptimum
		}
	}
	g.symmetrizePrecision()
	return nil
}

// update sets row j of W to Wb, and that of P to −b/(S_jj − b'Wb), where b is the lasso's regression of variable j on
// the others. It fails if rounding has made W singular.
func (g *Solver) update(j int) bool {
	d, b := g.s.Rows, dense.Row(g.regression, j)
	variance := g.s.Data[j*d+j]
	fitted, ok := g.lasso.solve(b, dense.Row(g.s, j), dense.Row(g.a, j), j)
	if !ok {
		return false
	}
	unexplained := variance - floats.Dot(fitted, b)

	for i, v := range fitted {
		g.w.Data[j*d+i], g.w.Data[i*d+j] = v, v
		g.p.Data[j*d+i] = -b[i] / unexplained
	}
	g.w.Data[j*d+j], g.p.Data[j*d+j] = variance, 1/unexplained
	return unexplained > 0
}

// symmetrizePrecision averages P with its transpose, but leaves a zero wherever either row has one.
func (g *Solver) symmetrizePrecision() {
	d, p := g.p.Rows, g.p.Data
	for i := range d {
		for j := range i {
			v := 0.0
			if p[i*d+j]*p[j*d+i] > 0 {
				v = (p[i*d+j] + p[j*d+i]) / 2
			}
			p[i*d+j], p[j*d+i] = v, v
		}
	}
}

// linearLoss is tr(SP) + Σ A_ij·|P_ij|, in which an infinite penalty costs a zero nothing.
func (g *Solver) linearLoss() (sum float64) {
	for k, p := range g.p.Data {
		if p != 0 {
			sum += g.s.Data[k]*p + g.a.Data[k]*math.Abs(p)
		}
	}
	return sum
}

// LogDet is −Inf for a matrix that is not positive definite.
func LogDet(m batch.Matrices) (sum float64) {
	root := m.Clone()
	if batch.Cholesky(root, root) != nil {
		return math.Inf(-1)
	}
	for i := range m.Rows {
		sum += 2 * math.Log(root.Data[i*(m.Rows+1)])
	}
	return sum
}

// Answer returns the precision and the covariance, in the variables' own units. The two are each other's inverse. If
// the sweeps ended before the sparse precision was positive definite, it is W's inverse, without exact zeros.
func (g *Solver) Answer() (precision, covariance batch.Matrices) {
	precision, covariance = g.p.Clone(), g.w.Clone()
	if !invert(covariance, precision) {
		invert(precision, g.w)
	}

	d := g.s.Rows
	for k := range precision.Data {
		units := g.deviations[k/d] * g.deviations[k%d]
		precision.Data[k] /= units
		covariance.Data[k] *= units
	}
	return precision, covariance
}

func invert(dst, m batch.Matrices) bool {
	root, err := dense.InverseRoot(m)
	if err == nil {
		batch.MulSym(dst, root.T(), root)
	}
	return err == nil
}
