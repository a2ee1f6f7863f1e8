package dataset

import (
	"maps"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/internal/names"
)

// Variables keeps several files in one order: that of Names, or else of the first file that names its variables. A
// file that names others is refused. See [Reader.Variables].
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

// Samples keeps the files about one set of samples in one order, by a column that names the samples, such as "id" or
// the index of pandas. Labels and weights take the order of the table. Beside data without names they must agree with
// each other. The zero value is ready to use. See [Reader.Samples].
type Samples struct {
	roster names.Samples
	bytes  float64
}

func (s *Samples) own(r indexReader) {
	if s != nil {
		s.roster.Own, s.bytes = r.indexes, s.bytes+r.bytes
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
		if (index.Title == "" || !isNumber(index.Names[0])) && names.Counts(best) {
			best = index.Names
		}
	}
	return best
}

// tableIndexes watches the columns that a table leaves out, if the names of its rows are of use.
func (s *sheet) tableIndexes(l layout, use tableUse) (r indexReader) {
	rows := s.sampleFrom(l.start)
	for _, j := range slices.Sorted(maps.Keys(l.unused)) {
		wanted := use == asWeights || use == asArray && s.Variables != nil || use == asTable && s.Samples != nil
		if wanted && (use == asWeights || isIndex(l.header, j, rows) || allDifferent(rows, j)) {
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
		mayName := j == 0 || !isNumber(rows[0].cell(j))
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
