package rules

import (
	"math"
	"slices"

	"github.com/spdopt/spdopt/internal/num"
)

// generalWeights start the optimizer as a simple hand-made one, which raises η while successive gradients
// agree and lowers it when they do not.
func generalWeights(s Settings, seed uint64) []float64 {
	x := normalWeight("cell.x", 1/math.Sqrt(frameFeatures), seed, gates, frameFeatures, generalUnits)
	h := normalWeight("cell.h", 0.5/math.Sqrt(generalUnits), seed, gates, generalUnits, generalUnits)
	for unit := range generalUnits {
		x.Data[featureOne*generalUnits+unit] = 4 * float64(unit) / generalUnits // a range of memories
	}
	out := newWeight("out.x", frameFeatures, frameOutputs)
	out.Data[featureTurn*frameOutputs+outRate] = 0.5
	bias := out.Data[featureOne*frameOutputs:]
	bias[outMomentum], bias[outMemory], bias[outDrift], bias[outAverage] = -1, 1, -4, -1
	out.Data[featureAnisotropy*frameOutputs+outAverage] = -2
	weights := slices.Concat(
		x.Data,
		h.Data,
		out.Data,
		normalWeight("out.h", 0.01, seed, generalUnits, frameOutputs).Data,
	)
	if s.FrameOnly {
		return weights
	}
	return Widened(weights)
}

// Widened carries weights of the frame-only rule over to the whole one. The features and outputs that they
// lack get zeros, but for a left step that starts modest.
func Widened(weights []float64) (wide []float64) {
	to := generalRule(false).Weights
	for i, from := range generalRule(true).Weights {
		w, last := newWeight(from.Name, to[i].Shape...), len(from.Shape)-1
		rows, cols, wideRows, wideCols := from.Shape[last-1], from.Shape[last], w.Shape[last-1], w.Shape[last]
		for row := range num.Count(from.Shape) / cols {
			copy(w.Data[(row/rows*wideRows+row%rows)*wideCols:], weights[:cols])
			weights = weights[cols:]
		}
		if w.Name == "out.x" {
			w.Data[featureOne*outputs+outLeft] = -1
		}
		wide = append(wide, w.Data...)
	}
	return wide
}
