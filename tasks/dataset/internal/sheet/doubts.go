package sheet

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/cell"
	"github.com/spdopt/spdopt/internal/fault"
)

// noteLayout changes no result, like all of this file. It tells where a table could have been read in another way.
func (s *sheet) noteLayout(l layout, rows *mat.Dense, labelled bool) {
	if top := cmp.Or(l.header.line, l.start); s.sample[0].line < top {
		s.Notef("left out what stands above the table, which starts on line %d", top)
	}
	for _, j := range slices.Sorted(maps.Keys(l.unused)) {
		if l.unused[j] != "" {
			s.Notef("left out %s, which %s", l.column(j), l.unused[j])
		}
	}

	if l.header.line == 0 && s.Header == HeaderByContent {
		if s.mayNameColumns(l, rows) {
			const text = "took line %d for data, though it is unlike the other rows; if it is a header,"
			s.advise(SayHeader, text, l.start)
		}
		if s.Separator == 0 && s.width() == 2 && s.mayBeOneColumn() {
			another := fault.Remedy{Text: "give another separator", Setting: "separator", Value: ";"}
			s.advise(another, "took the commas to part two columns; if they are decimal marks,")
		}
	}

	if labelled {
		s.noteFeatures(l)
		s.noteRowNumbers(l, rows)
	}
}

// noteFeatures points out those whose names suggest that they are none.
func (s *sheet) noteFeatures(l layout) {
	seeksLabels := l.label < 0
	for _, j := range l.features {
		switch name := l.header.cell(j); {
		case seeksLabels && cell.Find(labelHeaders, name) >= 0:
			s.advise(takeLabelsFrom(name), "%s counts as a feature; if it holds the labels,", l.column(j))
			seeksLabels = false
		case l.header.line > 0 && name == "" && j == l.features[0]:
			const text = "%s has no name, like a level of an index, and counts as a feature; to leave it out,"
			s.advise(DropColumns(l.name(j)), text, l.column(j))
		}
	}
}

// mayNameColumns reports whether the first row of numbers stands out as a header of them would: by counting
// from 0, by being rounder or in better order than the other rows, or by lying far from them.
func (s *sheet) mayNameColumns(l layout, rows *mat.Dense) bool {
	sample := s.sampleFrom(l.start)
	top, others := rows.RawRowView(0), len(sample)-1
	if isCount(sample[0].cells) && others > 0 {
		return true
	}
	if repeats := len(slices.Compact(slices.Sorted(slices.Values(top)))) < len(top); repeats || others < 3 {
		return false
	}

	var asRound, inOrder int // among the other rows
	for i, r := range sample[1:] {
		if decimals(r) <= 2*decimals(sample[0]) {
			asRound++
		}
		if isMonotone(rows.RawRowView(i + 1)) {
			inOrder++
		}
	}

	far := 0 // the entries that lie beyond the others of their column by more than their range
	for j, v := range top {
		column := mat.Col(nil, j, rows.Slice(1, others+1, 0, len(top)))
		low, high := floats.Min(column), floats.Max(column)
		if v > high+(high-low) || v < low-(high-low) {
			far++
		}
	}

	rounder := 20*asRound < others
	betterOrdered := isMonotone(top) && len(top) > 4 && 5*inOrder < others
	return rounder || betterOrdered || isEven(top) || 2*far > len(top)
}

// decimals is the most digits that a cell of the row has after its decimal mark.
func decimals(r row) (most int) {
	for _, field := range r.cells {
		field, _, _ = strings.Cut(strings.ToLower(field), "e")
		if mark := strings.IndexAny(field, ".,"); mark >= 0 {
			most = max(most, len(strings.TrimRight(field[mark+1:], "0")))
		}
	}
	return most
}

func isMonotone(x []float64) bool {
	return slices.IsSorted(x) || slices.IsSortedFunc(x, func(a, b float64) int { return cmp.Compare(b, a) })
}

// isEven reports whether three or more numbers go by equal steps.
func isEven(x []float64) bool {
	if len(x) < 3 {
		return false
	}
	even := floats.Span(make([]float64, len(x)), x[0], x[len(x)-1])
	return floats.EqualApprox(x, even, 1e-9*math.Min(1, math.Abs(x[1]-x[0])))
}

// NoteRowNumbers points out the features of an array that number its rows. It is told which columns they were.
func (s Settings) NoteRowNumbers(features []int, rows *mat.Dense) {
	s.noteRowNumbers(layout{features: features}, rows)
}

// noteRowNumbers points out features that number the rows. If the rows were once sorted by class, such
// a column gives the labels away.
func (s Settings) noteRowNumbers(l layout, rows *mat.Dense) {
	if s.Note == nil {
		return
	}
	var columns, names []string
	for k, j := range l.features {
		if numbersRows(rows, k) {
			columns = append(columns, l.column(j))
			names = append(names, l.name(j))
		}
	}

	if len(columns) > 0 {
		s.advise(DropColumns(strings.Join(names[:min(len(names), 10)], ",")),
			"%.200s may only number the rows, which can give sorted labels away, but is used as data; to leave it out,",
			strings.Join(columns, " and "))
	}
}

// numbersRows reports whether a column permutes consecutive integers, or is what is left of such a column
// after rows were taken out or tables were joined.
func numbersRows(rows *mat.Dense, j int) bool {
	n, _ := rows.Dims()
	low, high := math.Inf(1), math.Inf(-1)
	steps := 0 // from one row to the next, by exactly 1
	for i := range n {
		v := rows.At(i, j)
		if v != math.Trunc(v) {
			return false
		}
		low, high = min(low, v), max(high, v)
		if i > 0 && v == rows.At(i-1, j)+1 {
			steps++
		}
	}

	switch size, width := float64(n), high-low+1; {
	case n < 5:
		return false
	case 5*steps >= 4*n:
		return true
	// In a range up to n²/20 wide, n integers are all different by chance less than once in 20,000 times.
	case width < size || width > max(size, size*size/20):
		return false
	}
	column := mat.Col(nil, j, rows)
	slices.Sort(column)
	return len(slices.Compact(column)) == n
}
