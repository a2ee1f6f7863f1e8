package estimate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/advice"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/gmm"
)

// ErrCollapsed matches the error of a mixture whose likelihood has no maximum, because from every start a
// component shrank onto a few rows or a flat part of the data. A penalty prevents that.
var ErrCollapsed = gmm.ErrCollapsed

// GaussianMixture fits a [Mixture] with full covariances by maximum likelihood. The fit depends neither on
// the columns' units and origins nor on the number of threads.
type GaussianMixture struct {
	Components int // required

	// Solver is "rlbfgs", the default, or "rcg": Riemannian L-BFGS or CG on the geodesically convex
	// reformulation of Hosseini and Sra. It may also be "em", or one of two that are slow and there to
	// compare with: "rcg-plain", without the reformulation, and "cg-cholesky", which is CG on Σ = LL'.
	Solver string

	// Penalty gives each component that many more rows, spread like the data less its outliers, and one more row of
	// weight. It keeps components from collapsing; 0.01 is usual. By default there is none.
	Penalty float64

	// Starts is the number of k-means++ starts; by default 8. If there are several, each gets a short run
	// of EM on a sample. The solver goes on from the best two that do not collapse, or from all of them
	// if there are at most 8,192 rows.
	Starts int

	Tolerance float64 // the least gain of a step in mean log-likelihood; by default 1e-6
	MaxSteps  int     // by default 2,000
	Seed      uint64

	Columns []string // the names of the columns, if they have any; they are saved with the model
	OnStep  func()   // if set, it is called after every step of every start
}

// A Mixture is a fitted mixture of Gaussians, numbered from 0 in order of falling weight. It is safe for
// concurrent use.
//
// No density exists on columns that are constant or linear combinations of others, so a fit leaves those
// out: the means and covariances have only the columns that [Mixture.Kept] lists.
type Mixture struct {
	LogLikelihood float64 // the mean log-density of the rows that it was fitted to, without the penalty
	Steps         int     // of the solver
	Converged     bool    // the solver stopped by its tolerance

	settings mixtureSettings
	model    gmm.Model
	notes    []fault.Note
}

// Fit fits a mixture to the rows of x.
func (o GaussianMixture) Fit(ctx context.Context, x *mat.Dense) (*Mixture, error) {
	if err := o.admit(ctx, x); err != nil {
		return nil, err
	}
	n, d := x.Dims()
	options := o.options()
	r, err := gmm.Fit(ctx, x, options)
	if err != nil {
		return nil, err
	}

	settings := mixtureSettings{Width: d, Kept: r.Kept, Columns: slices.Clone(o.Columns)}
	if len(r.Constant) > 0 {
		settings.Constant = map[int]float64{}
		for _, j := range r.Constant {
			settings.Constant[j] = x.At(0, j)
		}
	}
	if len(r.Dependent) > 0 {
		settings.Dependent = gmm.Combinations(x, r.Kept, r.Dependent)
	}

	means, roots := r.Gaussians()
	return &Mixture{
		LogLikelihood: r.LogLikelihood,
		Steps:         r.Steps,
		Converged:     r.Converged,
		settings:      settings,
		model:         gmm.NewModel(r.Weights, means, roots), // as Load will make it
		notes:         o.notes(r, n, options.Steps),
	}, nil
}

// Advice returns the notes of the fit, such as columns left out. A saved file keeps their text.
func (m *Mixture) Advice() []spd.Note { return slices.Clone(m.notes) }

// notes tells of a fit to n rows, which had that limit on its steps.
func (o GaussianMixture) notes(r gmm.Result, n, limit int) (notes []fault.Note) {
	if len(r.Constant) > 0 {
		const text = "left out what is constant: %s"
		notes = append(notes, fault.Notef(fault.Warning, text, listColumns(r.Constant, o.Columns)))
	}
	if len(r.Dependent) > 0 {
		const text = "left out what is a linear combination of earlier columns: %s"
		notes = append(notes, fault.Notef(fault.Warning, text, listColumns(r.Dependent, o.Columns)))
	}

	if r.Collapsed > 0 {
		notes = append(notes, collapsef("a component collapsed in %d of the starts, which were given up", r.Collapsed))
	}
	lightest, d := len(r.Weights)-1, len(r.Kept)
	if rows := r.Weights[lightest] * float64(n); lightest > 0 && rows < 2*float64(d) {
		const text = "component %d rests on %.3g rows, which is few for a covariance of size %d"
		note := fault.Notef(fault.Warning, text, lightest, rows, d)
		notes = append(notes, note.Try("consider fewer components", "", ""))
	}

	if !r.Converged && r.Steps < limit {
		note := fault.Notef(fault.Unsettled, "the solver stalled before it converged")
		return append(notes, note.Try("try the solver em", "solver", "em"))
	}
	return append(notes, advice.Settling(r.Converged, r.Steps)...)
}

func collapsef(format string, args ...any) fault.Note {
	return fault.Notef(fault.Warning, format, args...).Try("a penalty such as 0.01 prevents that", "penalty", "0.01")
}

// options fills in the defaults.
func (o GaussianMixture) options() gmm.Options {
	return gmm.Options{
		Components: o.Components,
		Starts:     cmp.Or(o.Starts, 8),
		Steps:      cmp.Or(o.MaxSteps, 2000),
		Solver:     cmp.Or(o.Solver, "rlbfgs"),
		Penalty:    o.Penalty,
		Tolerance:  cmp.Or(o.Tolerance, 1e-6),
		Seed:       o.Seed,
		OnStep:     o.OnStep,
	}
}

