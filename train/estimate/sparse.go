package estimate

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/advice"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/glasso"
)

// GraphicalLasso estimates a sparse precision matrix, which is the inverse of a covariance. A zero in it says that two
// Gaussian variables are independent once the others are known. It minimises
//
//	tr(SP) − logdet P + Alpha·Σ|P_ij| over i ≠ j,
//
// where S is the rows' covariance, with the divisor n.
type GraphicalLasso struct {
	// Alpha is the penalty, in the units of S. The larger it is, the more zeros.
	Alpha float64
	// Penalties, in place of Alpha, is a symmetric matrix A for the penalty Σ A_ij·|P_ij| over all entries. An
	// infinite A_ij makes P_ij zero. The diagonal is usually zero, as it is under Alpha.
	Penalties mat.Matrix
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
	Alpha                 float64   // given or chosen; zero under Penalties
	Edges                 int       // the pairs of variables whose entry is not zero
	// Loss is at most Gap above the least possible. Losses and Gaps have them after each sweep.
	Loss, Gap    float64
	Losses, Gaps []float64
	Converged    bool
	Notes        []spd.Note
}

var giveAlpha = fault.Remedy{Text: "give alpha", Setting: "alpha", Value: "0.01"}

func (o GraphicalLasso) memory(n, d int) float64 {
	const matrices = 14 + 2*glasso.Depth // of one solver
	if o.ChooseAlpha {
		return 3*memory.Table(n, d) + memory.Matrices(matrices*glasso.Folds, d)
	}
	return memory.Table(n, d) + memory.Matrices(matrices, d)
}

// Fit estimates the precision of some rows, which may be fewer than their columns.
func (o GraphicalLasso) Fit(ctx context.Context, rows *mat.Dense) (*SparsePrecision, error) {
	x, err := dense.Of(rows)
	if err = cmp.Or(err, memory.Admit(ctx, o.memory(x.Rows, x.Cols), x.Data)); err != nil {
		return nil, err
	}
	location := o.location(x)
	s := dense.Scatter(x, location)
	if err := o.check(s); err != nil {
		return nil, err
	}

	if o.ChooseAlpha {
		if o.Alpha, err = o.choose(ctx, x); err != nil {
			return nil, err
		}
	}
	r, err := o.solve(ctx, s, location)
	if err != nil {
		return nil, err
	}

	if x.Rows == x.Cols && x.Rows > 2 && mat.EqualApprox(rows, rows.T(), 1e-9) {
		doubt := fault.Notef(fault.Warning, "the table is symmetric, but is taken for rows of data")
		r.Notes = append(r.Notes, doubt.Try("if it is a covariance, say so", "covariance", ""))
	}
	return r, nil
}

// FitCovariance is Fit given S. That may be singular, or have negative eigenvalues, as after each pair was estimated
// by itself. It is refused only if the loss has no minimum.
func (o GraphicalLasso) FitCovariance(ctx context.Context, covariance mat.Matrix) (*SparsePrecision, error) {
	if o.ChooseAlpha {
		return nil, fault.Inputf("choosing alpha needs the rows, and not only their covariance; %w", giveAlpha)
	}
	s, err := spd.Stack(covariance)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(memory.Admit(ctx, o.memory(0, s.Rows), nil), spd.Symmetrize(s), o.check(s)); err != nil {
		return nil, err
	}
	return o.solve(ctx, s, make([]float64, s.Rows))
}

func (o GraphicalLasso) location(x batch.Matrices) []float64 {
	if o.Centered {
		return make([]float64, x.Cols)
	}
	mean := dense.Mean(x)
	floats.Add(mean, dense.Mean(dense.Centred(x, mean))) // so that a constant column has no variance at all
	return mean
}

// penalties returns A, once it has been checked.
func (o GraphicalLasso) penalties(d int) batch.Matrices {
	if o.Penalties == nil {
		return glasso.Uniform(o.Alpha, d)
	}
	a := batch.New(1, d, d)
	for k := range a.Data {
		a.Data[k] = max(o.Penalties.At(k/d, k%d), o.Penalties.At(k%d, k/d))
	}
	return a
}

// solve overwrites s.
func (o GraphicalLasso) solve(ctx context.Context, s batch.Matrices, location []float64) (*SparsePrecision, error) {
	penalties := o.penalties(s.Rows)
	for k := 0; k < len(s.Data); k += s.Rows + 1 { // P's diagonal is positive, so its penalty is linear, as tr(SP) is
		s.Data[k] += penalties.Data[k]
	}
	solver, err := glasso.New(s)
	if err != nil {
		return nil, err
	}

	tolerance, most := cmp.Or(o.Tolerance, 1e-6), cmp.Or(o.MaxSteps, 1000)
	sweeps, err := solver.Solve(ctx, penalties, tolerance, most)
	if err != nil {
		return nil, o.explain(err, s)
	}

	precision, covariance := solver.Answer()
	last := sweeps[len(sweeps)-1]
	r := &SparsePrecision{
		Precision: precision.Sym(0), Covariance: covariance.Sym(0), Location: location, Alpha: o.Alpha,
		Edges: (floats.Count(func(v float64) bool { return v != 0 }, precision.Data) - s.Rows) / 2,
		Loss:  last.Loss, Gap: last.Gap, Converged: last.Gap <= tolerance,
	}
	for _, sweep := range sweeps {
		r.Losses, r.Gaps = append(r.Losses, sweep.Loss), append(r.Gaps, sweep.Gap)
	}

	if len(sweeps) == most {
		r.Notes = advice.Settling(r.Converged, most)
	} else if !r.Converged {
		const text = "rounding keeps the duality gap at %.1e, above the tolerance"
		r.Notes = []fault.Note{fault.Notef(fault.Unsettled, text, r.Gap)}
	}
	return r, nil
}

// explain words the solver's failure to find an optimum, with a remedy that is sure to give one.
func (o GraphicalLasso) explain(err error, s batch.Matrices) error {
	var verdict string
	switch {
	case errors.Is(err, glasso.ErrNoOptimum):
		verdict = "too small to make up for that, so the loss has no minimum"
	case errors.Is(err, glasso.ErrUndecided):
		verdict = "too small to make up for that, or so nearly so that no minimum was found"
	default:
		return err
	}

	const roundedUp = 1.05 // so that two digits do not fall short
	enough := strconv.FormatFloat(roundedUp*glasso.Sufficient(s), 'g', 2, 64)
	remedy := fault.Remedy{Text: "raise it to " + enough, Setting: "alpha", Value: enough}
	if o.Penalties != nil {
		remedy = fault.Remedy{Text: "raise its entries off the diagonal to " + enough + " or more"}
	}
	return fault.Inputf("the covariance is singular or has a negative eigenvalue, and alpha is %s; %w", verdict, remedy)
}

func (o GraphicalLasso) choose(ctx context.Context, x batch.Matrices) (float64, error) {
	if x.Rows < glasso.Folds {
		return 0, fault.Inputf("choosing alpha takes %d rows or more; %w", glasso.Folds, giveAlpha)
	}
	return glasso.Choose(ctx, x, o.location)
}
