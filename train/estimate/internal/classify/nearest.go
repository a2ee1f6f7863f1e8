package classify

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/means"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
	"github.com/spdopt/spdopt/train/estimate/internal/saved"
)

// nearest is the minimum distance to the mean (Barachant, Bonnet, Congedo and Jutten, 2012). It scores a class by minus
// the squared distance to its mean, as pyRiemann does.
type nearest struct {
	means  spd.Matrices
	metric spd.Metric
}

// takesSingular reports whether a classifier needs nothing of its matrices but their distances, under a metric that
// has those for singular ones.
func takesSingular(method Method, metric spd.Metric, recenter bool) bool {
	return method == NearestMean && metric.AllowsSingular() && !recenter
}

func nearestMemory(_, d, classes int) float64 { return memory.Matrices(3*classes, d) }

func fitNearest(ctx context.Context, t *trainingSet) (rule, error) {
	s, d := t.settings, t.x.Forms().Rows
	members := pick.Members(t.class, len(s.Classes))
	centres := batch.New(len(members), d, d)

	err := means.Each(ctx, t.x, len(members), func(k int) error {
		o := spd.MeanOptions{Metric: s.Metric, Weights: pick.From(t.weights, members[k])}
		mean, err := means.Of(ctx, t.x.Select(members[k]), o)
		if err != nil {
			return fmt.Errorf("class %.40q: %w", s.Classes[k], err)
		}
		copy(centres.At(k), mean.Data)
		return nil
	})
	return nearest{s.Of(centres), s.Metric}, err
}

// OfMeans returns the model that has the forms of these prepared means.
func OfMeans(s Settings, centres batch.Matrices) Model {
	return Model{Method: NearestMean, Settings: s, rule: nearest{s.Of(centres), s.Metric}}
}

// Means returns the forms of the class means at their full size. Only [NearestMean] has any.
func (m Model) Means() batch.Matrices {
	if r, ok := m.rule.(nearest); ok {
		return m.Space.Lift(r.means.Forms().Clone())
	}
	return batch.Matrices{}
}

// Distances measures from some samples, given as they came and as prepared, to the means of [NearestMean]. Under a
// metric that has a value for singular matrices, the samples' part in the means' null space counts too.
func (m Model) Distances(ctx context.Context, given, prepared spd.Matrices) (*mat.Dense, error) {
	if !m.Singular || m.Space.Removed() == 0 {
		return m.rule.(nearest).distances(ctx, prepared)
	}

	x, err := m.Conform(ctx, given)
	if err != nil {
		return nil, err
	}
	if x, _, err = m.Shrink(ctx, x); err != nil {
		return nil, err
	}
	return nearest{m.Of(m.Means()), m.Metric}.distances(ctx, x)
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

	// A score is the least square less the class's own. The nearest stays ahead, even where the squares underflow.
	scores := batch.Of(distances.RawMatrix().Data, 1, x.N, r.means.Len())
	for i := range x.N {
		row := dense.Row(scores, i)
		least := floats.Min(row)
		for k, distance := range row {
			row[k] = 0
			if distance > least {
				row[k] = -max((distance-least)*(distance+least), math.SmallestNonzeroFloat64)
			}
		}
	}
	return scores, nil
}

func (r nearest) Size() int { return r.means.Forms().Rows }

func (r nearest) Put(f *archive.File) { saved.PutStack(f, "means", r.means.Forms()) }

func loadNearest(f *archive.File, s Settings) (rule, error) {
	centres, err := saved.Stack(f, "means", len(s.Classes), s.Singular)
	return nearest{s.Of(centres), s.Metric}, err
}
