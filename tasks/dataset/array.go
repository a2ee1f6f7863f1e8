package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/npy"
	"github.com/spdopt/spdopt/tasks/dataset/internal/sheet"
)

// Array is an n-dimensional array of numbers in row-major order.
type Array struct {
	Shape []int
	Data  []float64
}

// Check reports an error unless Data has as many values as Shape calls for.
func (a Array) Check() error { return npy.CheckLength(a.Shape, 8, len(a.Data)) }

// Array reads a .npy, .npz, IDX, CSV or TSV file. The path "file.npz:key" picks one array of several; without a key it
// is the only one, or else the one named x or data. Values in a binary file come back as they are, NaN included.
func (r Reader) Array(path string) (Array, error) {
	return read(r, path, dataKeys, func(in input) (Array, error) { return in.array(anyShape, nil) })
}

// Parts is [Reader.Array], but also reads complex numbers, and says so. The last axis then has twice the length, with
// the real and the imaginary part of each number side by side.
func (r Reader) Parts(path string) (a Array, isComplex bool, err error) { return r.parts(path, nil) }

// Epochs is [Reader.Parts] for epochs. The rows of a text file are channels, or its columns are if it is transposed,
// and their names are matched to [Reader.Variables].
func (r Reader) Epochs(path string, transposed bool) (a Array, isComplex bool, err error) {
	return r.parts(path, func(t sheet.Table) error {
		return t.ArrangeChannels((*sheet.Variables)(r.Variables), transposed)
	})
}

func (r Reader) parts(path string, arrange func(sheet.Table) error) (a Array, isComplex bool, err error) {
	a, err = read(r, path, dataKeys, func(in input) (Array, error) {
		isComplex = in.Array.IsComplex() && len(in.Array.Shape) > 0
		if isComplex {
			return in.complexParts()
		}
		return in.array(anyShape, arrange)
	})
	return a, isComplex, err
}

func anyShape([]int) error { return nil }

// array decodes real numbers, provided that accept likes their shape. If arrange is not nil, it may move the entries of
// a text file by their names.
func (in input) array(accept func(shape []int) error, arrange func(sheet.Table) error) (Array, error) {
	if in.Array != nil {
		if len(in.Drop) > 0 && !in.DropIfPresent {
			return Array{}, errors.New("is an array, not a table, so no columns can be left out of it")
		}
		if err := accept(in.Array.Shape); err != nil {
			return Array{}, err
		}
		return in.numbers()
	}

	t, err := sheet.ReadTable(in.File, in.Settings, sheet.AsArray)
	if err != nil {
		return Array{}, err
	}
	n, d := t.Rows.Dims()
	if err := accept([]int{n, d}); err != nil {
		if t.Columns == nil && accept([]int{n - 1, d}) == nil {
			err = fmt.Errorf("%w; if the first row is a header, %w", err, sheet.SayHeader)
		}
		return Array{}, err
	}

	if arrange != nil {
		err = arrange(t)
	}
	return Array{Shape: []int{n, d}, Data: t.Rows.RawMatrix().Data}, err
}

// numbers decodes a binary array of real numbers.
func (in input) numbers() (Array, error) {
	if err := in.Array.CheckReal(); err != nil {
		return Array{}, err
	}
	values, err := in.Values(in.Admit)
	if err != nil {
		return Array{}, err
	}
	data, err := values.Floats()
	return Array{Shape: values.Shape, Data: data}, err
}

func (in input) complexParts() (Array, error) {
	shape := slices.Clone(in.Array.Shape)
	shape[len(shape)-1] *= 2
	n, err := npy.Count(shape, 8)
	if err = cmp.Or(err, in.Admit(memory.Table(n, 1))); err != nil {
		return Array{}, err
	}
	values, err := in.Values(in.Admit)
	if err != nil {
		return Array{}, err
	}

	parts := make([]float64, n)
	err = values.Complexes(func(at int, z complex128) { parts[2*at], parts[2*at+1] = real(z), imag(z) })
	return Array{Shape: shape, Data: parts}, err
}
