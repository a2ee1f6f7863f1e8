package paper

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
)

// whiteningMetric returns the metric in which the rows, which are roughly centred, spread equally in every
// direction, with a mean squared distance of 1. Neither the features' units nor far outliers affect it.
func whiteningMetric(rows batch.Matrices) batch.Matrices {
	d := rows.Cols
	scale := typicalSizes(rows)
	metric := trimmedCovariance(rows, scale)
	values, vectors := make([]float64, d), batch.New(1, d, d)
	if batch.SymEig(values, vectors, metric) != nil {
		return batch.Identity(1, d)
	}

	largest := values[d-1]
	for i, v := range values {
		if v <= 1e-10*largest { // no row varies this way, so any weight will do
			v = 1
		}
		values[i] = 1 / (2 * float64(d) * v)
	}

	batch.Spectral(metric, vectors, values)
	for i := range metric.Data {
		metric.Data[i] /= scale[i/d] * scale[i%d]
	}
	return metric
}

// typicalSizes returns the median size of each column's entries that are not zero, or 1 if it has none.
func typicalSizes(rows batch.Matrices) []float64 {
	scale, sizes := make([]float64, rows.Cols), make([]float64, 0, rows.Rows)
	for j := range scale {
		sizes = sizes[:0]
		for i := range rows.Rows {
			if v := math.Abs(row(rows, i)[j]); v > 1e-140 {
				sizes = append(sizes, v)
			}
		}

		slices.Sort(sizes)
		if len(sizes) > 0 {
			scale[j] = sizes[len(sizes)/2]
		} else {
			scale[j] = 1
		}
	}
	return scale
}

// trimmedCovariance returns the covariance of the columns divided by their scales. A row counts less the
// further it lies beyond five times the usual distance from the origin.
func trimmedCovariance(rows batch.Matrices, scale []float64) batch.Matrices {
	n, d := rows.Rows, rows.Cols
	x, root := rows.Clone(), make([]float64, n)
	for i := range n {
		floats.Div(row(x, i), scale)
		root[i] = floats.Norm(row(x, i), 2)
	}

	usual := max(1, slices.Sorted(slices.Values(root))[n/2])
	mean := make([]float64, d)
	for i, distance := range root {
		near := min(1, 5*usual/distance)
		root[i] = near * near // of the row's weight
		floats.AddScaled(mean, root[i]*root[i], row(x, i))
	}

	total := floats.Dot(root, root)
	for i := range n {
		floats.AddScaled(row(x, i), -1/total, mean)
		floats.Scale(root[i]/math.Sqrt(total), row(x, i))
	}

	covariance := batch.New(1, d, d)
	batch.MulSym(covariance, x.T(), x)
	return covariance
}
