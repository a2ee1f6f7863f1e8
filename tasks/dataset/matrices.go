package dataset

import (
	"cmp"
	"fmt"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/npy"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset/internal/sheet"
	"github.com/spdopt/spdopt/tasks/dataset/internal/source"
)

// ReadMatrices reads a stack of shape (n, d, d), or one matrix of shape (d, d). They must be finite
// and symmetric up to rounding, and come back exactly symmetric. Whether they are positive definite
// is left to [spd.Validate].
func ReadMatrices(path string) (batch.Matrices, error) { return Reader{}.Matrices(path) }

// Matrices is [ReadMatrices].
func (r Reader) Matrices(path string) (batch.Matrices, error) {
	return read(r, path, dataKeys, input.matrices)
}

// Stack is [Reader.Matrices], but also reads complex matrices, which must be Hermitian.
func (r Reader) Stack(path string) (spd.Matrices, error) {
	return read(r, path, dataKeys, func(in input) (spd.Matrices, error) {
		if in.Array.IsComplex() {
			forms, err := in.realForms()
			return spd.Of(forms, true), err
		}
		x, err := in.matrices()
		return spd.Of(x, false), err
	})
}

// OpenStack is [Reader.Stack], but leaves a large one where it is: see [spd.Outside]. That takes a plain .npy file of
// float64 or float32, in C order and little-endian. It may have any length, and stays open as long as the stack is in
// use. Reading fails once the file has been written to.
func (r Reader) OpenStack(path string) (spd.Matrices, error) {
	if len(r.Drop) == 0 {
		if x, ok := source.OpenLarge(path); ok {
			return x, nil
		}
	}
	return r.Stack(path) // which reports any fault
}

func (in input) matrices() (batch.Matrices, error) {
	in.Note = nil // only a table that was read rightly comes out square and symmetric
	a, err := in.array(squareShape, func(t sheet.Table) error { return t.ArrangeSquare(in.Variables) })
	if err != nil {
		return batch.Matrices{}, err
	}

	d := a.Shape[len(a.Shape)-1]
	m := batch.Of(a.Data, len(a.Data)/(d*d), d, d)
	return m, spd.Symmetrize(m)
}

func (in input) realForms() (batch.Matrices, error) {
	const bytesEach = 16 + 4*8 // a complex number, and its block of the real form
	h := in.Array
	n, err := npy.Count(h.Shape, 16)
	if err = cmp.Or(squareShape(h.Shape), err); err != nil {
		return batch.Matrices{}, err
	}
	if cutOff := in.Size >= 0 && in.Size < int64(n*h.Size); !cutOff { // which is the better message
		if err := in.Admit(bytesEach * float64(n)); err != nil {
			return batch.Matrices{}, err
		}
	}
	values, err := in.Values(in.Admit)
	if err != nil {
		return batch.Matrices{}, err
	}

	d := h.Shape[len(h.Shape)-1]
	z := spd.Hermitian{N: n / (d * d), Dim: d, Data: make([]complex128, n)}
	if err := values.Complexes(func(at int, v complex128) { z.Data[at] = v }); err != nil {
		return batch.Matrices{}, err
	}
	return z.Real()
}

func squareShape(shape []int) error {
	n := len(shape)
	switch {
	case n == 3 && shape[0] == shape[1] && shape[1] != shape[2]:
		return fmt.Errorf("has shape %s, not (n, d, d); "+
			"if the last axis counts matrices, move it first with numpy.moveaxis(x, 2, 0)", npy.Tuple(shape))
	case n == 3 && shape[1] != shape[2]:
		return fmt.Errorf("has shape %s, not (n, d, d); "+
			"if these are epochs, take their covariances first, as spdopt cov does", npy.Tuple(shape))
	case n < 2 || n > 3 || shape[n-1] != shape[n-2]:
		return fmt.Errorf("has shape %s; square matrices are needed, of shape (n, d, d) or (d, d)", npy.Tuple(shape))
	case shape[n-1] > memory.MaxDim:
		return fmt.Errorf("the matrices have size %d; the limit is %d", shape[n-1], memory.MaxDim)
	}
	return nil
}
