package vi

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
)

// A Bound is an estimate of E[log p − log q] under q, which is at most the logarithm of p's integral. If p is not
// finite in places, it is that of q with those cut out.
type Bound struct {
	Value float64
	Error float64 // the standard error of Value
	Share float64 // of q's mass, at which p is finite
}

// sure is the number of standard errors that chance does not reach.
const sure = 4

func (s sample) bound() Bound {
	var share, sum float64
	for i, ratio := range s.ratios {
		if num.Finite(ratio) {
			share += s.weights[i]
			sum += s.weights[i] * ratio
		}
	}
	if share == 0 {
		return Bound{Value: math.Inf(-1), Error: math.Inf(1)}
	}

	mean := sum / share
	byPair := make([]float64, len(s.ratios)/2)
	for i, ratio := range s.ratios {
		if num.Finite(ratio) {
			byPair[i/2] += s.weights[i] * (ratio - mean) / share
		}
	}

	// What is left of q has the density q/share, so its log ratios are those of q plus log(share).
	return Bound{Value: mean + math.Log(share), Error: floats.Norm(byPair, 2), Share: share}
}

// with returns the mean of two independent estimates.
func (b Bound) with(other Bound) Bound {
	return Bound{
		Value: (b.Value + other.Value) / 2,
		Error: math.Hypot(b.Error, other.Error) / 2,
		Share: (b.Share + other.Share) / 2,
	}
}

// merit is what Gaussians are ranked by. It charges for the mass that is cut out, as the steps do, since a very wide
// Gaussian would otherwise be a perfect fit to a density that is flat between two bounds.
func (b Bound) merit() float64 { return b.Value + inwardPull*math.Log(b.Share) }

// clearlyBeats reports whether b is higher than another by more than chance and rounding give.
func (b Bound) clearlyBeats(other Bound) bool {
	const negligible = 0.02
	return b.merit() > other.merit()+negligible+sure*math.Hypot(b.Error, other.Error)
}
