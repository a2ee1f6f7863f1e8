// Package batch does dense linear algebra on stacks of small and medium matrices, with vector
// instructions where the processor has them.
//
// Functions write into a destination that the caller owns, which shares no memory with an operand
// unless the function allows it. They run on the calling goroutine, are safe for concurrent use,
// allocate nothing once warm, and panic with [mat.ErrShape] on mismatched shapes, as gonum does.
package batch

import (
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/kernel"
)

// Matrices is a stack of N matrices of one shape, stored row by row, one after another: the layout
// of a NumPy array of shape (N, Rows, Cols).
type Matrices struct {
	N, Rows, Cols int
	Data          []float64

	transposed bool // Data holds Cols×Rows matrices
}

// New returns n zero matrices.
func New(n, rows, cols int) Matrices {
	return Of(make([]float64, n*rows*cols), n, rows, cols)
}

// Of views data, which must hold exactly n·rows·cols values, as a stack.
func Of(data []float64, n, rows, cols int) Matrices {
	if n|rows|cols < 0 || len(data) != n*rows*cols {
		panic(mat.ErrShape)
	}
	return Matrices{N: n, Rows: rows, Cols: cols, Data: data}
}

// Identity returns n identity matrices of size d×d.
func Identity(n, d int) Matrices {
	m := New(n, d, d)
	for i := range n {
		for j := range d {
			m.At(i)[j*d+j] = 1
		}
	}
	return m
}

// T views each matrix as its transpose. The view serves as an operand of the products, and Clone
// turns it into an ordinary stack; it cannot be a destination.
func (m Matrices) T() Matrices {
	m.Rows, m.Cols = m.Cols, m.Rows
	m.transposed = !m.transposed
	return m
}

// Slice views matrices i up to but not including j.
func (m Matrices) Slice(i, j int) Matrices {
	size := m.Rows * m.Cols
	m.N, m.Data = j-i, m.Data[i*size:j*size:len(m.Data)]
	return m
}

// At views the stored values of matrix i.
func (m Matrices) At(i int) []float64 {
	size := m.Rows * m.Cols
	return m.Data[i*size : (i+1)*size : len(m.Data)][:size:size]
}

// Sym views matrix i as a gonum symmetric matrix. Gonum reads and writes its upper triangle only.
func (m Matrices) Sym(i int) *mat.SymDense {
	return mat.NewSymDense(m.Rows, m.At(i))
}

// Clone returns a copy that shares no memory with m.
func (m Matrices) Clone() Matrices {
	if m.transposed {
		c := New(m.N, m.Rows, m.Cols)
		kernel.Transpose(c.Data, m.Data, m.N, m.Cols, m.Rows)
		return c
	}
	m.Data = slices.Clone(m.Data)
	return m
}

// mustBeSquareLike panics unless m and other are ordinary stacks of square matrices of one shape.
func (m *Matrices) mustBeSquareLike(other *Matrices) {
	size := m.N * m.Rows * m.Rows
	if m.N != other.N || m.Rows != m.Cols || m.Rows != other.Rows || m.Rows != other.Cols ||
		len(m.Data) != size || len(other.Data) != size || m.transposed || other.transposed {
		panic(mat.ErrShape)
	}
}

// Take returns a copy of the listed matrices of m, which is not a transposed view.
func (m Matrices) Take(index []int) Matrices {
	taken := New(len(index), m.Rows, m.Cols)
	for to, from := range index {
		copy(taken.At(to), m.At(from))
	}
	return taken
}
