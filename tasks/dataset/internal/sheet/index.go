package sheet

import (
	"maps"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/internal/cell"
	"github.com/spdopt/spdopt/internal/names"
)

// Variables is dataset.Variables. A nil one matches no names.
type Variables struct{ Names []string }

func (v *Variables) known() []string {
	if v == nil {
		return nil
	}
	return v.Names
}

func (v *Variables) order(given []string) ([]int, error) {
	if v == nil {
		return nil, nil
	}
	return (*names.Variables)(v).Order(given)
}

// Samples is dataset.Samples. A nil one matches no names.
type Samples struct {
	roster names.Samples
	bytes  float64
}

// Bytes estimates the memory of the names that it holds.
func (s *Samples) Bytes() float64 {
	if s == nil {
		return 0
	}
	return s.bytes
}

// own takes the names of the data themselves.
func (s *Samples) own(r indexReader) {
	if s != nil {
		s.roster.Own = r.indexes
		s.bytes += r.bytes
	}
}

func (s *Samples) order(r indexReader) ([]int, error) {
	if s == nil {
		return nil, nil
	}
	s.bytes += r.bytes
	return s.roster.Order(r.indexes)
}

// An indexReader collects the columns that may name a table's rows.
type indexReader struct {
	columns []int
	indexes []names.Index
	bytes   float64
}

func (r *indexReader) watch(header row, j int) {
	title := header.cell(j)
	if strings.HasPrefix(strings.ToLower(title), "unnamed: ") { // pandas' name for a column that had none
		title = ""
	}
	r.columns, r.indexes = append(r.columns, j), append(r.indexes, names.Index{Title: title})
}

func (r *indexReader) add(from row) {
	const overhead = 48 // of a string in a growing list
	for k, j := range r.columns {
		name := strings.ToValidUTF8(strings.Clone(from.cell(j)), "\ufffd")
		r.indexes[k].Names = append(r.indexes[k].Names, name)
		r.bytes += overhead + float64(len(name))
	}
}

// variables returns the column that names the rows, if they are variables. A column of numbers with a title does so
// only if it has the expected names.
func (r indexReader) variables(expected []string) (best []string) {
	for _, index := range r.indexes {
		if names.Same(expected, index.Names) {
			return index.Names
		}
		if (index.Title == "" || !cell.IsNumber(index.Names[0])) && names.Counts(best) {
			best = index.Names
		}
	}
	return best
}

// tableIndexes watches the columns that a table leaves out, if the names of its rows are of use.
func (s *sheet) tableIndexes(l layout, use Use) (r indexReader) {
	if use == AsArray && s.Variables == nil || use == AsTable && s.Samples == nil {
		return r
	}
	rows := s.sampleFrom(l.start)
	for _, j := range slices.Sorted(maps.Keys(l.unused)) {
		if use == asWeights || isIndex(l.header, j, rows) || allDifferent(rows, j) {
			r.watch(l.header, j)
		}
	}
	return r
}

// labelIndexes watches the columns that may name the samples, beside a column of labels that starts on that line.
func (s *sheet) labelIndexes(label, start int) (r indexReader) {
	rows := s.sampleFrom(start)
	if s.Samples == nil || label < 0 || len(rows) == 0 || len(rows) == len(s.sample) {
		return r
	}
	header := uncomment(s.sample[len(s.sample)-len(rows)-1])
	for j := range header.cells {
		mayName := j == 0 || !cell.IsNumber(rows[0].cell(j))
		if j != label && (isIndex(header, j, rows) || mayName && allDifferent(rows, j)) {
			r.watch(header, j)
		}
	}
	return r
}

func allDifferent(rows []row, j int) bool {
	seen := map[string]bool{}
	for _, r := range rows {
		seen[r.cell(j)] = true
	}
	return len(seen) == len(rows)
}
