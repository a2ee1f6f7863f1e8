package model

import (
	_ "embed"
	"math"
	"slices"
	"sync"

	"github.com/spdopt/spdopt/model/archive"
)

// generalFile is what `metatrain --arch general` writes.
//
//go:embed general.safetensors
var generalFile []byte

var pretrained = sync.OnceValues(func() (*Learned, error) {
	f, err := archive.Parse(generalFile)
	if err != nil {
		return nil, err
	}
	return decode(f)
})

// Pretrained returns the [General] optimizer with the weights that ship with this package.
func Pretrained() (*Learned, error) { return pretrained() }

// generalWeights start the optimizer as a simple hand-made one, which raises η while successive gradients
// agree and lowers it when they do not.
func generalWeights(frameOnly bool, seed uint64) []float64 {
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
	weights := slices.Concat(x.Data, h.Data, out.Data, normalWeight("out.h", 0.01, seed, generalUnits, frameOutputs).Data)
	if frameOnly {
		return weights
	}
	return widened(weights)
}

// widened carries weights of the frame-only rule over to the whole one. The features and outputs that they
// lack get zeros, but for a left step that starts modest.
func widened(weights []float64) (wide []float64) {
	to := generalRule(false).Weights
	for i, from := range generalRule(true).Weights {
		w, last := newWeight(from.Name, to[i].Shape...), len(from.Shape)-1
		rows, cols, wideRows, wideCols := from.Shape[last-1], from.Shape[last], w.Shape[last-1], w.Shape[last]
		for row := range count(from.Shape) / cols {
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

// Widened returns a frame-only [General] optimizer with the left step and averaging added, as a start for
// training. It returns any other optimizer as it is.
func (o *Learned) Widened() *Learned {
	if !o.architecture.FrameOnly {
		return o
	}
	wide := &Learned{architecture: Architecture{Name: General}, rule: generalRule(false), weights: widened(o.weights)}
	wide.rule = wide.over(wide.weights)
	return wide
}
