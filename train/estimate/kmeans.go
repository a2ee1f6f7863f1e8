package estimate

import (
	"context"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/advice"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/classify"
	"github.com/spdopt/spdopt/train/estimate/internal/kmeans"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
	"github.com/spdopt/spdopt/train/estimate/internal/prepare"
)

// KMeans fits [Clusters] by Lloyd's iteration from k-means++ starts.
type KMeans struct {
	Clusters  int // required
	Metric    spd.Metric
	Shrinkage float64 // as in [NearestMean]
	Restarts  int     // the starts, of which the best is kept; by default 5
	MaxSteps  int     // of each start; by default 300
	Seed      uint64
	Hermitian bool // as in [Classification]
}

// Clusters is the result of k-means. Its Classifier has the labels 0, 1, ..., in order of each cluster's
// first matrix.
type Clusters struct {
	*Classifier
	Labels    []string // of the matrices that were clustered
	Radius    float64  // the root mean square of the distances from those to their centres
	Inertia   float64  // the sum of those distances
	Steps     int
	Converged bool // no matrix changed its cluster in the last step
}

// Fit clusters the matrices.
func (o KMeans) Fit(ctx context.Context, matrices Stack) (*Clusters, error) {
	x := stackOf(matrices, o.Hermitian)
	lloyd := kmeans.Options{
		Clusters: o.Clusters, Metric: o.Metric, Restarts: o.Restarts, MaxSteps: o.MaxSteps, Seed: o.Seed,
	}
	if err := memory.Admit(ctx, lloyd.Memory(x.Len(), x.Forms().Rows), x.Forms().Data); err != nil {
		return nil, err
	}

	steps, removal, err := prepare.Steps{Shrinkage: o.Shrinkage, Singular: o.Metric.AllowsSingular()}.Fit(ctx, x, nil)
	if err != nil {
		return nil, err
	}
	x, notes, err := steps.Project(ctx, x)
	if err != nil {
		return nil, err
	}
	p, err := lloyd.Fit(ctx, x)
	if err != nil {
		return nil, err
	}

	names := numbers(o.Clusters)
	model := classify.OfMeans(classify.Settings{Metric: o.Metric, Classes: names, Steps: steps}, p.Centres)
	model.Notes = slices.Concat(notes, removal, advice.Settling(p.Converged, p.Steps))
	return &Clusters{
		Classifier: &Classifier{model: model},
		Labels:     pick.From(names, p.Cluster),
		Radius:     floats.Norm(p.Gaps, 2) / math.Sqrt(float64(x.Len())),
		Inertia:    floats.Sum(p.Gaps),
		Steps:      p.Steps,
		Converged:  p.Converged,
	}, nil
}

// numbers are the labels of k clusters or components.
func numbers(k int) []string {
	names := make([]string, k)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}
