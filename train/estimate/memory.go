package estimate

import (
	"cmp"
	"context"
	"runtime"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/gmm"
)

// The estimates are floats, so that no product of sizes wraps round. Each includes the data.

func stackBytes(n, d int) float64 { return 8 * float64(n) * float64(d) * float64(d) }

func tableBytes(n, d int) float64 { return 8 * float64(n) * float64(d) }

// CovariancesMemory is [CovarianceOptions.Memory] for the default options.
func CovariancesMemory(n, channels, samples int) float64 {
	return CovarianceOptions{}.Memory(n, channels, samples)
}

// Memory estimates the bytes that [Covariances] needs for n epochs.
func (o CovarianceOptions) Memory(n, channels, samples int) float64 {
	d, rows := channels+o.Responses.Rows, 1+min(1, o.Responses.Rows)
	if o.Transposed || o.Complex {
		rows += 2
	}
	scratch := tableBytes(rows*d+1, samples)
	if o.Method == CovarianceTyler {
		scratch += tableBytes(4*d+4, samples)
	}
	return float64(n)*tableBytes(channels, samples) + float64(work.Threads(1+n/epochChunk))*scratch + stackBytes(n+3, d)
}

// Memory estimates the bytes that Fit or CrossValidate needs for n matrices of size d.
func (o NearestMean) Memory(n, d int) float64 {
	if o.Recenter || o.Shrinkage > 0 { // which copy the matrices
		return stackBytes(spd.InHand(n, d), d) + spd.MeanMemory(n, d)
	}
	return spd.MeanMemory(n, d)
}

// Memory estimates the bytes that Fit or CrossValidate needs for n matrices of size d. Epochs come on top.
func (o Classification) Memory(n, d int) float64 {
	return o.memory(n, d, 2)
}

func (o Classification) memory(n, d, classes int) float64 {
	most := 0.0
	for _, m := range classMethods {
		if m.name == o.Method || cmp.Or(o.Method, ClassAuto) == ClassAuto {
			most = max(most, m.memory(n, d, classes))
		}
	}
	return most + NearestMean{Shrinkage: o.Shrinkage, Recenter: o.Recenter}.Memory(n, d)
}

// Memory estimates the bytes that Fit needs for n matrices of size d.
func (o KMeans) Memory(n, d int) float64 {
	return stackBytes(spd.InHand(n, d), d) + spd.MeanMemory(n, d) + tableBytes(n, 6+min(o.Clusters, n))
}

// Memory estimates the bytes that Fit needs for n matrices of size d.
func (o TangentSpace) Memory(n, d int) float64 { return spd.MeanMemory(n, d) }

// Memory estimates the bytes that Fit or CrossValidate needs for n rows of d columns.
func (o MetricLearner) Memory(n, d int) float64 {
	return 7*tableBytes(n, d) + stackBytes(12+10*min(4, runtime.GOMAXPROCS(0)), d)
}

// MemoryFor is Memory for n rows of d columns that have not been read yet.
func (o GaussianMixture) MemoryFor(n, d int) float64 {
	return gmm.Memory(n, d, min(o.Components, n), cmp.Or(o.Starts, 8))
}

// Memory estimates the bytes that Predict needs for n matrices.
func (c *Classifier) Memory(n int) float64 {
	scores := tableBytes(min(n, c.block()), len(c.settings.Classes))
	return copies(2, n, c.rule.size()+c.settings.space.Removed()) + scores
}

// Memory estimates the bytes that Transform needs for n matrices, beside its result.
func (t *Tangent) Memory(n int) float64 {
	return copies(2, n, t.tangentMap.size()+t.settings.space.Removed())
}

// InverseMemory estimates the bytes that Inverse needs for n rows.
func (t *Tangent) InverseMemory(n int) float64 {
	return 3 * stackBytes(n, t.tangentMap.size()+t.settings.space.Removed())
}

// Memory estimates the bytes that Predict or Transform needs for n rows.
func (m *Mahalanobis) Memory(n int) float64 { return 3 * tableBytes(n, m.learned.Factor.Cols) }

// Memory estimates the bytes that Predict needs for n rows.
func (m *Mixture) Memory(n int) float64 {
	columns := m.settings.Width + 3
	if len(m.settings.Kept) < m.settings.Width { // they are copied out
		columns += len(m.settings.Kept)
	}
	return tableBytes(n, columns)
}

// afford refuses to apply a model to n samples, with so many numbers of results for each, unless there is room.
func afford(ctx context.Context, m Predictor, n, results int) error {
	return memory.Check(ctx, m.Memory(n)+tableBytes(n, results), 0)
}

// afford is the function afford for the matrices of an Input.
func (in Input) afford(ctx context.Context, m Predictor, results int) error {
	n := in.Matrices.N + in.Stack.Len()
	return in.Stack.CheckMemory(ctx, m.Memory(n)+tableBytes(n, results))
}

// copies is the bytes of n matrices, and of so many copies of those in hand.
func copies(k, n, d int) float64 {
	return stackBytes(n, d) + float64(k)*stackBytes(spd.InHand(n, d), d)
}
