package estimate

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// ClassNearestMean gives a matrix the label of the nearest class mean.
const ClassNearestMean ClassMethod = "nearest-mean"

var nearestMethod = classMethod{ClassNearestMean, stackVersion, fitNearest, loadNearest, func(_, d, classes int) float64 {
	return memory.Matrices(3*classes, d)
}}

// NearestMean fits a [Classifier]: the minimum distance to the mean (MDM) of Barachant et al. It is short for a
// [Classification] by [ClassNearestMean].
type NearestMean struct {
	Metric spd.Metric
	// Shrinkage, from 0 to 1, is applied by [spd.Shrink] to every matrix, in fitting and in prediction.
	Shrinkage float64
	// Recenter moves the mean of each recording to the identity, in fitting and in prediction, which removes
	// much of what differs between sessions and people. It uses no labels, and needs each recording to
	// hold the classes in like proportions.
	Recenter bool
	// Recordings names the recording of each training matrix, for Recenter. If nil, they are all one.
	Recordings []string
}

func (o NearestMean) whole() Classification {
	return Classification{Method: ClassNearestMean, Metric: o.Metric, Shrinkage: o.Shrinkage, Recenter: o.Recenter, Recordings: o.Recordings}
}

// Fit finds the mean of each class, given a label for each matrix.
func (o NearestMean) Fit(ctx context.Context, x batch.Matrices, labels []string) (*Classifier, error) {
	return o.whole().Fit(ctx, x, labels)
}

// CrossValidate scores the classifier on matrices that it was not fitted to. Recentring, which uses no
// labels, sees each recording whole.
func (o NearestMean) CrossValidate(ctx context.Context, x batch.Matrices, labels []string, folds Folds) (Score, error) {
	e, err := o.whole().CrossValidate(ctx, x, labels, folds)
	return e.Score, err
}

// nearest scores a class by minus the squared distance to its mean, as pyRiemann does.
type nearest struct {
	means  spd.Matrices
	metric spd.Metric
}

// takesSingular reports whether a classifier needs nothing of its matrices but their distances under a metric that allows that.
func takesSingular(method ClassMethod, metric spd.Metric, recenter bool) bool {
	return method == ClassNearestMean && metric.AllowsSingular() && !recenter
}

func fitNearest(ctx context.Context, l *trainingSet) (rule, error) {
	s := l.settings
	members := pick.Members(l.class, len(s.Classes))
	r := nearest{s.of(batch.New(len(members), l.x.Forms().Rows, l.x.Forms().Rows)), s.Metric}
	return r, work.EachOn(ctx, threadsFor(l.x, len(members)), len(members), func(_, k int) error {
		mean, err := meanOf(ctx, l.x.Select(members[k]), spd.MeanOptions{Metric: s.Metric, Weights: pick.From(l.weights, members[k])})
		if err != nil {
			return fmt.Errorf("class %.40q: %w", s.Classes[k], err)
		}
		copy(r.means.Forms().At(k), mean.Data)
		return nil
	})
}

func (r nearest) distances(ctx context.Context, x spd.Matrices) (*mat.Dense, error) {
	distances, _, err := x.Distances(ctx, r.metric, r.means)
	return distances, err
}

func (r nearest) scores(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	distances, err := r.distances(ctx, r.means.With(x))
	if err != nil {
		return batch.Matrices{}, err
	}
	scores := batch.Of(distances.RawMatrix().Data, 1, x.N, r.means.Len())
	for i := range x.N {
		row := dense.Row(scores, i)
		least := floats.Min(row)
		for k, distance := range row {
			if row[k] = 0; distance > least { // the nearest stays ahead, even where the squares underflow
				row[k] = -max((distance-least)*(distance+least), math.SmallestNonzeroFloat64)
			}
		}
	}
	return scores, nil
}

func (r nearest) size() int { return r.means.Forms().Rows }

func (r nearest) put(f *archive.File) { putStack(f, "means", r.means.Forms()) }

func loadNearest(f *archive.File, s classifierSettings) (rule, error) {
	means, err := savedStack(f, "means", len(s.Classes), s.singular)
	return nearest{s.of(means), s.Metric}, err
}
