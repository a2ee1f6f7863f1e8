package estimate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/glasso"
)

// GraphicalLasso estimates a sparse precision matrix, which is the inverse of a covariance. A zero in it says that two Gaussian
// variables are independent once the others are known. It minimises tr(SP) − logdet P + Alpha·Σ|P_ij| over i ≠ j, where S is the
// rows' covariance, with the divisor n.
type GraphicalLasso struct {
	// Alpha is the penalty, in the units of S. The larger it is, the more zeros.
	Alpha float64
	// ChooseAlpha takes the Alpha of the best likelihood on held-out rows, in five folds of adjacent ones.
	ChooseAlpha bool
	// Centered says that the rows' mean is known to be zero.
	Centered bool
	// Tolerance is the duality gap at which to stop; zero means 1e-6.
	Tolerance float64
	// MaxSteps is the most sweeps over the variables; zero means 1000.
	MaxSteps int
	// Columns, if given, names the variables in messages.
	Columns []string
}

// A SparsePrecision is the result of a [GraphicalLasso].
type SparsePrecision struct {
	Precision, Covariance *mat.SymDense
	Location              []float64 // the rows' mean, or zeros
	Alpha                 float64
	Edges                 int // the pairs of variables whose entry is not zero
	// Loss is at most Gap above the least possible. Losses and Gaps have them after each sweep.
	Loss, Gap    float64
	Losses, Gaps []float64
	Converged    bool
	Notes        []fault.Note
}

const sparseFolds = 5

// Memory estimates the bytes that Fit needs for n rows of d columns.
func (o GraphicalLasso) Memory(n, d int) float64 {
	if o.ChooseAlpha {
		return 4*tableBytes(n, d) + stackBytes(12*sparseFolds, d)
	}
	return 2*tableBytes(n, d) + stackBytes(12, d)
}

// Fit estimates the precision of some rows, which may be fewer than their columns.
func (o GraphicalLasso) Fit(ctx context.Context, rows *mat.Dense) (*SparsePrecision, error) {
	x, err := dense.Of(rows)
	if err = cmp.Or(err, memory.Check(ctx, o.Memory(x.Rows, x.Cols), 0)); err != nil {
		return nil, err
	}
	location := o.location(x)
	s := scatterAbout(x, location)
	if err := o.check(s); err != nil {
		return nil, err
	}
	if o.ChooseAlpha {
		if o.Alpha, err = o.choose(ctx, x); err != nil {
			return nil, err
		}
	}
	r, err := o.solve(ctx, s, location)
	if err == nil && x.Rows == x.Cols && x.Rows > 2 && mat.EqualApprox(rows, rows.T(), 1e-9) {
		r.Notes = append(r.Notes, fault.Notef(fault.Warning, "the table is symmetric, but is taken for rows of data").Try("if it is a covariance, say so", "covariance", ""))
	}
	return r, err
}

// FitCovariance is Fit given S, which may be singular.
func (o GraphicalLasso) FitCovariance(ctx context.Context, covariance mat.Matrix) (*SparsePrecision, error) {
	if o.ChooseAlpha {
		return nil, fault.Inputf("choosing alpha needs the rows, and not only their covariance; %w", fault.Remedy{Text: "give alpha", Setting: "alpha", Value: "0.01"})
	}
	s, err := spd.Stack(covariance)
	if err == nil {
		err = cmp.Or(memory.Check(ctx, o.Memory(0, s.Rows), 0), spd.Symmetrize(s), o.check(s))
	}
	if err != nil {
		return nil, err
	}
	return o.solve(ctx, s, make([]float64, s.Rows))
}

func (o GraphicalLasso) location(x batch.Matrices) []float64 {
	mean := dense.Mean(x)
	if o.Centered {
		return make([]float64, x.Cols)
	}
	floats.Add(mean, dense.Mean(dense.Centred(x, mean))) // so that a constant column has no variance at all
	return mean
}

func scatterAbout(x batch.Matrices, location []float64) batch.Matrices {
	centred := dense.Centred(x, location)
	s := dense.Product(centred.T(), centred, batch.MulSym)
	floats.Scale(1/float64(x.Rows), s.Data)
	return s
}

func (o GraphicalLasso) check(s batch.Matrices) error {
	if !(o.Alpha >= 0 && o.Alpha <= math.MaxFloat64 && o.Tolerance >= 0) || o.MaxSteps < 0 {
		return fault.Inputf("alpha (%g), the tolerance (%g) and the steps (%d) must be finite and not negative", o.Alpha, o.Tolerance, o.MaxSteps)
	}
	for j := range s.Rows {
		name := fmt.Sprint(j + 1)
		if len(o.Columns) == s.Rows {
			name = o.Columns[j]
		}
		if v := s.Data[j*(s.Rows+1)]; v == 0 {
			return fault.Inputf("column %.40q does not vary, so its precision is infinite; %w", name, fault.Remedy{Text: "leave it out", Setting: "drop", Value: name})
		} else if !(v > 1e-300 && v < 1e300) {
			return fault.Inputf("column %.40q has the variance %g; it must be positive, and well within the range of float64", name, v)
		}
	}
	return nil
}

