package estimate

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/train/estimate/internal/vi"
)

// ParetoShape is the k̂ of Vehtari, Simpson, Gelman, Yao and Gabry: the shape of the tail of some importance ratios, which are given
// by their logarithms. Above 0.7 the draws cannot stand for the target. It is 0 if the ratios are constant to rounding, and +Inf if
// there are too few to tell.
func ParetoShape(logRatios []float64) float64 {
	sorted, n := slices.Sorted(slices.Values(logRatios)), float64(len(logRatios))
	if n > 0 && sorted[len(sorted)-1]-sorted[0] <= vi.Evenness {
		return 0
	}
	from := len(sorted) - int(min(n/5, 3*math.Sqrt(n)))
	if from < 1 {
		return math.Inf(1)
	}
	largest := sorted[len(sorted)-1]
	cut := max(sorted[from-1]-largest, math.Log(0x1p-1022))
	var tail []float64
	for _, r := range sorted[from:] {
		if r-largest > cut {
			tail = append(tail, math.Exp(r-largest)-math.Exp(cut))
		}
	}
	if len(tail) < 5 {
		return math.Inf(1)
	}
	const priorDraws, priorShape = 10, 0.5
	m := float64(len(tail))
	return (m*tailShape(tail) + priorDraws*priorShape) / (m + priorDraws)
}

// tailShape fits a generalised Pareto distribution to ascending excesses, by the posterior mean over a grid of Zhang and Stephens (2009).
func tailShape(x []float64) float64 {
	n := float64(len(x))
	shape := func(theta float64) (mean float64) {
		for _, excess := range x {
			mean += math.Log1p(-theta*excess) / n
		}
		return mean
	}
	grid := make([]float64, 30+int(math.Sqrt(n)))
	likelihoods, quartile := make([]float64, len(grid)), x[int(n/4+0.5)-1]
	for j := range grid {
		grid[j] = 1/x[len(x)-1] + (1-math.Sqrt(float64(len(grid))/(float64(j)+0.5)))/(3*quartile)
		k := shape(grid[j])
		likelihoods[j] = n * (math.Log(-grid[j]/k) - k - 1)
	}
	theta, total := 0.0, floats.LogSumExp(likelihoods)
	for j, likelihood := range likelihoods {
		theta += grid[j] * math.Exp(likelihood-total)
	}
	return shape(theta)
}