// admit checks the settings, and that there is room for the fit.
func (o GaussianMixture) admit(ctx context.Context, x *mat.Dense) error {
	if err := o.check(x); err != nil {
		return err
	}
	n, d := x.Dims()
	return memory.Admit(ctx, gmm.Memory(n, d, o.Components, o.options().Starts), x.RawMatrix().Data)
}

func (o GaussianMixture) check(x *mat.Dense) error {
	if x == nil || x.IsEmpty() {
		return fault.Inputf("there are no rows to fit a mixture to")
	}
	switch n, d := x.Dims(); {
	case o.Components < 1 || o.Components > n:
		return fault.Inputf("cannot fit %d components to %d rows; ask for 1 to %[2]d", o.Components, n)
	case d >= memory.MaxDim: // a component is a matrix of size d + 1
		return fault.Inputf("there are %d columns; the limit for a mixture is %d", d, memory.MaxDim-1)
	case o.Columns != nil && len(o.Columns) != d:
		return fault.Inputf("there are %d names for %d columns; give one for each, or none", len(o.Columns), d)
	case !(o.Penalty == 0 || o.Penalty >= 1e-9 && o.Penalty <= 1e9):
		return fault.Inputf("the penalty is %g; it must be from 1e-9 to 1e9, or 0 for none", o.Penalty)
	case !(o.Tolerance >= 0 && o.Tolerance <= 1):
		return fault.Inputf("the tolerance is %g; it must lie between 0 and 1", o.Tolerance)
	case o.Starts < 0 || o.Starts > 10000:
		return fault.Inputf("the number of starts is %d; it must be from 1 to 10000", o.Starts)
	case o.MaxSteps < 0:
		return fault.Inputf("the step limit is %d; it must be positive", o.MaxSteps)
	}
	return nil
}

// listColumns names some columns, counted from 1.
func listColumns(columns []int, header []string) string {
	const most = 20
	var names []string
	for _, j := range columns[:min(len(columns), most)] {
		name := strconv.Itoa(j + 1)
		if header != nil {
			name += fmt.Sprintf(" (%.40q)", header[j])
		}
		names = append(names, name)
	}
	switch {
	case len(columns) == 1:
		return "column " + names[0]
	case len(columns) > most:
		names = append(names, fmt.Sprintf("and %d more", len(columns)-most))
	}
	return "columns " + strings.Join(names, ", ")
}

// BIC returns the Bayesian information criterion, given the number of rows that m was fitted to. Less is better.
func (m *Mixture) BIC(rows int) float64 {
	bic, _ := m.Criteria(m.LogLikelihood, rows)
	return bic
}

// Criteria returns the Bayesian information criterion and Akaike's, for rows of that mean log-density.
func (m *Mixture) Criteria(logLikelihood float64, rows int) (bic, aic float64) {
	// A component has a weight, a mean and a covariance, and the weights add up to 1.
	d := len(m.settings.Kept)
	parameters := float64(len(m.model.Weights)*(d+1)*(d+2)/2 - 1)
	deviance := -2 * float64(rows) * logLikelihood
	return parameters*math.Log(float64(rows)) + deviance, 2*parameters + deviance
}

// Select fits a mixture of each of the given numbers of components, and returns that of the least BIC, and the BIC of
// each. That of one that collapsed is NaN; it is an error only if all did.
func (o GaussianMixture) Select(ctx context.Context, x *mat.Dense, components []int) (*Mixture, []float64, error) {
	if len(components) == 0 {
		return nil, nil, fault.Inputf("there are no numbers of components to choose from")
	}
	for _, k := range components {
		o.Components = k
		if err := o.admit(ctx, x); err != nil {
			return nil, nil, err
		}
	}

	var best *Mixture
	var firstCollapse error
	var collapses []fault.Note
	rows, bic := x.RawMatrix().Rows, make([]float64, len(components))
	for i, k := range components {
		o.Components = k
		m, err := o.Fit(ctx, x)
		if errors.Is(err, ErrCollapsed) {
			bic[i] = math.NaN()
			firstCollapse = cmp.Or(firstCollapse, err)
			collapses = append(collapses, collapsef("with %d components, one collapsed from every start", k))
			continue
		}
		if err != nil {
			return nil, nil, err
		}

		bic[i] = m.BIC(rows)
		if best == nil || bic[i] < best.BIC(rows) {
			best = m
		}
	}

	if best == nil {
		return nil, nil, firstCollapse
	}
	best.notes = append(best.notes, collapses...)
	return best, bic, nil
}

// Weights returns the components' shares, which add up to 1.
func (m *Mixture) Weights() []float64 { return slices.Clone(m.model.Weights) }

// Means returns the components' means, one in each row.
func (m *Mixture) Means() *mat.Dense {
	means, _ := m.model.Gaussians()
	return means
}

// Covariances returns the components' covariances.
func (m *Mixture) Covariances() batch.Matrices {
	_, roots := m.model.Gaussians()
	covariances := roots.Clone()
	batch.MulSym(covariances, roots, roots.T())
	return covariances
}

// Kept lists the columns that the mixture describes, counted from 0.
func (m *Mixture) Kept() []int { return slices.Clone(m.settings.Kept) }

// Columns returns the names that Fit was given for all columns, or nil.
func (m *Mixture) Columns() []string { return slices.Clone(m.settings.Columns) }
