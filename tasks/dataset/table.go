package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/names"
)

const defaultLabel = "label"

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

func (s source) table() (Table, error) {
	if s.binary == nil {
		t, err := s.textTable(asTable)
		s.Samples.own(t.index)
		return t.Table, err
	}
	shape := s.binary.shape
	if s.labelName() != defaultLabel {
		return Table{}, fmt.Errorf("is an array, which has no column %q; give the labels in a file of their own",
			s.labelName())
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
				return Table{}, fmt.Errorf("row %d, column %d: %v is not a finite number; "+
					"fill in a value or remove the row", i+1, j+1, v)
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

// A tableUse says what the caller wants of a text table.
type tableUse int

const (
	asTable   tableUse = iota // its labels too
	asArray                   // its numbers
	asWeights                 // those, and any words beside them as their names
)

// A textTable is a table with the columns that may name its rows.
type textTable struct {
	Table
	index indexReader
}

// A tableReader collects a table row by row.
type tableReader struct {
	*sheet
	layout  layout
	data    []float64
	numbers numberReader
	labels  labelReader
	index   indexReader
}

func (s source) textTable(use tableUse) (textTable, error) {
	if s.column != "" {
		return textTable{}, fmt.Errorf("is a table, and only labels can be picked from one by :%s", s.column)
	}
	sheet, err := s.sheet()
	if err != nil {
		return textTable{}, err
	}
	l, err := sheet.layout(use == asTable)
	if err != nil {
		return textTable{}, err
	}

	r := tableReader{sheet: sheet, layout: l, index: sheet.tableIndexes(l, use)}
	err = sheet.each(l.start, r.add)
	if err == nil && len(r.data) == 0 {
		err = errors.New("has a header but no rows")
	}
	if err = cmp.Or(err, r.numbers.check(sheet.separator)); err != nil {
		return textTable{}, err
	}

	n, d := len(r.data)/len(l.features), len(l.features)
	t := Table{Rows: mat.NewDense(n, d, r.data)}
	if t.Labels, err = r.labels.finish(); err != nil {
		return textTable{}, err
	}
	for _, j := range l.features {
		if l.header.line > 0 {
			t.Columns = append(t.Columns, strings.ToValidUTF8(l.header.cell(j), "\ufffd"))
		}
	}

	sheet.noteLayout(l, t.Rows, use == asTable)
	s.noteLabels(t.Labels)
	return textTable{t, r.index}, s.admit(8*float64(cap(r.data)) + r.wordBytes())
}

func (t *tableReader) add(r row) error {
	l := t.layout
	if err := cmp.Or(t.makeRoom(), l.checkWidth(r)); err != nil {
		return err
	}

	for _, j := range l.features {
		v, err := t.numbers.read(r.cell(j), r.line)
		if err != nil {
			err = fmt.Errorf("line %d, %s: %w", r.line, l.column(j), err)
			if r.line == l.start {
				return t.doubtHeader(l, err)
			}
			return err
		}
		t.data = append(t.data, v)
	}

	t.index.add(r)
	if l.label < 0 {
		return nil
	}
	return t.labels.add(r.cell(l.label), r.line)
}

func (t *tableReader) wordBytes() float64 { return t.labels.memory() + t.index.bytes }

// makeRoom makes room for another row of numbers: at once for all the rows, if the file lets them be counted.
func (t *tableReader) makeRoom() error {
	d := len(t.layout.features)
	n := len(t.data) / d
	if len(t.data)+d <= cap(t.data) {
		if n%(1<<16) != 0 {
			return nil
		}
		return t.admit(8*float64(cap(t.data)) + t.wordBytes()) // each label may be a new name
	}

	rows, room := n+1, n+max(n/2, 16)
	if n == 0 {
		rows = max(rows, t.mostRows(d))
		room = max(room, rows)
	}
	_, err := count([]int{room, d}, 8)
	if err = cmp.Or(err, t.admit(8*float64(n+room)*float64(d)+t.wordBytes())); err != nil {
		return err
	}
	t.data = append(make([]float64, 0, room*d), t.data...)
	return nil
}

// checkWidth fails if the row has a value outside the table's columns.
func (l layout) checkWidth(r row) error {
	next := 0
	for j, cell := range r.cells {
		switch {
		case next < len(l.features) && l.features[next] == j:
			next++
		case cell != "" && j != l.label && !l.leavesOut(j):
			return fmt.Errorf("line %d has %.40q in column %d, where other rows have nothing; "+
				"look for a stray separator or a decimal comma", r.line, cell, j+1)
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
	if t.Columns != nil && columns != nil && len(t.Columns) != len(columns) {
		return Table{}, wrongWidth(t.Columns, columns)
	}
	order, err := names.Order("column", columns, t.Columns)
	if err != nil {
		return Table{}, fmt.Errorf("the table %w", err)
	}

	if order != nil {
		t.Rows, t.Columns = mat.DenseCopyOf(t.Rows), columns
		arrangeColumns(t.Rows, order)
	}
	return t, nil
}

func wrongWidth(have, want []string) error {
	err := fault.Inputf("the table has %d columns, but %d are expected: %.300s",
		len(have), len(want), strings.Join(want, ", "))

	extra := slices.DeleteFunc(slices.Clone(have), func(name string) bool { return indexFold(want, name) >= 0 })
	unlistable := func(name string) bool { return name == "" || strings.Contains(name, ",") }
	if len(have)-len(extra) != len(want) || slices.ContainsFunc(extra, unlistable) {
		return err
	}
	return fmt.Errorf("%w; to leave out the others, %w", err, dropColumns(strings.Join(extra, ",")))
}

// arrangeColumns puts the columns in an order of package names, in place.
func arrangeColumns(m *mat.Dense, order []int) {
	for i := range m.RawMatrix().Rows {
		m.SetRow(i, names.Pick(m.RawRowView(i), order))
	}
}

// arrangeRows is arrangeColumns for the rows.
func arrangeRows(m *mat.Dense, order []int) {
	if order != nil {
		m.PermuteRows(order, false)
	}
}
