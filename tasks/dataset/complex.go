package dataset

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

var errComplex = errors.New("holds complex numbers; only real ones can be used here")

// RealForms is [Reader.Matrices], but also reads complex matrices, which must be Hermitian. It returns those as
// their real forms, which [spd.HermitianOf] turns back, and says so.
func (r Reader) RealForms(path string) (x batch.Matrices, hermitian bool, err error) {
	x, err = read(r, path, dataKeys, func(s source) (batch.Matrices, error) {
		hermitian = s.binary != nil && s.binary.kind == 'c'
		if hermitian {
			return s.realForms()
		}
		return s.matrices()
	})
	return x, hermitian, err
}

func (s source) realForms() (batch.Matrices, error) {
	h := s.binary
	if err := squareShape(h.shape); err != nil {
		return batch.Matrices{}, err
	}
	n, err := count(h.shape, 16)
	if err != nil {
		return batch.Matrices{}, err
	}
	d := max(1, h.shape[len(h.shape)-1])
	if s.size < 0 || s.size >= int64(n*h.size) {
		err = s.admit(48 * float64(n))
	}
	if err != nil {
		return batch.Matrices{}, err
	}
	z := spd.Hermitian{N: n / (d * d), Dim: d}
	begin := func(n int) { z.Data = make([]complex128, n) }
	if err := s.complexNumbers(begin, func(at int, v complex128) { z.Data[at] = v }); err != nil {
		return batch.Matrices{}, err
	}
	return z.Real()
}

// complexNumbers tells begin how many there are, and then gives each to set, with its row-major place.
func (s source) complexNumbers(begin func(n int), set func(at int, v complex128)) error {
	h := s.binary
	n, body, err := s.checkSize()
	if err != nil {
		return err
	}
	begin(n)
	place, part := newWalk(h.shape, h.fortran), (&header{kind: 'f', size: h.size / 2}).converter()
	return h.chunks(body, n, func(chunk []byte) error {
		for ; len(chunk) > 0; chunk = chunk[h.size:] {
			set(place.next(), complex(part(chunk), part(chunk[h.size/2:])))
		}
		return nil
	})
}

// Parts is [Reader.Array], but also reads complex numbers, and says so. The last axis then has twice the length, with
// the real and the imaginary part of each number side by side.
func (r Reader) Parts(path string) (a Array, isComplex bool, err error) {
	return r.parts(path, func(textTable) error { return nil })
}

// Epochs is [Reader.Parts] for epochs. The rows of a text file are channels, or its columns are if it is transposed,
// and their names are matched to [Reader.Variables].
func (r Reader) Epochs(path string, transposed bool) (a Array, isComplex bool, err error) {
	return r.parts(path, func(t textTable) error {
		channels, arrange := t.index.variables(r.Variables.known()), arrangeRows
		if transposed {
			channels, arrange = t.Columns, arrangeColumns
		}
		order, err := r.Variables.order(channels)
		arrange(t.Rows, order)
		return err
	})
}

func (r Reader) parts(path string, arrange func(textTable) error) (a Array, isComplex bool, err error) {
	a, err = read(r, path, dataKeys, func(s source) (Array, error) {
		isComplex = s.binary != nil && s.binary.kind == 'c' && len(s.binary.shape) > 0
		if isComplex {
			return s.complexParts()
		}
		return s.arrangedArray(anyShape, arrange)
	})
	return a, isComplex, err
}

func (s source) complexParts() (Array, error) {
	a := Array{Shape: slices.Clone(s.binary.shape)}
	a.Shape[len(a.Shape)-1] *= 2
	n, err := count(a.Shape, 8)
	if err = cmp.Or(err, s.admit(8*float64(n))); err != nil {
		return a, err
	}

	err = s.complexNumbers(
		func(n int) { a.Data = make([]float64, 2*n) },
		func(at int, v complex128) { a.Data[2*at], a.Data[2*at+1] = real(v), imag(v) })
	return a, err
}

// WriteComplex saves an array as complex128, in the way of [WriteNPY].
func WriteComplex(path string, data []complex128, shape ...int) error {
	if n, err := count(shape, 16); err != nil || n != len(data) {
		return fault.Inputf("an array of shape %s cannot hold %d values", tuple(shape), len(data))
	}
	if err := CheckArrayName(path); err != nil || IsText(path) {
		return fault.Inputf("%s: complex numbers are saved as .npy or .npz", path)
	}
	return writeItems(path, "<c16", shape, data, func(to []byte, v complex128) []byte {
		return little.AppendUint64(little.AppendUint64(to, math.Float64bits(real(v))), math.Float64bits(imag(v)))
	})
}

// Stack is [Reader.RealForms] as one value.
func (r Reader) Stack(path string) (spd.Matrices, error) {
	x, hermitian, err := r.RealForms(path)
	return spd.Of(x, hermitian), err
}

// WriteStack saves real or complex matrices with the shape (n, d, d), or if single is set, one with the shape (d, d).
func WriteStack(path string, x spd.Matrices, single bool) error {
	shape := []int{x.Len(), x.Size(), x.Size()}
	if single {
		shape = shape[1:]
	}
	if x.IsHermitian() {
		return WriteComplex(path, spd.HermitianOf(x.Forms()).Data, shape...)
	}
	return WriteArray(path, Array{Shape: shape, Data: x.Forms().Data})
}
