package estimate

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/metric"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// A MetricMethod is a way to learn a metric.
type MetricMethod string

const (
	// MetricGMML is the closed form of [GMML], on all pairs, with t and the shrinkage chosen by
	// cross-validation.
	MetricGMML MetricMethod = "gmml"
	// MetricContrastive descends the loss of tasks.Similarity, which draws similar rows together and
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

const defaultNeighbors = 5

// A MetricScore sets a learned metric beside Euclidean distance on the rows as given.
type MetricScore struct {
	Learned, Euclidean Score

	// Retrieval and EuclideanRetrieval are the mean average precision at R (MAP@R) among up to 2,000 held-out rows:
	// how early, among a row's R nearest, come the R others of its class. They are NaN without labels.
	Retrieval, EuclideanRetrieval float64
}

// Fit learns a metric.
func (o MetricLearner) Fit(ctx context.Context, t dataset.Table) (*Mahalanobis, error) {
	e, err := o.examples(ctx, t)
	if err != nil {
		return nil, err
	}
	options := o.options()
	r, err := options.Fit(ctx, e)
	if err != nil {
		return nil, err
	}

	m := &Mahalanobis{learned: r, info: MetricInfo{
		Method:    MetricMethod(options.Method),
		T:         r.T,
		Shrinkage: r.Shrinkage,
		Steps:     r.Steps,
		Neighbors: options.Neighbors,
		Columns:   slices.Clone(t.Columns),
		Constant:  r.Constant,
		Outliers:  r.Outliers,
	}}
	if e.Class != nil {
		m.info.Classes = slices.Clone(t.Labels.Names)
		m.known = metric.NewNeighbors(r.Embed(e.X), slices.Clone(e.Class), options.Neighbors)
	}
	return m, nil
}

// CrossValidate repeats the whole fit, its choices included, without each fold, and scores the labels that
// the nearest neighbours give to that fold's rows, or to 2,000 of them. For a table without labels it holds
// out pairs, and counts how often a similar pair is closer than a dissimilar one: the area under the ROC curve.
func (o MetricLearner) CrossValidate(ctx context.Context, t dataset.Table, folds Folds) (MetricScore, error) {
	e, err := o.examples(ctx, t)
	if err != nil {
		return MetricScore{}, err
	}
	scores, err := o.options().CrossValidate(ctx, e, pick.Folds(folds), t.Labels.Names)
	return metricScoreOf(scores...), err
}

// Test scores m, which Fit gave for the table train, on a table with labels.
func (m *Mahalanobis) Test(ctx context.Context, train, test dataset.Table) (MetricScore, error) {
	known, errTrain := m.rowsOf(train)
	queries, errTest := m.rowsOf(test)
	errLabels := cmp.Or(checkLabels(train.Labels, known.Rows), checkLabels(test.Labels, queries.Rows))
	if err := cmp.Or(errTrain, errTest, errLabels); err != nil {
		return MetricScore{}, err
	}
	truth, err := test.Labels.In(train.Labels.Names)
	if err != nil {
		return MetricScore{}, err
	}

	score, err := m.learned.Test(ctx,
		metric.Examples{X: known, Class: train.Labels.Class},
		metric.Examples{X: queries, Class: truth.Class},
		m.info.Neighbors)
	return metricScoreOf(score), err
}

// metricScoreOf adds up the folds. It keeps a running mean of their retrievals, and passes over any that are NaN.
func metricScoreOf(folds ...metric.Score) (s MetricScore) {
	for k, f := range folds {
		s.Learned.add(f.Learned, f.Total)
		s.Euclidean.add(f.Euclidean, f.Total)

		switch {
		case k == 0 || math.IsNaN(s.Retrieval):
			s.Retrieval, s.EuclideanRetrieval = f.Retrieval, f.EuclideanRetrieval
		case !math.IsNaN(f.Retrieval):
			share := 1 / float64(k+1)
			s.Retrieval += share * (f.Retrieval - s.Retrieval)
			s.EuclideanRetrieval += share * (f.EuclideanRetrieval - s.EuclideanRetrieval)
		}
	}
	return s
}

func (o MetricLearner) options() metric.Options {
	return metric.Options{
		Method:    string(cmp.Or(o.Method, MetricGMML)),
		Neighbors: cmp.Or(o.Neighbors, defaultNeighbors),
		Steps:     o.Steps,
		Rank:      o.Rank,
		Unscaled:  o.Unscaled,
		Seed:      o.Seed,
		T:         o.T,
		Shrinkage: o.Shrinkage,
		Optimizer: o.Optimizer,
	}
}

// GMML returns S⁻¹ #t D, the geometric mean metric of Zadeh, Hosseini and Sra (2016), for the scatter
// matrices S and D of the similar and the dissimilar pairs. At t = 1/2 it minimises tr(M S) + tr(M⁻¹ D).
//
// It also lists the constant features, counted from 0, which are zero in both; in both they get the mean
// diagonal entry of S. If either is singular even so, 1e-6 of that is added along both diagonals.
func GMML(similar, dissimilar mat.Symmetric, t float64) (m *mat.SymDense, constant []int, err error) {
	pair, err := spd.Stack(similar, dissimilar)
	if err = cmp.Or(err, checkT(t)); err != nil {
		return nil, nil, err
	}
	return metric.GMML(pair.Slice(0, 1), pair.Slice(1, 2), t, 0)
}
