package sheet

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/cell"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/npy"
	"github.com/spdopt/spdopt/tasks/dataset/internal/label"
	"github.com/spdopt/spdopt/tasks/dataset/internal/source"
)

// A Use says what the caller wants of a table.
type Use int

// The uses of a table.
const (
	AsTable   Use = iota // its labels too
	AsArray              // its numbers
	asWeights            // those, and any words beside them as their names
)

// A Table is dataset.Table, with the columns that may name its rows.
type Table struct {
	Rows    *mat.Dense
	Columns []string
	Labels  label.Labels
	index   indexReader
}

// ReadTable reads rows of numbers.
func ReadTable(f source.File, settings Settings, use Use) (Table, error) {
	if f.Column != "" {
		return Table{}, fmt.Errorf("is a table, and only labels can be picked from one by :%s", f.Column)
	}
	s, err := open(f, settings)
	if err != nil {
		return Table{}, err
	}
	l, err := s.layout(use == AsTable)
	if err != nil {
		return Table{}, err
	}

	r := tableReader{sheet: s, file: f, layout: l, index: s.tableIndexes(l, use)}
	t, err := r.read()
	if err != nil {
		return Table{}, err
	}

	s.noteLayout(l, t.Rows, use == AsTable)
	s.Tell(t.Labels.Slips()...)
	err = s.Admit(r.bytes())
	if use == AsTable {
		s.Samples.own(t.index)
	}
	return t, err
}

// A tableReader collects a table row by row.
type tableReader struct {
	*sheet
	file    source.File
	layout  layout
	data    []float64
	numbers cell.Numbers
	labels  label.Collector
	index   indexReader
}

func (t *tableReader) read() (Table, error) {
	l := t.layout
	err := t.each(l.start, t.add)
	if err == nil && len(t.data) == 0 {
		err = errors.New("has a header but no rows")
	}
	if err = cmp.Or(err, t.numbers.Check(t.separator)); err != nil {
		return Table{}, err
	}

	d := len(l.features)
	table := Table{Rows: mat.NewDense(len(t.data)/d, d, t.data), index: t.index}
	if l.header.line > 0 {
		for _, j := range l.features {
			table.Columns = append(table.Columns, strings.ToValidUTF8(l.header.cell(j), "\ufffd"))
		}
	}
	table.Labels, err = t.labels.Finish()
	return table, err
}

func (t *tableReader) add(r row) error {
	l := t.layout
	if err := cmp.Or(t.makeRoom(), l.checkWidth(r)); err != nil {
		return err
	}

	for _, j := range l.features {
		v, err := t.numbers.Read(r.cell(j), r.line)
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
	return t.labels.Add(r.cell(l.label), r.line)
}

// bytes is the memory taken so far.
func (t *tableReader) bytes() float64 { return memory.Table(cap(t.data), 1) + t.wordBytes() }

func (t *tableReader) wordBytes() float64 { return t.labels.Bytes() + t.index.bytes }

// makeRoom makes room for another row of numbers: at once for all the rows, if the file lets them be counted.
func (t *tableReader) makeRoom() error {
	const checkEvery = 1 << 16 // rows, since each label may be a new name
	d := len(t.layout.features)
	n := len(t.data) / d
	if len(t.data)+d <= cap(t.data) {
		if n%checkEvery != 0 {
			return nil
		}
		return t.Admit(t.bytes())
	}

	room := n + max(n/2, 16)
	if n == 0 {
		room = max(room, mostRows(t.file, d))
	}
	_, err := npy.Count([]int{room, d}, 8)
	if err = cmp.Or(err, t.Admit(memory.Table(n+room, d)+t.wordBytes())); err != nil {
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
