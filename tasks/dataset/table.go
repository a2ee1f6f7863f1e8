package dataset

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/cell"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/names"
	"github.com/spdopt/spdopt/internal/npy"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks/dataset/internal/sheet"
)

// Table is a matrix of finite numbers with one sample in each row.
type Table struct {
	Rows    *mat.Dense
	Columns []string // the names of Rows' columns; nil if the file has no header
	Labels  Labels   // empty if the file has no label column
}

// ReadTable reads a CSV or TSV file, or a binary array with one sample along its first axis (further
// axes, such as those of images, are flattened). The column named labelColumn, in any case, gives
// the labels. The default is "label", which alone need not be there. Images of bytes in an IDX file,
// as MNIST's are, come back divided by 255. A [Reader] takes further settings.
func ReadTable(path, labelColumn string) (Table, error) {
	return Reader{LabelColumn: labelColumn}.Table(path)
}

// Table is [ReadTable].
func (r Reader) Table(path string) (Table, error) { return read(r, path, dataKeys, input.table) }

func (in input) table() (Table, error) {
	if in.Array != nil {
		return in.arrayTable()
	}
	t, err := sheet.ReadTable(in.File, in.Settings, sheet.AsTable)
	return Table{Rows: t.Rows, Columns: t.Columns, Labels: Labels(t.Labels)}, err
}

// arrayTable reads a binary array as a row for each entry of its first axis.
func (in input) arrayTable() (Table, error) {
	shape := in.Array.Shape
	if in.LabelName() != cell.LabelHeader {
		return Table{}, fmt.Errorf("is an array, which has no column %q; give the labels in a file of their own",
			in.LabelName())
	}
	if len(shape) == 0 {
		return Table{}, errors.New("holds a single number, not a table")
	}
	width, err := npy.Count(shape[1:], 8)
	if err != nil {
		return Table{}, err
	}
	features, err := in.KeptColumns(width)
	if err != nil {
		return Table{}, err
	}

	a, err := in.numbers()
	if err != nil {
		return Table{}, err
	}
	kept, err := keepColumns(a.Data, width, features)
	if err != nil {
		return Table{}, err
	}

	switch {
	case in.Array.IDX && in.Array.Kind == 'u' && len(shape) > 2:
		for i := range kept {
			kept[i] /= 255
		}
		in.Notef("divided the pixels by 255")
	case len(shape) == 3 && shape[1] == shape[2]:
		in.Notef("read each %d×%[1]d matrix as a row of %d plain features, not as an SPD matrix", shape[1], width)
	}
	rows := mat.NewDense(shape[0], len(features), kept)
	in.NoteRowNumbers(features, rows)
	return Table{Rows: rows}, nil
}

// keepColumns moves the listed columns together, in place, and checks that they are finite.
func keepColumns(data []float64, width int, columns []int) ([]float64, error) {
	kept := data[:0]
	for i := range len(data) / width {
		for _, j := range columns {
			v := data[i*width+j]
			if !num.Finite(v) {
				return nil, fmt.Errorf("row %d, column %d: %v is not a finite number; "+
					"fill in a value or remove the row", i+1, j+1, v)
			}
			kept = append(kept, v)
		}
	}
	return kept, nil
}

// Take copies the given rows, with their labels, into a new table. There must be at least one.
func (t Table) Take(rows []int) Table {
	_, columns := t.Rows.Dims()
	taken := mat.NewDense(len(rows), columns, nil)
	for i, r := range rows {
		taken.SetRow(i, t.Rows.RawRowView(r))
	}
	return Table{Rows: taken, Columns: t.Columns, Labels: t.Labels.Take(rows)}
}

// Reorder puts the columns in the order of another table's, such as the one a model was fitted on.
// Names match in any case, and with spaces for underscores. If either table has no names,
// the columns stay as they are.
func (t Table) Reorder(columns []string) (Table, error) {
	if t.Columns != nil && columns != nil && len(t.Columns) != len(columns) {
		return Table{}, wrongWidth(t.Columns, columns)
	}
	order, err := names.Order("column", columns, t.Columns)
	if err != nil {
		return Table{}, fmt.Errorf("the table %w", err)
	}

	if order != nil {
		t.Rows, t.Columns = mat.DenseCopyOf(t.Rows), columns
		sheet.ArrangeColumns(t.Rows, order)
	}
	return t, nil
}

func wrongWidth(have, want []string) error {
	err := fault.Inputf("the table has %d columns, but %d are expected: %.300s",
		len(have), len(want), strings.Join(want, ", "))

	extra := slices.DeleteFunc(slices.Clone(have), func(name string) bool { return cell.Find(want, name) >= 0 })
	unlistable := func(name string) bool { return name == "" || strings.Contains(name, ",") }
	if len(have)-len(extra) != len(want) || slices.ContainsFunc(extra, unlistable) {
		return err
	}
	return fmt.Errorf("%w; to leave out the others, %w", err, sheet.DropColumns(strings.Join(extra, ",")))
}
