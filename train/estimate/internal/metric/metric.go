// Package metric has the mathematics of the metric learners. Package estimate checks their input.
package metric

import (
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// Options are those of estimate.MetricLearner, with the defaults filled in.
type Options struct {
	Method                 string
	Neighbors, Steps, Rank int
	Unscaled               bool
	Seed                   uint64
	T, Shrinkage           []float64
	Optimizer              model.Optimizer
}

// Choices are what a fit chose, and the steps that its solver took.
type Choices struct {
	T, Shrinkage float64
	Steps        int
}

// A Result is a learned metric, in which rows x and y are |Factor (x − y)| apart.
type Result struct {
	Choices
	Factor             batch.Matrices
	Centre             []float64
	Constant, Outliers []int // columns and rows
}

// Methods has a line for each method. It is given scaled rows, and records its choices.
var Methods = map[string]func(Options, context.Context, Examples, *Choices) (*mat.SymDense, error){
	"gmml":        Options.fitGMML,
	"contrastive": Options.fitContrastive,
	"mmc":         Options.fitMMC,
	"lmnn":        Options.fitLMNN,
	"itml":        Options.fitITML,
}

// Memory estimates the work of a fit to n rows of d columns: copies of them, and matrices for up to four candidates.
func Memory(n, d int) float64 {
	return 6*memory.Table(n, d) + memory.Matrices(12+10*work.Threads(4), d)
}

// iterates reports whether the method is a solver's, which needs both kinds of pairs.
func (o Options) iterates() bool { return o.Method != "gmml" }

// Fit learns a metric.
func (o Options) Fit(ctx context.Context, e Examples) (*Result, error) {
	scale := scalingOf(e.X)
	if o.Unscaled {
		scale.weight = slices.Repeat([]float64{1}, e.X.Cols)
	}
	m := &Result{Centre: scale.centre, Constant: scale.constant}
	for i := range e.X.Rows {
		if !scale.box.Holds(dense.Row(e.X, i)) {
			m.Outliers = append(m.Outliers, i)
		}
	}

	e.X = scale.apply(e.X)
	learn := o.factor
	if o.Rank > 0 {
		learn = o.narrowFactor
	}
	var err error
	if m.Factor, err = learn(ctx, e, &m.Choices); err != nil {
		return nil, err
	}
	dense.ScaleColumns(m.Factor, scale.weight)
	return m, nil
}

// factor returns the upper triangular L of the method's M = L'L.
func (o Options) factor(ctx context.Context, e Examples, info *Choices) (batch.Matrices, error) {
	lower := batch.New(1, e.X.Cols, e.X.Cols)
	m, err := Methods[o.Method](o, ctx, e, info)
	if err != nil {
		return lower, err
	}
	if err := batch.Cholesky(lower, dense.OfSym(m)); err != nil {
		return lower, fmt.Errorf("the learned metric: %w", err)
	}
	return lower.T().Clone(), nil
}

// choose returns the best of n candidates, the first of those that score alike. For each fold, try adds each
// one's right answers to correct.
func (o Options) choose(e Examples, n int, try func(tr trial, correct []float64) error) (int, error) {
	const (
		enoughQueries = 500 // after which further folds would hardly change the choice
		costlyColumns = 256 // beyond which one fold must do
	)
	if n == 1 {
		return 0, nil
	}
	if e.Paired {
		e.Class = nil
	}

	// With too few examples to split there are no trials, and the first candidate stands.
	limits := judging{neighbors: o.Neighbors, known: 4000, queries: enoughQueries}
	trials, _ := e.trials(pick.Folds{Seed: o.Seed}, limits)
	correct := make([]float64, n)
	for i, newTrial := range trials {
		trial := newTrial()
		if (o.iterates() || o.Rank > 0) && trial.train.oneClass() {
			continue
		}
		if err := try(trial, correct); err != nil {
			return 0, err
		}
		if (i+1)*e.X.Rows > enoughQueries*len(trials) || e.X.Cols > costlyColumns {
			break
		}
	}
	return floats.MaxIdx(correct), nil
}

// Embed centres the rows before it transforms them, which keeps their differences under a large offset.
func (m *Result) Embed(x batch.Matrices) batch.Matrices {
	return dense.Product(dense.Centred(x, m.Centre), m.Factor.T(), batch.Mul)
}
