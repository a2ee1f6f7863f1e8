package dataset

import (
	"github.com/spdopt/spdopt/tasks/dataset/internal/sheet"
	"github.com/spdopt/spdopt/tasks/dataset/internal/source"
)

// VariableWeights reads a number for each of n variables: an array, a row that may have names above it, or a column
// that may have names beside it. Names are matched to [Reader.Variables], less those of [Reader.Drop].
func (r Reader) VariableWeights(path string, n int) ([]float64, error) {
	return r.weights(path, n, sheet.ReadVariableWeights)
}

// SampleWeights is [Reader.VariableWeights] for n samples, whose names are matched to [Reader.Samples].
func (r Reader) SampleWeights(path string, n int) ([]float64, error) {
	return r.weights(path, n, sheet.ReadSampleWeights)
}

func (r Reader) weights(
	path string, n int, fromText func(source.File, sheet.Settings, int) ([]float64, error),
) ([]float64, error) {
	r.Note = nil // their number shows whether they were read rightly
	return read(r, path, dataKeys, func(in input) ([]float64, error) {
		if in.Array == nil {
			return fromText(in.File, in.Settings, n)
		}
		a, err := in.array(anyShape, nil)
		return a.Data, err
	})
}
