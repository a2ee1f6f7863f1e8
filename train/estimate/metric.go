package estimate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// A MetricMethod is a way to learn a metric.
type MetricMethod string

const (
	// MetricGMML is the closed form of [GMML], on all pairs, with t and the shrinkage chosen by
	// cross-validation.
	MetricGMML MetricMethod = "gmml"
	// MetricContrastive descends the loss of tasks.SimilarityLoss, which draws similar rows together and
	// pushes others a margin apart.
	MetricContrastive MetricMethod = "contrastive"
)

// MetricLearner fits a [Mahalanobis] metric to the labels of a table, or to pairs of its rows. It first
// scales each column to a range of 1, so the distances that it learns do not depend on any column's units. A value that
// stands far apart from the rest of its column counts, in learning, as the nearest of those.
type MetricLearner struct {
	Method MetricMethod // by default MetricGMML
	// Similar and Dissimilar, if given, list the pairs of rows, counted from 0, to learn from. Labels then
	// serve only to predict and to score.
	Similar, Dissimilar [][2]int
	Neighbors           int  // that vote on a label; by default 5
	Unscaled            bool // leaves the columns in their own units, as the papers do
	Seed                uint64

	// T and Shrinkage are the candidates of GMML; one value fixes a setting. A shrinkage adds that multiple
	// of the similar pairs' mean variance to both scatter matrices.
	T, Shrinkage []float64

	// Optimizer and Steps are those of the contrastive method. The default is L-BFGS, for 2, 4, 8 or 16 steps
	// as cross-validation chooses; an optimizer on mini-batches needs more.
	Optimizer model.Optimizer
	Steps     int
}

// A MetricScore sets a learned metric beside Euclidean distance on the rows as given.
type MetricScore struct{ Learned, Euclidean Score }

// Fit learns a metric.
func (o MetricLearner) Fit(ctx context.Context, t dataset.Table) (*Mahalanobis, error) {
	e, err := o.examples(t)
	if err != nil {
		return nil, err
	}
	m, err := o.fit(ctx, e)
	if err != nil {
		return nil, err
	}
	if m.info.Columns = slices.Clone(t.Columns); e.class != nil {
		m.info.Classes = slices.Clone(t.Labels.Names)
		m.known = newNeighbors(m.embed(e.x), slices.Clone(e.class), m.info.Neighbors)
	}
	return m, nil
}

// CrossValidate repeats the whole fit, its choices included, without each fold, and scores the labels that
// the nearest neighbours give to that fold's rows, or to 2,000 of them. For a table without labels it holds
// out pairs, and counts how often a similar pair is closer than a dissimilar one: the area under the ROC curve.
func (o MetricLearner) CrossValidate(ctx context.Context, t dataset.Table, folds Folds) (MetricScore, error) {
	e, err := o.examples(t)
	if err != nil {
		return MetricScore{}, err
	}
	trials, err := e.trials(folds, judging{o.neighbors(), math.MaxInt, 2000})
	if err != nil {
		return MetricScore{}, err
	}
	var score MetricScore
	for k, next := range trials {
		trial := next()
		if o.Method == MetricContrastive && trial.train.oneClass() {
			return MetricScore{}, spd.Inputf("fold %d of the cross-validation holds all the rows whose label is not %.40q, which leaves one class to learn from; %w",
				k+1, t.Labels.Names[trial.train.class[0]], skipFolds)
		}
		m, err := o.fit(ctx, trial.train)
		if err == nil {
			err = score.add(ctx, m, trial)
		}
		if err != nil {
			return MetricScore{}, err
		}
	}
	return score, nil
}

// Test scores m, which Fit gave for the table train, on a table with labels.
func (m *Mahalanobis) Test(ctx context.Context, train, test dataset.Table) (MetricScore, error) {
	known, errTrain := m.rowsOf(train)
	queries, errTest := m.rowsOf(test)
	if err := cmp.Or(errTrain, errTest, checkLabels(train.Labels, known.Rows), checkLabels(test.Labels, queries.Rows)); err != nil {
		return MetricScore{}, err
	}
	truth, err := test.Labels.In(train.Labels.Names)
	if err != nil {
		return MetricScore{}, err
	}
	var score MetricScore
	rows := batch.Of(slices.Concat(known.Data, queries.Data), 1, known.Rows+queries.Rows, known.Cols)
	err = score.add(ctx, m, trial{rows: rows, judge: byNeighbors(train.Labels.Class, truth.Class, m.info.Neighbors)})
	return score, err
}

func (s *MetricScore) add(ctx context.Context, m *Mahalanobis, t trial) error {
	learned, total, errLearned := t.judge(ctx, m.embed(t.rows))
	euclidean, _, errEuclidean := t.judge(ctx, centred(t.rows, m.centre))
	s.Learned.add(learned, total)
	s.Euclidean.add(euclidean, total)
	return cmp.Or(errLearned, errEuclidean)
}

func (o MetricLearner) neighbors() int { return cmp.Or(o.Neighbors, 5) }

// fit returns the metric alone, without rows to predict from.
func (o MetricLearner) fit(ctx context.Context, e examples) (*Mahalanobis, error) {
	scale := scalingOf(e.x)
	if o.Unscaled {
		scale.weight = slices.Repeat([]float64{1}, e.x.Cols)
	}
	m := &Mahalanobis{centre: scale.centre, info: MetricInfo{Method: cmp.Or(o.Method, MetricGMML), Neighbors: o.neighbors(), Constant: scale.constant}}
	for i := range e.x.Rows {
		if !scale.box.Holds(rowAt(e.x, i)) {
			m.info.Outliers = append(m.info.Outliers, i)
		}
	}
	e.x = scale.apply(e.x)
	learn := o.fitGMML
	if o.Method == MetricContrastive {
		learn = o.fitContrastive
	}
	scaled, err := learn(ctx, e, &m.info)
	if err != nil {
		return nil, err
	}
	lower := batch.New(1, e.x.Cols, e.x.Cols)
	if err := batch.Cholesky(lower, batch.Of(scaled.RawSymmetric().Data, 1, e.x.Cols, e.x.Cols)); err != nil {
		return nil, fmt.Errorf("the learned metric: %w", err)
	}
	m.factor = lower.T().Clone()
	scaleColumns(m.factor, scale.weight)
	return m, nil
}

// choose returns the best of n candidates, the first of those that score alike. For each fold, try adds each
// one's right answers to correct.
func (o MetricLearner) choose(e examples, n int, try func(tr trial, correct []float64) error) (int, error) {
	if e.paired {
		e.class = nil
	}
	// With too few examples to split there are no trials, and the first candidate stands.
	trials, _ := e.trials(Folds{Seed: o.Seed}, judging{o.neighbors(), 4000, 500})
	correct := make([]float64, n)
	for i := 0; n > 1 && i < len(trials); i++ {
		trial := trials[i]()
		if o.Method == MetricContrastive && trial.train.oneClass() {
			continue
		}
		if err := try(trial, correct); err != nil {
			return 0, err
		}
		if (i+1)*e.x.Rows > 500*len(trials) || e.x.Cols > 256 { // enough rows are judged, or folds are costly
			break
		}
	}
	return floats.MaxIdx(correct), nil
}
