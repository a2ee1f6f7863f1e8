package sheet

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spdopt/spdopt/internal/cell"
	"github.com/spdopt/spdopt/internal/num"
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
		return header, start, nil
	case s.Header == HeaderPresent:
		return s.sample[top], start + 1, nil
	case top+1 < len(s.sample) && looksLikeColumnNumbers(s.sample[top], s.sample[top+1]):
		return row{}, 0, fmt.Errorf("line %d counts from 0 to %d, like the column numbers that pandas writes; "+
			"if it is a header, %w, and if it is data, %w", start, len(s.sample[top].cells)-1, SayHeader, sayNoHeader)
	}
	return header, start, nil
}

// doubtHeader adds to an error that may come from a header of numbers having been taken for data.
func (s *sheet) doubtHeader(l layout, err error) error {
	if l.header.line > 0 || s.Header != HeaderByContent {
		return err
	}
	return fmt.Errorf("%w; if line %d is a header, %w", err, l.start, SayHeader)
}

// looksLikeColumnNumbers reports whether a row counts from 0, and is too long or too unlike the next to do so by
// chance.
func looksLikeColumnNumbers(r, next row) bool {
	k := len(r.cells)
	fractions := num.CountFunc(next.cells, func(field string) bool { return strings.ContainsAny(field, ".,") })
	return k > 1 && isCount(r.cells) && (k > 4 || 2*fractions > k)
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
		namesLabels := cell.Find(r.cells, s.LabelName()) >= 0 && !cell.IsNumber(s.LabelName())
		if namesLabels && len(r.cells) > numeric[len(numeric)-1] {
			return r, r.line + 1
		}
	}

	if names := s.rowOfNames(s.sample[:first], numeric); names.line > 0 {
		return names, names.line + 1
	}

	for _, r := range s.sample[:first] {
		switch {
		case isComment(r), s.isTitle(r):
		case allWords(r): // a header that is too short, as the caller will find
			return r, r.line + 1
		default:
			return row{}, r.line
		}
	}
	return row{}, s.sample[first].line
}

// rowOfNames finds the last row that names the columns. Of adjacent ones it takes the upper, so that a row of units is
// reported.
func (s *sheet) rowOfNames(above []row, numeric []int) (header row) {
	for _, r := range slices.Backward(above) {
		if isComment(r) && len(r.cells) != s.width() {
			continue
		}
		r = uncomment(r)
		if s.namesColumns(r, numeric) && (header.line == 0 || header.line == r.line+1) {
			header = r
		}
	}
	return header
}

// isTitle recognises one cell of text above several columns.
func (s *sheet) isTitle(r row) bool {
	return len(r.cells) == 1 && !cell.IsNumber(r.cells[0]) && s.width() > 1 && !s.mayBeOneColumn()
}

func allWords(r row) bool {
	mayBeValue := func(field string) bool { return !isWord(field) || quantity.MatchString(field) }
	return !slices.ContainsFunc(r.cells, mayBeValue)
}

func isWord(field string) bool { return !cell.IsNumber(field) && !cell.IsMissing(field) }

// mayBeOneColumn reports whether two columns could be the halves of numbers with decimal commas.
func (s *sheet) mayBeOneColumn() bool {
	noNumber := func(r row) bool { return !cell.IsNumber(strings.Join(r.cells, ",")) }
	return s.separator == ',' && !slices.ContainsFunc(s.body(), noNumber)
}

// isValue reports whether a cell is a number. A percentage above plain numbers is more likely a name, as of a quantile.
func (s *sheet) isValue(r row, j int) bool {
	if !cell.IsPercentage(r.cell(j)) {
		return cell.IsNumber(r.cell(j))
	}
	return slices.ContainsFunc(s.body(), func(below row) bool { return cell.IsPercentage(below.cell(j)) })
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
		field := r.cell(j)
		switch {
		case field == "" && j > 0, s.isValue(r, j):
			return false
		case cell.IsMissing(field):
		// Above few columns, the likes of $5 and <3 are more likely faulty values.
		case len(numeric) > 2, cell.IsPercentage(field), !strings.ContainsAny(field[:1], "0123456789$€£<>~"):
			words++
		}
	}
	return words > 0
}

func isComment(r row) bool { return strings.HasPrefix(r.cells[0], "#") && !cell.IsMissing(r.cells[0]) }

// uncomment strips the "# " that numpy.savetxt puts before a header.
func uncomment(r row) row {
	if name, ok := strings.CutPrefix(r.cells[0], "# "); ok {
		return row{r.line, append([]string{name}, r.cells[1:]...)}
	}
	return r
}

// isCount reports whether the cells read 0, 1, 2 and so on.
func isCount(cells []string) bool {
	for i, field := range cells {
		if field != strconv.Itoa(i) {
			return false
		}
	}
	return true
}
