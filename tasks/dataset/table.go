package dataset

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/spd"
)

const defaultLabel = "label"

// Table is a matrix of finite numbers with one sample in each row.
type Table struct {
	Rows    *mat.Dense
	Columns []string // the names of Rows' columns; nil if the file has no header
	Labels  Labels   // empty if the file has no label column
	Notes   []string // what the reader changed or left out, such as an index column, to be shown to the user
}

// ReadTable reads a CSV or TSV file, or a binary array with one sample along its first axis (further
// axes, such as those of images, are flattened). The column named labelColumn, in any case, gives
// the labels. The default is "label", which alone need not be there. Images of bytes in an IDX file,
// as MNIST's are, come back divided by 255.
func ReadTable(path, labelColumn string) (Table, error) {
	var t Table
	err := read(path, dataKeys, func(s source) (err error) {
		t, err = s.table(labelColumn)
		return err
	})
	for i, note := range t.Notes {
		t.Notes[i] = path + ": " + note
	}
	return t, err
}

func (s source) table(labelColumn string) (Table, error) {
	labelColumn = cmp.Or(strings.TrimSpace(labelColumn), defaultLabel)
	required := labelColumn != defaultLabel
	if s.column != "" {
		return Table{}, fmt.Errorf("is a table, and only labels can be picked from one by :%s", s.column)
	}
	if s.binary == nil {
		sheet, err := s.sheet()
		if err != nil {
			return Table{}, err
		}
		return sheet.table(labelColumn, required)
	}
	if required {
		return Table{}, fmt.Errorf("is an array, which has no column %q; give the labels in a file of their own", labelColumn)
	}
	var columns int
	a, err := s.array(func(shape []int) (err error) {
		if len(shape) == 0 {
			return errors.New("holds a single number, not a table")
		}
		if columns, err = count(shape[1:], 8); err == nil && columns > MaxDim {
			return tooWide(columns)
		}
		return err
	})
	if err != nil {
		return Table{}, err
	}
	if i := firstNonFinite(a.Data); i >= 0 {
		return Table{}, fmt.Errorf("row %d, column %d: %v is not a finite number; fill in a value or remove the row", i/columns+1, i%columns+1, a.Data[i])
	}
	t := Table{Rows: mat.NewDense(a.Shape[0], columns, a.Data)}
	if h := s.binary; h.idx && h.kind == 'u' && len(h.shape) > 2 {
		for i := range a.Data {
			a.Data[i] /= 255
		}
		t.Notes = []string{"divided the pixels by 255"}
	} else if len(a.Shape) == 3 && a.Shape[1] == a.Shape[2] {
		t.Notes = []string{fmt.Sprintf("read each %d×%[1]d matrix as a row of %d plain features, not as an SPD matrix", a.Shape[1], columns)}
	}
	return t, nil
}

func (s *sheet) table(labelColumn string, required bool) (Table, error) {
	l, err := s.layout(labelColumn)
	if err != nil {
		return Table{}, err
	}
	if required && l.label < 0 {
		return Table{}, noColumn(labelColumn, l.header.cells)
	}
	// A number and its separator take two bytes at least, which bounds the room that blank lines can claim.
	room := min((bytes.Count(s.text, []byte("\n"))+1)*len(l.features), len(s.text)/2+1)
	var (
		data    = make([]float64, 0, room)
		labels  labelReader
		numbers numberReader
	)
	err = s.each(func(r row) error {
		if r.line < l.start {
			return nil
		}
		if err := l.checkWidth(r); err != nil {
			return err
		}
		for _, j := range l.features {
			v, err := numbers.read(r.cell(j), r.line)
			if err != nil {
				return fmt.Errorf("line %d, %s: %w", r.line, l.column(j), err)
			}
			data = append(data, v)
		}
		if l.label < 0 {
			return nil
		}
		return labels.add(r.cell(l.label), r.line)
	})
	if err == nil && len(data) == 0 {
		err = errors.New("has a header but no rows")
	}
	if err = cmp.Or(err, numbers.check(s.separator)); err != nil {
		return Table{}, err
	}
	t := Table{Rows: mat.NewDense(len(data)/len(l.features), len(l.features), data)}
	t.Columns, t.Notes = l.describe(s.sample[0].line)
	if t.Labels, err = labels.finish(); err != nil {
		return Table{}, err
	}
	t.Notes = append(t.Notes, t.Labels.Notes()...)
	return t, nil
}

func noColumn(name string, header []string) error {
	if len(header) == 0 {
		return fmt.Errorf("has no header, and so no column %q", name)
	}
	return fmt.Errorf("has no column %q; its columns are %.300s", name, strings.Join(header, ", "))
}

// checkWidth fails if the row has a value outside the table's columns.
func (l layout) checkWidth(r row) error {
	next := 0
	for j, cell := range r.cells {
		switch {
		case next < len(l.features) && l.features[next] == j:
			next++
		case cell != "" && j != l.label && !slices.Contains(l.indexes, j) && !slices.Contains(l.remarks, j):
			return fmt.Errorf("line %d has %.40q in column %d, where other rows have nothing; look for a stray separator or a decimal comma", r.line, cell, j+1)
		}
	}
	return nil
}

func (l layout) describe(firstLine int) (columns, notes []string) {
	if top := cmp.Or(l.header.line, l.start); firstLine < top {
		notes = append(notes, fmt.Sprintf("left out what stands above the table, which starts on line %d", top))
	}
	if l.header.line == 0 {
		return nil, notes
	}
	for _, j := range l.features {
		columns = append(columns, strings.ToValidUTF8(l.header.cell(j), "\ufffd"))
	}
	for _, j := range l.remarks {
		notes = append(notes, fmt.Sprintf("left out %s, which holds text", l.column(j)))
	}
	for _, j := range l.indexes {
		notes = append(notes, fmt.Sprintf("left out %s, which is an index of the rows", l.column(j)))
	}
	if i := slices.IndexFunc(columns, func(name string) bool { return indexFold(labelHeaders, name) >= 0 }); i >= 0 && l.label < 0 {
		notes = append(notes, fmt.Sprintf("column %q counts as a feature; if it holds the labels, pass --label-column %[1]q", columns[i]))
	}
	return columns, notes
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
	if t.Columns == nil || columns == nil || slices.Equal(t.Columns, columns) {
		return t, nil
	}
	if len(t.Columns) != len(columns) {
		return Table{}, spd.Inputf("the table has %d columns, but %d are expected: %.300s", len(t.Columns), len(columns), strings.Join(columns, ", "))
	}
	n, d := t.Rows.Dims()
	ordered, unused := mat.NewDense(n, d, nil), slices.Clone(t.Columns)
	for to, name := range columns {
		from := indexFold(unused, name)
		if from < 0 {
			from = slices.IndexFunc(unused, func(other string) bool {
				return strings.EqualFold(strings.ReplaceAll(other, " ", "_"), strings.ReplaceAll(name, " ", "_"))
			})
		}
		if from < 0 {
			return Table{}, spd.Inputf("the table %w", noColumn(name, t.Columns))
		}
		unused[from] = "\x00" // so that a repeated name takes the next such column
		ordered.SetCol(to, mat.Col(nil, from, t.Rows))
	}
	t.Rows, t.Columns = ordered, columns
	return t, nil
}
