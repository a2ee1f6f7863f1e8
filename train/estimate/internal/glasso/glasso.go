// Package glasso solves the graphical lasso: the precision P that minimises tr(SP) − logdet P + Σ A_ij·|P_ij|.
//
// It maximises the dual, logdet W for a covariance W within A of S, a row at a time (Banerjee, El Ghaoui and d'Aspremont, 2008).
// Each row is a lasso, which is solved exactly, so W stays positive definite however ill-conditioned S is.
package glasso

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A Solver works on correlations, and so with a penalty α/(σ_i·σ_j) for each entry. It begins each Solve from the last one's end.
type Solver struct {
	s, w, p    batch.Matrices
	regression batch.Matrices // in row j, the coefficients that predict variable j from the others
	deviations []float64
	alpha      float64
	lasso      lasso
}

// New takes a covariance whose variances are positive.
func New(covariance batch.Matrices) (*Solver, error) {
	d := covariance.Rows
	g := &Solver{s: covariance.Clone(), w: batch.Identity(1, d), p: batch.Identity(1, d), regression: batch.New(1, d, d)}
	var err error
	if g.deviations, err = spd.Standardize(g.s); err != nil {
		return nil, err
	}
	for k, v := range covariance.Data {
		if k%(d+1) != 0 {
			g.alpha = max(g.alpha, math.Abs(v))
		}
	}
	g.lasso = newLasso(g.w)
	return g, nil
}

// Alpha is that of the present answer. At first it is the least at which P is diagonal.
func (g *Solver) Alpha() float64 { return g.alpha }

// Slightest is the least product of two variables' deviations, or thereabouts.
func (g *Solver) Slightest() float64 { return math.Pow(floats.Min(g.deviations), 2) }

// A Sweep is the state after every row has had a turn.
type Sweep struct{ Loss, Gap float64 }

// Solve sweeps until the duality gap is within the tolerance or stops falling. It reports false if no positive definite W was found.
func (g *Solver) Solve(ctx context.Context, alpha, tolerance float64, most int) (sweeps []Sweep, ok bool, err error) {
	d := g.s.Rows
	for k, s := range g.s.Data { // draws W towards S, until it is within the new bounds
		if alpha < g.alpha {
			g.w.Data[k] = s + alpha/g.alpha*(g.w.Data[k]-s)
		}
	}
	if g.alpha = alpha; spd.Validate(g.w) != nil {
		return nil, false, nil
	}
	const patience = 20 // sweeps
	penalties, best := make([]float64, d), 0
	for len(sweeps) < most && len(sweeps) < best+patience {
		for j := range d {
			for i := range d {
				penalties[i] = alpha / g.deviations[i] / g.deviations[j]
			}
			if err := ctx.Err(); err != nil || !g.update(j, penalties) {
				return nil, false, err
			}
		}
		sweeps = append(sweeps, g.judge())
		if gap := sweeps[len(sweeps)-1].Gap; gap <= tolerance {
			break
		} else if gap < sweeps[best].Gap || math.IsInf(gap, 1) {
			best = len(sweeps) - 1
		}
	}
	return sweeps, true, nil
}

func (g *Solver) update(j int, penalties []float64) bool {
	d := g.s.Rows
	b := g.regression.Data[j*d:][:d]
	fitted, ok := g.lasso.solve(b, g.s.Data[j*d:][:d], penalties, j)
	unexplained := 1 - floats.Dot(fitted, b)
	if !ok || !(unexplained > 0) {
		return false
	}
	for i, v := range fitted {
		g.w.Data[j*d+i], g.w.Data[i*d+j], g.p.Data[j*d+i] = v, v, -b[i]/unexplained
	}
	g.w.Data[j*(d+1)], g.p.Data[j*(d+1)] = 1, 1/unexplained
	return true
}

// judge makes P symmetric, with a zero wherever either row has one.
func (g *Solver) judge() Sweep {
	d, p, loss := g.s.Rows, g.p.Data, 0.0
	for i := range d {
		for j := range i {
			v := (p[i*d+j] + p[j*d+i]) / 2
			if p[i*d+j]*p[j*d+i] <= 0 {
				v = 0
			}
			p[i*d+j], p[j*d+i] = v, v
			loss += 2 * (g.s.Data[i*d+j]*v + g.alpha/g.deviations[i]/g.deviations[j]*math.Abs(v))
		}
		loss += p[i*(d+1)]
	}
	loss -= LogDet(g.p)
	sweep := Sweep{loss, max(0, loss-LogDet(g.w)-float64(d))}
	for _, deviation := range g.deviations {
		sweep.Loss += 2 * math.Log(deviation)
	}
	return sweep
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

// Answer returns the precision and the covariance, in the variables' own units. The two are each other's inverse. If the sweeps ended
// before the sparse precision was positive definite, it is W's inverse, without exact zeros.
func (g *Solver) Answer() (precision, covariance batch.Matrices) {
	d := g.s.Rows
	precision, covariance = g.p.Clone(), g.w.Clone()
	if !invert(covariance, precision) {
		invert(precision, g.w)
	}
	for k := range precision.Data {
		units := g.deviations[k/d] * g.deviations[k%d]
		precision.Data[k], covariance.Data[k] = precision.Data[k]/units, covariance.Data[k]*units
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
