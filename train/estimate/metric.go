package estimate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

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
	// MetricMMC makes the similar pairs' squared distances least, while the dissimilar pairs' distances add up
	// to 1 (Xing et al., 2002).
	MetricMMC MetricMethod = "mmc"
	// MetricLMNN draws each row's three nearest of its class closer, and keeps the other classes a margin beyond
	// them (Weinberger and Saul, 2005). It needs labels.
	MetricLMNN MetricMethod = "lmnn"
	// MetricITML stays as near to I as it can while it brings similar pairs within one bound and dissimilar pairs
	// beyond another, with slack (Davis et al., 2007).
	MetricITML MetricMethod = "itml"
)

// metricMethods has a line for each method. It is given scaled rows, and records its choices.
var metricMethods = map[MetricMethod]func(MetricLearner, context.Context, examples, *MetricInfo) (*mat.SymDense, error){
	MetricGMML:        MetricLearner.fitGMML,
	MetricContrastive: MetricLearner.fitContrastive,
	MetricMMC:         MetricLearner.fitMMC,
	MetricLMNN:        MetricLearner.fitLMNN,
	MetricITML:        MetricLearner.fitITML,
}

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

	// Rank, if it is not zero, makes the metric a map to that many columns, the most telling first. The method
	// then works within the directions that best tell the classes apart, and choices are made by retrieval.
	Rank int
}

// A MetricScore sets a learned metric beside Euclidean distance on the rows as given.
type MetricScore struct {
	Learned, Euclidean Score

	// Retrieval and EuclideanRetrieval are the mean average precision at R (MAP@R) among up to 2,000 held-out rows:
	// how early, among a row's R nearest, come the R others of its class. They are NaN without labels.
	Retrieval, EuclideanRetrieval float64
}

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
		if o.iterates() && trial.train.oneClass() {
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
	err = score.add(ctx, m, trial{rows: rows, queries: truth.Class, judge: byNeighbors(train.Labels.Class, truth.Class, m.info.Neighbors)})
	return score, err
}

func (s *MetricScore) add(ctx context.Context, m *Mahalanobis, t trial) error {
	embedded, plain := m.embed(t.rows), centred(t.rows, m.centre)
	learned, total, errLearned := t.judge(ctx, embedded)
	euclidean, _, errEuclidean := t.judge(ctx, plain)
	s.Learned.add(learned, total)
	s.Euclidean.add(euclidean, total)
	if ours, theirs := t.retrieval(embedded), t.retrieval(plain); len(s.Learned.Folds) == 1 || math.IsNaN(s.Retrieval) {
		s.Retrieval, s.EuclideanRetrieval = ours, theirs
	} else if share := 1 / float64(len(s.Learned.Folds)); !math.IsNaN(ours) {
		s.Retrieval += share * (ours - s.Retrieval)
		s.EuclideanRetrieval += share * (theirs - s.EuclideanRetrieval)
	}
	return cmp.Or(errLearned, errEuclidean)
}

func (o MetricLearner) neighbors() int { return cmp.Or(o.Neighbors, 5) }

// iterates reports whether the method is a solver's, which needs both kinds of pairs.
func (o MetricLearner) iterates() bool { return cmp.Or(o.Method, MetricGMML) != MetricGMML }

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
	learn := o.factor
	if o.Rank > 0 {
		learn = o.narrowFactor
	}
	var err error
	if m.factor, err = learn(ctx, e, &m.info); err != nil {
		return nil, err
	}
	scaleColumns(m.factor, scale.weight)
	return m, nil
}

// factor returns the upper triangular L of the method's M = L'L.
func (o MetricLearner) factor(ctx context.Context, e examples, info *MetricInfo) (batch.Matrices, error) {
	lower := batch.New(1, e.x.Cols, e.x.Cols)
	m, err := metricMethods[info.Method](o, ctx, e, info)
	if err != nil {
		return lower, err
	}
	if err := batch.Cholesky(lower, batch.Of(m.RawSymmetric().Data, 1, e.x.Cols, e.x.Cols)); err != nil {
		return lower, fmt.Errorf("the learned metric: %w", err)
	}
	return lower.T().Clone(), nil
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
		if (o.iterates() || o.Rank > 0) && trial.train.oneClass() {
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
