package dataset

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// findHeader gives the header, which is the zero row if there is none, and the first line that may hold data.
func (s *sheet) findHeader(numeric []int) (header row, start int, err error) {
	header, start = s.headerByContent(numeric)
	top := slices.IndexFunc(s.sample, func(r row) bool { return r.line == start })
	switch {
	case header.line > 0 && s.Header == HeaderAbsent:
		return row{}, 0, fmt.Errorf("is said to have no header, but line %d holds names, such as %.40q",
			header.line, header.cells[len(header.cells)-1])
	case header.line > 0 || s.Header == HeaderAbsent:
	case s.Header == HeaderPresent:
		return s.sample[top], start + 1, nil
	case top+1 < len(s.sample) && len(s.sample[top].cells) > 1 && isCount(s.sample[top].cells):
		k := len(s.sample[top].cells)
		fractions := countFunc(s.sample[top+1].cells, func(cell string) bool { return strings.ContainsAny(cell, ".,") })
		if k > 4 || 2*fractions > k {
			return row{}, 0, fmt.Errorf("line %d counts from 0 to %d, like the column numbers that pandas writes; "+
				"if it is a header, %w, and if it is data, %w",
				start, k-1, sayHeader, sayNoHeader)
		}
	}
	return header, start, nil
}

// doubtHeader adds to an error that may come from a header of numbers having been taken for data.
func (s *sheet) doubtHeader(l layout, err error) error {
	if l.header.line > 0 || s.Header != HeaderByContent {
		return err
	}
	return fmt.Errorf("%w; if line %d is a header, %w", err, l.start, sayHeader)
}

// headerByContent looks among the rows above the first row of numbers. Unless a header shows where the
// table begins, it passes over only comments and titles: any other row is data, and is reported if
// it is faulty.
func (s *sheet) headerByContent(numeric []int) (header row, start int) {
	first := slices.IndexFunc(s.sample, func(r row) bool {
		return !s.numbersColumns(r) && !slices.ContainsFunc(numeric, func(j int) bool { return !s.isValue(r, j) })
	})
	if first < 0 {
		first = len(s.sample) / 2
	}
	// A row that names the label column is the header even if its other names are numbers.
	for _, r := range s.sample[:first+1] {
		r = uncomment(r)
		namesLabels := indexFold(r.cells, s.labelName()) >= 0 && !isNumber(s.labelName())
		if namesLabels && len(r.cells) > numeric[len(numeric)-1] {
			return r, r.line + 1
		}
	}
	for _, r := range slices.Backward(s.sample[:first]) {
		// Of adjacent rows of names the upper is taken, so that a row of units is reported.
		if isComment(r) && len(r.cells) != s.width() {
			continue
		}
		r = uncomment(r)
		if s.namesColumns(r, numeric) && (header.line == 0 || header.line == r.line+1) {
			header = r
		}
	}
	if header.line > 0 {
		return header, header.line + 1
	}
	for _, r := range s.sample[:first] {
		words := !slices.ContainsFunc(r.cells, func(cell string) bool {
			return isNumber(cell) || isMissing(cell) || quantity.MatchString(cell)
		})
		switch {
		case isComment(r), len(r.cells) == 1 && !isNumber(r.cells[0]) && s.width() > 1 && !s.mayBeOneColumn():
		case words: // a header that is too short, as the caller will find
			return r, r.line + 1
		default:
			return row{}, r.line
		}
	}
	return row{}, s.sample[first].line
}

// mayBeOneColumn reports whether two columns could be the halves of numbers with decimal commas.
func (s *sheet) mayBeOneColumn() bool {
	noNumber := func(r row) bool { return !isNumber(strings.Join(r.cells, ",")) }
	return s.separator == ',' && !slices.ContainsFunc(s.body(), noNumber)
}

// isValue reports whether a cell is a number. A percentage above plain numbers is more likely a name, as of a quantile.
func (s *sheet) isValue(r row, j int) bool {
	if !isPercentage(r.cell(j)) {
		return isNumber(r.cell(j))
	}
	return slices.ContainsFunc(s.body(), func(below row) bool { return isPercentage(below.cell(j)) })
}

// numbersColumns recognises the header that pandas writes above an index and columns without names.
func (s *sheet) numbersColumns(r row) bool {
	return len(r.cells) > 1 && r.cells[0] == "" && isCount(r.cells[1:]) && s.sample[len(s.sample)-1].cells[0] != ""
}

func (s *sheet) namesColumns(r row, numeric []int) bool {
	if s.numbersColumns(r) {
		return true
	}
	words := 0
	for _, j := range numeric {
		cell := r.cell(j)
		switch {
		case cell == "" && j > 0, s.isValue(r, j):
			return false
		case isMissing(cell):
		// Above few columns, the likes of $5 and <3 are more likely faulty values.
		case len(numeric) > 2, isPercentage(cell), !strings.ContainsAny(cell[:1], "0123456789$€£<>~"):
			words++
		}
	}
	return words > 0
}

func isComment(r row) bool { return strings.HasPrefix(r.cells[0], "#") && !isMissing(r.cells[0]) }

// uncomment strips the "# " that numpy.savetxt puts before a header.
func uncomment(r row) row {
	if name, ok := strings.CutPrefix(r.cells[0], "# "); ok {
		return row{r.line, append([]string{name}, r.cells[1:]...)}
	}
	return r
}

// isCount reports whether the cells read 0, 1, 2 and so on.
func isCount(cells []string) bool {
	for i, cell := range cells {
		if cell != strconv.Itoa(i) {
			return false
		}
	}
	return true
}
