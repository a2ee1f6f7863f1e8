package dataset

import (
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/export"
	"github.com/spdopt/spdopt/internal/npy"
	"github.com/spdopt/spdopt/tasks/dataset/internal/sheet"
)

// Named is a square matrix with the names of its variables, where its file has them.
type Named struct {
	Matrix        *mat.Dense
	Corner        string   // the cell above the rows' names
	Columns, Rows []string // either may be nil
}

// Names returns a name for each variable, or nil.
func (m Named) Names() []string { return sheet.Named(m).Names() }

// Write saves the matrix as [WriteArray] does, and in text with its names.
func (m Named) Write(path string) error {
	switch {
	case !export.IsText(path) || m.Names() == nil:
		raw := mat.DenseCopyOf(m.Matrix).RawMatrix()
		return export.Array(path, raw.Data, raw.Rows, raw.Cols)
	case m.Rows == nil:
		return export.Table(path, m.Matrix, m.Columns, nil)
	}
	return export.Table(path, m.Matrix, append([]string{m.Corner}, m.Names()...), m.Rows)
}

// NamedMatrix reads one square matrix, which need not be symmetric. Text may have names along its top, its left edge or
// both. Rows that are named in another order are put in the columns'. If one triangle is left blank, it mirrors the
// other.
func (r Reader) NamedMatrix(path string) (Named, error) {
	return read(r, path, dataKeys, func(in input) (Named, error) {
		if in.Array == nil {
			m, err := sheet.ReadNamed(in.File, in.Settings)
			return Named(m), err
		}

		a, err := in.array(oneMatrix, nil)
		if err != nil {
			return Named{}, err
		}
		return Named{Matrix: mat.NewDense(a.Shape[1], a.Shape[1], a.Data)}, nil
	})
}

func oneMatrix(shape []int) error {
	if len(shape) == 3 && shape[0] != 1 {
		return fmt.Errorf("has shape %s, but one matrix is needed", npy.Tuple(shape))
	}
	return squareShape(shape)
}
