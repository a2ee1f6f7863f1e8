// Package dataset reads and writes the files that users bring: arrays (.npy, .npz, IDX), tables and
// labels (CSV, TSV), and images. It also prepares them (principal components, splits, texture
// descriptors) and embeds two small data sets.
//
// A file's format is told from its content, not its name, and any file may be gzipped. Every error
// that a file causes names it and matches [spd.ErrInput].
package dataset

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/names"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

const (
	// MaxDim is the most rows of a matrix, and the most columns of a table, that the readers accept.
	MaxDim = memory.MaxDim
	// MaxBytes is the most that one file may decode to, at eight bytes a number.
	MaxBytes = memory.MaxBytes
)

// Array is an n-dimensional array of numbers in row-major order.
type Array struct {
	Shape []int
	Data  []float64
}

// ReadMatrices reads a stack of shape (n, d, d), or one matrix of shape (d, d). They must be finite
// and symmetric up to rounding, and come back exactly symmetric. Whether they are positive definite
// is left to [spd.Validate].
func ReadMatrices(path string) (batch.Matrices, error) { return Reader{}.Matrices(path) }

func anyShape([]int) error { return nil }

// array decodes the source, provided that accept likes its shape.
func (s source) array(accept func(shape []int) error) (Array, error) {
	return s.arrangedArray(accept, func(textTable) error { return nil })
}

// arrangedArray is array, but lets arrange move the entries of a text file by their names.
func (s source) arrangedArray(accept func(shape []int) error, arrange func(textTable) error) (Array, error) {
	if s.binary != nil {
		if len(s.Drop) > 0 && !s.DropIfPresent {
			return Array{}, errors.New("is an array, not a table, so no columns can be left out of it")
		}
		if err := accept(s.binary.shape); err != nil {
			return Array{}, err
		}
		return s.numbers()
	}

	t, err := s.textTable(asArray)
	if err != nil {
		return Array{}, err
	}
	n, d := t.Rows.Dims()
	if err := accept([]int{n, d}); err != nil {
		if t.Columns == nil && accept([]int{n - 1, d}) == nil {
			err = fmt.Errorf("%w; if the first row is a header, %w", err, sayHeader)
		}
		return Array{}, err
	}
	return Array{Shape: []int{n, d}, Data: t.Rows.RawMatrix().Data}, arrange(t)
}

func (s source) matrices() (batch.Matrices, error) {
	s.Note = nil // only a table that was read rightly comes out square and symmetric
	a, err := s.arrangedArray(squareShape, func(t textTable) error {
		m := Named{Matrix: t.Rows, Columns: t.Columns, Rows: t.index.variables(t.Columns)}
		order, _, err := names.Edges(m.Columns, m.Rows)
		if err != nil {
			return err
		}
		arrangeRows(m.Matrix, order)
		m.Rows = names.Pick(m.Rows, order)
		return m.follow(s.Variables)
	})
	if err != nil {
		return batch.Matrices{}, err
	}

	d := a.Shape[len(a.Shape)-1]
	m := batch.Of(a.Data, len(a.Data)/(d*d), d, d)
	return m, spd.Symmetrize(m)
}

func squareShape(shape []int) error {
	n := len(shape)
	switch {
	case n == 3 && shape[0] == shape[1] && shape[1] != shape[2]:
		return fmt.Errorf("has shape %s, not (n, d, d); "+
			"if the last axis counts matrices, move it first with numpy.moveaxis(x, 2, 0)", tuple(shape))
	case n == 3 && shape[1] != shape[2]:
		return fmt.Errorf("has shape %s, not (n, d, d); "+
			"if these are epochs, take their covariances first, as spdopt cov does", tuple(shape))
	case n < 2 || n > 3 || shape[n-1] != shape[n-2]:
		return fmt.Errorf("has shape %s; square matrices are needed, of shape (n, d, d) or (d, d)", tuple(shape))
	case shape[n-1] > MaxDim:
		return fmt.Errorf("the matrices have size %d; the limit is %d", shape[n-1], MaxDim)
	}
	return nil
}

// Check reports an error unless Data has as many values as Shape calls for.
func (a Array) Check() error {
	if n, err := count(a.Shape, 8); err != nil || n != len(a.Data) {
		return fault.Inputf("an array of shape %s cannot hold %d values", tuple(a.Shape), len(a.Data))
	}
	return nil
}

// count multiplies out a shape whose items take size bytes each, within MaxBytes.
func count(shape []int, size int) (int, error) {
	n := 1.0 // exact up to the limit, and cannot wrap round
	for _, length := range shape {
		if length < 0 {
			return 0, fmt.Errorf("has the impossible shape %s", tuple(shape))
		}
		n *= float64(length)
	}
	if bytes := n * float64(size); !(bytes <= float64(min(MaxBytes, math.MaxInt))) {
		return 0, fmt.Errorf("has shape %s, which takes %.4g GiB once decoded; the limit is %d GiB",
			tuple(shape), bytes/(1<<30), MaxBytes>>30)
	}
	return int(n), nil
}

// tuple writes a shape as Python does.
func tuple(shape []int) string {
	parts := make([]string, len(shape))
	for i, n := range shape {
		parts[i] = strconv.Itoa(n)
	}
	if len(parts) == 1 {
		return "(" + parts[0] + ",)"
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

func firstNonFinite(x []float64) int {
	for i, v := range x {
		if !(math.Abs(v) <= math.MaxFloat64) {
			return i
		}
	}
	return -1
}
