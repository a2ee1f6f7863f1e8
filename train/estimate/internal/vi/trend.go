package vi

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A trend is the symmetric A of m ≈ Az, between the walls. A Gaussian that walls hem in is narrower than p is there, so
// A is not zero even for the best one. It is I where p is flat.
type trend struct{ batch.Matrices }

func (a trend) known() bool { return a.Data != nil }

// trend fits it by least squares, unless the draws are too few. They count by their squared weights, as they do in the
// gradient's noise.
func (s sample) trend() trend {
	const (
		steepest     = 3 // |m|/|z|, beyond which a draw is in a wall
		drawsPerAxis = 3
	)
	d := s.z.Cols
	counts := make([]float64, len(s.weights))
	weighted := s.z.Clone()
	for i, weight := range s.weights {
		z := dense.Row(weighted, i)
		if num.Finite(s.ratios[i]) && floats.Norm(dense.Row(s.slopes, i), 2) <= 1+steepest*floats.Norm(z, 2) {
			counts[i] = weight * weight
		}
		floats.Scale(counts[i], z)
	}

	effective := math.Pow(floats.Sum(counts), 2) / floats.Dot(counts, counts)
	if !(effective > float64(drawsPerAxis*d)) {
		return trend{}
	}
	inverseRoot, err := dense.InverseRoot(dense.Product(weighted.T(), s.z, batch.MulSym))
	if err != nil {
		return trend{}
	}

	a := dense.Product(weighted.T(), s.slopes, batch.Mul)
	a = dense.Product(inverseRoot.T(), dense.Product(inverseRoot, a, batch.Mul), batch.Mul)
	batch.Symmetrize(a, a)
	return trend{a}
}

// errorOn returns the error that a sample would have in the gradient if m were Az. It is a control variate: its mean is
// zero, so long as the trend comes from other draws.
func (a trend) errorOn(s sample) step {
	d := s.z.Cols
	forces := dense.Product(s.z, a.Matrices, batch.Mul)
	for i, weight := range s.weights {
		floats.Scale(weight, dense.Row(forces, i))
	}
	measured := pull(lift(s.z.Data, d), forces)
	floats.AddScaled(measured[:d*d], -1/math.Sqrt2, a.Data)
	return measured
}

// flatness returns F, the share of q's curvature that p lacks between the walls. It is the mean of two trends, less
// their error, with eigenvalues from 0 to 1 − leastCurvature.
func flatness(a, b trend) batch.Matrices {
	d := a.Cols
	doubt := floats.Distance(a.Data, b.Data, 2) / (2 * math.Sqrt(float64(d)))
	values, vectors := make([]float64, d), batch.Of(between(a.Data, b.Data, 0.5), 1, d, d)
	if err := batch.SymEig(values, vectors, vectors); err != nil {
		return batch.Matrices{}
	}

	for i, value := range values {
		values[i] = max(0, min(value, 1)-doubt-leastCurvature)
	}
	f := batch.New(1, d, d)
	batch.Spectral(f, vectors, values)
	return f
}