func (o GraphicalLasso) solve(ctx context.Context, s batch.Matrices, location []float64) (*SparsePrecision, error) {
	solver, err := glasso.New(s)
	if err != nil {
		return nil, err
	}
	tolerance, most := cmp.Or(o.Tolerance, 1e-6), cmp.Or(o.MaxSteps, 1000)
	sweeps, ok, err := solver.Solve(ctx, o.Alpha, tolerance, most)
	if err != nil {
		return nil, err
	} else if !ok {
		return nil, fault.Inputf("the covariance is singular or has a negative eigenvalue, and an alpha of %g is too small to make up for that; raise it", o.Alpha)
	}
	precision, covariance := solver.Answer()
	r := &SparsePrecision{Precision: precision.Sym(0), Covariance: covariance.Sym(0), Location: location, Alpha: o.Alpha}
	for _, sweep := range sweeps {
		r.Loss, r.Gap, r.Losses, r.Gaps = sweep.Loss, sweep.Gap, append(r.Losses, sweep.Loss), append(r.Gaps, sweep.Gap)
	}
	r.Edges = (floats.Count(func(v float64) bool { return v != 0 }, precision.Data) - s.Rows) / 2
	if r.Converged = r.Gap <= tolerance; len(sweeps) == most {
		r.Notes = spd.Settling(r.Converged, most)
	} else if !r.Converged {
		r.Notes = []fault.Note{fault.Notef(fault.Unsettled, "rounding keeps the duality gap at %.1e, above the tolerance", r.Gap)}
	}
	return r, nil
}

// A sparseFold is the solver for some rows, and the covariance of the others about their mean.
type sparseFold struct {
	*glasso.Solver
	held batch.Matrices
}

func (o GraphicalLasso) folds(x batch.Matrices) (folds []sparseFold, err error) {
	n, d := x.Rows, x.Cols
	if n < sparseFolds {
		return nil, fault.Inputf("choosing alpha takes %d rows or more; %w", sparseFolds, fault.Remedy{Text: "give alpha", Setting: "alpha", Value: "0.01"})
	}
	for k := range sparseFolds {
		from, to := k*n/sparseFolds, (k+1)*n/sparseFolds
		seen := batch.Of(slices.Concat(x.Data[:from*d], x.Data[to*d:]), 1, n-to+from, d)
		location := o.location(seen)
		s, held := scatterAbout(seen, location), scatterAbout(dense.Range(x, from, to), location)
		for j := 0; j < d*d; j += d + 1 {
			s.Data[j] = cmp.Or(s.Data[j], held.Data[j]) // a column that varies only in the held rows counts the same at every alpha
		}
		solver, err := glasso.New(s)
		if err != nil {
			return nil, err
		}
		folds = append(folds, sparseFold{solver, held})
	}
	return folds, nil
}

// choose lowers alpha from where P is diagonal, until the held-out loss has clearly turned or alpha no longer matters. A parabola
// through the best and its neighbours then places the least.
func (o GraphicalLasso) choose(ctx context.Context, x batch.Matrices) (float64, error) {
	const ratio, patience = 0.6, 4
	folds, err := o.folds(x)
	if err != nil {
		return 0, err
	}
	first, least := 0.0, math.Inf(1)
	for _, f := range folds {
		first, least = max(first, f.Alpha()), min(least, f.Slightest())
	}
	var losses []float64
	for alpha := first; alpha > 1e-4*least || len(losses) == 0; alpha *= ratio {
		each := make([]float64, len(folds))
		err := work.Each(ctx, len(folds), func(k int) error {
			_, ok, err := folds[k].Solve(ctx, alpha, 1e-3, 100)
			if each[k] = math.Inf(1); ok {
				precision, _ := folds[k].Answer()
				each[k] = floats.Dot(precision.Data, folds[k].held.Data) - glasso.LogDet(precision)
			}
			return err
		})
		if losses = append(losses, floats.Sum(each)); err != nil {
			return 0, err
		}
		// While alpha is above the product of two deviations, their entry has yet to show what it can do.
		if len(losses) > floats.MinIdx(losses)+patience && alpha < least || math.IsInf(floats.Sum(each), 1) {
			break
		}
	}
	best := floats.MinIdx(losses)
	place := float64(best)
	if best > 0 && best+1 < len(losses) && losses[best+1] < math.Inf(1) {
		place += (losses[best-1] - losses[best+1]) / (losses[best-1] - 2*losses[best] + losses[best+1]) / 2
	}
	return first * math.Pow(ratio, place), nil
}
