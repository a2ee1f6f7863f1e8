package estimate

import (
	"cmp"
	"runtime"

	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/gmm"
)

// The estimates are floats, so that no product of sizes wraps round. Each includes the data.

func stackBytes(n, d int) float64 { return 8 * float64(n) * float64(d) * float64(d) }

func tableBytes(n, d int) float64 { return 8 * float64(n) * float64(d) }

// CovariancesMemory estimates the bytes that [Covariances] needs for n epochs.
func CovariancesMemory(n, channels, samples int) float64 {
	return float64(n+1)*tableBytes(channels, samples) + stackBytes(n+3, channels)
}

// Memory estimates the bytes that Fit or CrossValidate needs for n matrices of size d.
func (o NearestMean) Memory(n, d int) float64 {
	if o.Recenter || o.Shrinkage > 0 { // which copy the matrices
		return stackBytes(n, d) + spd.MeanMemory(n, d)
	}
	return spd.MeanMemory(n, d)
}

// Memory estimates the bytes that Fit or CrossValidate needs for n matrices of size d. Epochs come on top.
func (o Classification) Memory(n, d int) float64 {
	bytes := NearestMean{Shrinkage: o.Shrinkage, Recenter: o.Recenter}.Memory(n, d)
	if o.Method == ClassNearestMean {
		return bytes
	}
	width, threads := d*(d+1)/2, runtime.GOMAXPROCS(0)
	solving := stackBytes(3, min(n, width))
	if o.Method != ClassLDA {
		solving = max(solving, stackBytes(3+3*min(len(ridges), threads), min(n, mostLandmarks)))
	}
	return bytes + 2*tableBytes(n, width) + solving
}

// Memory estimates the bytes that Fit needs for n matrices of size d.
func (o KMeans) Memory(n, d int) float64 {
	return stackBytes(n, d) + spd.MeanMemory(n, d) + tableBytes(n, min(o.Clusters, n))
}

// Memory estimates the bytes that Fit and then Transform need for n matrices of size d.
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
	return 3*stackBytes(n, c.rule.size()) + tableBytes(min(n, c.block()), len(c.settings.Classes))
}

// Memory estimates the bytes that Transform needs for n matrices.
func (t *Tangent) Memory(n int) float64 { return 3 * stackBytes(n, t.tangentMap.size()) }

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
