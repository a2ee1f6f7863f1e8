package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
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
// as MNIST's are, come back divided by 255. A [Reader] takes further settings.
func ReadTable(path, labelColumn string) (Table, error) {
	return Reader{LabelColumn: labelColumn}.Table(path)
}

func (s source) table() (Table, error) {
	if s.binary == nil {
		return s.textTable(true)
	}
	shape := s.binary.shape
	if s.labelName() != defaultLabel {
		return Table{}, fmt.Errorf("is an array, which has no column %q; give the labels in a file of their own", s.labelName())
	}
	if len(shape) == 0 {
		return Table{}, errors.New("holds a single number, not a table")
	}
	width, err := count(shape[1:], 8)
	if err == nil && width > MaxDim {
		err = tooWide(width)
	}
	dropped, errDrop := s.dropped(nil, width)
	if err = cmp.Or(err, errDrop); err != nil {
		return Table{}, err
	}
	var l layout
	for j := range width {
		if _, ok := dropped[j]; !ok {
			l.features = append(l.features, j)
		}
	}
	if width > 0 && len(l.features) == 0 {
		return Table{}, errors.New("has no columns besides those left out")
	}
	a, err := s.numbers()
	if err != nil {
		return Table{}, err
	}
	kept := a.Data[:0]
	for i := range shape[0] {
		for _, j := range l.features {
			v := a.Data[i*width+j]
			if v-v != 0 {
				return Table{}, fmt.Errorf("row %d, column %d: %v is not a finite number; fill in a value or remove the row", i+1, j+1, v)
			}
			kept = append(kept, v)
		}
	}
	t := Table{Rows: mat.NewDense(shape[0], len(l.features), kept)}
	if h := s.binary; h.idx && h.kind == 'u' && len(shape) > 2 {
		for i := range kept {
			kept[i] /= 255
		}
		s.notef("divided the pixels by 255")
	} else if len(shape) == 3 && shape[1] == shape[2] {
		s.notef("read each %d×%[1]d matrix as a row of %d plain features, not as an SPD matrix", shape[1], width)
	}
	s.noteRowNumbers(l, t.Rows)
	return t, nil
}

// textTable reads row by row. Labelled says that the caller has a use for labels.
func (s source) textTable(labelled bool) (Table, error) {
	if s.column != "" {
		return Table{}, fmt.Errorf("is a table, and only labels can be picked from one by :%s", s.column)
	}
	sheet, err := s.sheet()
	if err != nil {
		return Table{}, err
	}
	l, err := sheet.layout(labelled)
	if err != nil {
		return Table{}, err
	}
	var (
		d       = len(l.features)
		data    []float64
		labels  labelReader
		numbers numberReader
	)
	err = sheet.each(l.start, func(r row) (err error) {
		if data, err = s.roomForRow(data, d, &labels); err == nil {
			err = l.checkWidth(r)
		}
		if err != nil {
			return err
		}
		for _, j := range l.features {
			v, err := numbers.read(r.cell(j), r.line)
			if err != nil {
				err = fmt.Errorf("line %d, %s: %w", r.line, l.column(j), err)
				if r.line == l.start {
					err = sheet.doubtHeader(l, err)
				}
				return err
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
	if err = cmp.Or(err, numbers.check(sheet.separator)); err != nil {
		return Table{}, err
	}
	t := Table{Rows: mat.NewDense(len(data)/d, d, data)}
	if t.Labels, err = labels.finish(); err != nil {
		return Table{}, err
	}
	for _, j := range l.features {
		if l.header.line > 0 {
			t.Columns = append(t.Columns, strings.ToValidUTF8(l.header.cell(j), "\ufffd"))
		}
	}
	sheet.noteLayout(l, t.Rows, labelled)
	s.noteLabels(t.Labels)
	return t, s.admit(8*float64(cap(data))+labels.memory(), len(data)/d, d)
}

// roomForRow makes room for d more numbers: at once for all the rows, if the file lets them be counted.
func (s source) roomForRow(data []float64, d int, labels *labelReader) ([]float64, error) {
	n := len(data) / d
	if len(data)+d <= cap(data) {
		if n%(1<<16) != 0 {
			return data, nil
		}
		return data, s.admit(8*float64(cap(data))+labels.memory(), n, d) // each label may be a new name
	}
	rows, room := n+1, n+max(n/2, 16)
	if n == 0 {
		rows = max(rows, s.mostRows(d))
		room = max(room, rows)
	}
	_, err := count([]int{room, d}, 8)
	if err = cmp.Or(err, s.admit(8*float64(n+room)*float64(d)+labels.memory(), rows, d)); err != nil {
		return data, err
	}
	return append(make([]float64, 0, room*d), data...), nil
}

// checkWidth fails if the row has a value outside the table's columns.
func (l layout) checkWidth(r row) error {
	next := 0
	for j, cell := range r.cells {
		switch {
		case next < len(l.features) && l.features[next] == j:
			next++
		case cell != "" && j != l.label && !l.leavesOut(j):
			return fmt.Errorf("line %d has %.40q in column %d, where other rows have nothing; look for a stray separator or a decimal comma", r.line, cell, j+1)
		}
	}
	return nil
}

func (l layout) leavesOut(j int) bool {
	_, ok := l.unused[j]
	return ok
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
		err := fault.Inputf("the table has %d columns, but %d are expected: %.300s", len(t.Columns), len(columns), strings.Join(columns, ", "))
		extra := slices.DeleteFunc(slices.Clone(t.Columns), func(name string) bool { return indexFold(columns, name) >= 0 })
		if len(t.Columns)-len(extra) == len(columns) && !slices.ContainsFunc(extra, func(name string) bool { return name == "" || strings.Contains(name, ",") }) {
			err = fmt.Errorf("%w; to leave out the others, %w", err, dropColumns(strings.Join(extra, ",")))
		}
		return Table{}, err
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
			return Table{}, fault.Inputf("the table %w", noColumn(name, t.Columns))
		}
		unused[from] = "\x00" // so that a repeated name takes the next such column
		ordered.SetCol(to, mat.Col(nil, from, t.Rows))
	}
	t.Rows, t.Columns = ordered, columns
	return t, nil
}
