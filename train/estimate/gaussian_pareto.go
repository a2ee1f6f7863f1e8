package estimate

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// ParetoShape is the k̂ of Vehtari, Simpson, Gelman, Yao and Gabry: the shape of the tail of some importance ratios,
// which are given by their logarithms. Above 0.7 the draws cannot stand for the target's tails. It is 0 if the ratios
// are constant to rounding, and +Inf if there are too few to tell.
func ParetoShape(logRatios []float64) float64 {
	const (
		rounding   = 1e-5 // the range of log ratios within which they have no tail
		leastTail  = 5
		priorDraws = 10 // the weight of a prior, which steadies a short tail
		priorShape = 0.5
	)
	sorted := slices.Sorted(slices.Values(logRatios))
	if len(sorted) > 0 && sorted[len(sorted)-1]-sorted[0] <= rounding {
		return 0
	}

	tail := excesses(sorted)
	if len(tail) < leastTail {
		return math.Inf(1)
	}
	n := float64(len(tail))
	return (n*tailShape(tail) + priorDraws*priorShape) / (n + priorDraws)
}

// excesses returns by how much the largest min(n/5, 3√n) of n ratios exceed the next, in units of the largest. They
// are given by their ascending logarithms.
func excesses(sorted []float64) (tail []float64) {
	n := float64(len(sorted))
	from := len(sorted) - int(min(n/5, 3*math.Sqrt(n)))
	if from < 1 {
		return nil
	}

	largest := sorted[len(sorted)-1]
	cut := max(sorted[from-1]-largest, math.Log(0x1p-1022))
	for _, r := range sorted[from:] {
		if r-largest > cut {
			tail = append(tail, math.Exp(r-largest)-math.Exp(cut))
		}
	}
	return tail
}

// tailShape fits a generalised Pareto distribution to ascending excesses x. Given θ, the likeliest shape is the mean of
// log(1 − θx). It takes θ's posterior mean over the grid of Zhang and Stephens (2009).
func tailShape(x []float64) float64 {
	n := float64(len(x))
	shape := func(theta float64) (mean float64) {
		for _, excess := range x {
			mean += math.Log1p(-theta*excess) / n
		}
		return mean
	}

	grid := make([]float64, 30+int(math.Sqrt(n)))
	likelihoods := make([]float64, len(grid))
	quartile := x[int(n/4+0.5)-1]
	for j := range grid {
		grid[j] = 1/x[len(x)-1] + (1-math.Sqrt(float64(len(grid))/(float64(j)+0.5)))/(3*quartile)
		k := shape(grid[j])
		likelihoods[j] = n * (math.Log(-grid[j]/k) - k - 1)
	}

	var theta float64
	total := floats.LogSumExp(likelihoods)
	for j, likelihood := range likelihoods {
		theta += grid[j] * math.Exp(likelihood-total)
	}
	return shape(theta)
}
