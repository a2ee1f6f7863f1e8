package sheet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spdopt/spdopt/internal/cell"
	"github.com/spdopt/spdopt/internal/names"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks/dataset/internal/label"
	"github.com/spdopt/spdopt/tasks/dataset/internal/source"
)

// ReadLabels reads a column or a single row of labels.
func ReadLabels(f source.File, settings Settings) (label.Labels, error) {
	settings.mayLackSeparator = true
	s, err := open(f, settings)
	if err != nil {
		return label.Labels{}, err
	}
	column, start, err := s.labelColumn(f.Column)
	if err != nil {
		return label.Labels{}, err
	}

	r := labelReader{sheet: s, column: column, columns: s.width(), index: s.labelIndexes(column, start)}
	err = s.each(start, r.add)
	if err == nil && len(r.labels.Class) == 0 {
		err = errors.New("has a header but no labels")
	}
	if err = cmp.Or(err, s.Admit(r.labels.Bytes())); err != nil {
		return label.Labels{}, err
	}

	found, err := r.labels.Finish()
	if err != nil {
		return label.Labels{}, err
	}
	order, err := s.Samples.order(r.index)
	found.Class = names.Pick(found.Class, order)
	return found, err
}

// Headers that are recognised above a single column of words.
var labelHeaders = []string{
	cell.LabelHeader, "labels", "class", "classes", "target", "category", "species",
	"group", "groups", "session", "subject", "recording",
}

// A labelReader collects labels row by row.
type labelReader struct {
	*sheet
	column  int // of the labels, or negative for a file of one row
	columns int
	labels  label.Collector
	index   indexReader
}

func (l *labelReader) add(r row) error {
	const checkEvery = 1 << 14
	if len(l.labels.Class)%checkEvery == 0 {
		if err := l.Admit(2*l.labels.Bytes() + l.index.bytes); err != nil { // a growing list is copied
			return err
		}
	}

	switch {
	case l.column == l.columns-1 && len(r.cells) > l.columns:
		return fmt.Errorf("line %d has more cells than the other rows; "+
			"put a label that contains a separator in quotes", r.line)
	case l.column >= 0:
		l.index.add(r)
		return l.labels.Add(r.cell(l.column), r.line)
	}
	for _, field := range r.cells {
		if err := l.labels.Add(field, r.line); err != nil {
			return err
		}
	}
	return nil
}

// labelColumn finds the column of labels and the line where they start. A negative column stands
// for a file of one row.
func (s *sheet) labelColumn(name string) (column, start int, err error) {
	width, titles := s.width(), labelHeaders
	switch {
	case name != "":
		titles = []string{name}
	case width == 1: // among other columns, these are likelier to be coordinates
		titles = append(slices.Clip(titles), "y", "x")
	}
	if header, j := s.findTitle(titles); j >= 0 {
		return j, header.line + 1, nil
	}

	switch first := s.sample[0]; {
	case name != "":
		return 0, 0, noColumn(name, first.cells)
	case len(s.sample) == 1:
		return -1, 0, nil
	case width == 2 && len(first.cells) == 2 && isIndex(first, 0, s.sample[1:]):
		return 1, first.line + 1, nil
	case width > 1:
		return 0, 0, fmt.Errorf(`has %d columns and none is named "label"; `+
			"give one that name in a header, or pick it by adding :NAME to the path", width)
	}
	return 0, s.startOfNumbers(), nil
}

// findTitle looks near the top for each title in turn. It gives the column -1 if there is none.
func (s *sheet) findTitle(titles []string) (header row, column int) {
	width := s.width()
	for k, title := range titles {
		for _, r := range s.sample[:len(s.sample)/2+1] {
			j := cell.Find(uncomment(r).cells, title)
			if j < 0 || len(r.cells) < width {
				continue
			}

			// A word that comes again in its column is a label, unless it is the one asked for.
			alike := num.CountFunc(s.sample, func(other row) bool { return other.cell(j) == r.cells[j] })
			if k == 0 || alike == 1 {
				return r, j
			}
		}
	}
	return row{}, -1
}

// startOfNumbers passes over a few words above one column of numbers, which are its title and header.
func (s *sheet) startOfNumbers() (line int) {
	isNumeric := func(r row) bool { return cell.IsDecimal(r.cells[0]) || cell.IsMissing(r.cells[0]) }
	words := slices.IndexFunc(s.sample, isNumeric)
	if words > 0 && 2*words < len(s.sample) && num.CountFunc(s.sample, isNumeric) == len(s.sample)-words {
		return s.sample[words].line
	}
	return 0
}
