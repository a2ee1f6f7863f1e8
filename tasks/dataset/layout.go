package dataset

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A quantity is a number in a form that cannot be read, such as $5, 12% or (3.1).
var quantity = regexp.MustCompile(`^[^\pL]*\pN`)

// A layout says where the table lies in a sheet.
type layout struct {
	header   row // the zero row if there is none
	start    int // the first line that may hold data
	features []int
	label    int   // negative if there is none
	indexes  []int // columns that name the rows, which are left out
	remarks  []int // columns of words, likewise
}

// layout finds the header and the role of each column.
func (s *sheet) layout(labelColumn string) (layout, error) {
	numeric := s.numericColumns()
	if len(numeric) == 0 {
		return layout{}, s.noNumbers()
	}
	if len(numeric) > MaxDim+2 {
		return layout{}, tooWide(len(numeric))
	}
	l := layout{label: -1}
	var err error
	if l.header, l.start, err = s.findHeader(numeric, labelColumn); err != nil {
		return layout{}, err
	}
	names := l.header.cells
	if l.label = indexFold(names, labelColumn); l.label >= 0 && slices.Contains(names[l.label+1:], names[l.label]) {
		return layout{}, fmt.Errorf("line %d names two columns %q; rename one", l.header.line, names[l.label])
	}

	rows := slices.DeleteFunc(slices.Clone(s.sample), func(r row) bool { return r.line < l.start })
	width := max(len(names), numeric[len(numeric)-1]+1, s.width())
	if width > 2*MaxDim {
		return layout{}, tooWide(width)
	}
	for j := range width {
		has := func(test func(string) bool) int {
			return slices.IndexFunc(rows, func(r row) bool { return test(r.cell(j)) })
		}
		word := has(func(cell string) bool { return !isMissing(cell) })
		switch {
		case j == l.label, l.header.cell(j) == "" && has(func(cell string) bool { return cell != "" }) < 0:
		case len(names) > 1 && isIndex(l.header, j, rows):
			l.indexes = append(l.indexes, j)
		// Until the labels are found, any column of words may be meant for them.
		case word >= 0 && l.label >= 0 && l.header.cell(j) != "" && has(quantity.MatchString) < 0 && has(isNumber) < 0:
			l.remarks = append(l.remarks, j)
		case word >= 0 && has(isNumber) < 0 && has(groupedDigits.MatchString) < 0:
			return layout{}, l.textColumn(j, rows[word])
		case len(names) > 0 && j >= len(names):
			return layout{}, fmt.Errorf("the header on line %d names %d columns but the rows have %d; name them all, or if the numbers have decimal commas, save them with points or between semicolons",
				l.header.line, len(names), width)
		default:
			l.features = append(l.features, j)
		}
	}
	switch {
	case len(l.features) == 0:
		return layout{}, errors.New("has no column of numbers besides its labels and index")
	case len(l.features) > MaxDim:
		return layout{}, tooWide(len(l.features))
	}
	return l, nil
}

func tooWide(columns int) error {
	return fmt.Errorf("has %d values in a row; the limit is %d", columns, MaxDim)
}

// numericColumns lists the columns that hold numbers in at least half of the rows below the top.
func (s *sheet) numericColumns() (columns []int) {
	var numbers []int
	for _, r := range s.body() {
		numbers = append(numbers, make([]int, max(0, len(r.cells)-len(numbers)))...)
		for j, cell := range r.cells {
			if isNumber(cell) {
				numbers[j]++
			}
		}
	}
	for j, n := range numbers {
		if 2*n >= len(s.body()) {
			columns = append(columns, j)
		}
	}
	return columns
}

func (s *sheet) noNumbers() error {
	last := s.sample[len(s.sample)-1]
	text := strings.Join(last.cells, string(s.separator))
	if len(s.sample) == 1 {
		return fmt.Errorf("has no rows of numbers, only the line %.60q", text)
	}
	return fmt.Errorf("has no column of numbers between commas, semicolons, tabs or spaces: line %d reads %.60q", last.line, text)
}

// findHeader looks among the rows above the first row of numbers. Unless a header shows where the
// table begins, it passes over only comments and titles: any other row is data, and is reported if
// it is faulty.
func (s *sheet) findHeader(numeric []int, labelColumn string) (header row, start int, err error) {
	first := slices.IndexFunc(s.sample, func(r row) bool {
		return !slices.ContainsFunc(numeric, func(j int) bool { return !isNumber(r.cell(j)) })
	})
	if first < 0 {
		first = len(s.sample) / 2
	}
	// A row that names the label column is the header even if its other names are numbers.
	for _, r := range s.sample[:first+1] {
		r = uncomment(r)
		if indexFold(r.cells, labelColumn) >= 0 && len(r.cells) > numeric[len(numeric)-1] {
			return r, r.line + 1, nil
		}
	}
	for _, r := range slices.Backward(s.sample[:first]) {
		// Of adjacent rows of names the upper is taken, so that a row of units is reported.
		if isComment(r) && len(r.cells) != s.width() {
			continue
		}
		if r = uncomment(r); namesColumns(r, numeric) && (header.line == 0 || header.line == r.line+1) {
			header = r
		}
	}
	if header.line > 0 {
		return header, header.line + 1, nil
	}
	for _, r := range s.sample[:first] {
		switch words := !slices.ContainsFunc(r.cells, func(cell string) bool { return isNumber(cell) || isMissing(cell) || quantity.MatchString(cell) }); {
		case isComment(r), len(r.cells) == 1 && !isNumber(r.cells[0]) && s.width() > 1 && !s.mayBeOneColumn():
		case words: // a header that is too short, as the caller will find
			return r, r.line + 1, nil
		default:
			return row{}, r.line, nil
		}
	}
	top := s.sample[first]
	if k := len(top.cells); first+1 < len(s.sample) && k > 1 && isCount(top.cells) {
		fractions := countFunc(s.sample[first+1].cells, func(cell string) bool { return strings.ContainsAny(cell, ".,") })
		if k > 4 || 2*fractions > k {
			return row{}, 0, fmt.Errorf("line %d counts from 0 to %d, which may be data or the column numbers that pandas writes; give the columns names in a header", top.line, k-1)
		}
	}
	return row{}, top.line, nil
}

// mayBeOneColumn reports whether two columns could be the halves of numbers with decimal commas.
func (s *sheet) mayBeOneColumn() bool {
	return s.separator == ',' && !slices.ContainsFunc(s.body(), func(r row) bool { return !isNumber(strings.Join(r.cells, ",")) })
}

func namesColumns(r row, numeric []int) bool {
	if len(r.cells) > 1 && r.cells[0] == "" && isCount(r.cells[1:]) { // pandas: an index and numbered columns
		return true
	}
	words := 0
	for _, j := range numeric {
		switch cell := r.cell(j); {
		case cell == "" && j > 0, isNumber(cell):
			return false
		case !isMissing(cell) && !strings.ContainsAny(cell[:1], "0123456789$€£<>~") || len(numeric) > 2 && cell != "" && !isMissing(cell):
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

// isIndex recognises a column of row names, which pandas and R put first and leave unnamed, or of row numbers.
func isIndex(header row, j int, rows []row) bool {
	switch strings.ToLower(header.cell(j)) {
	case "":
		return j == 0
	case "id", "unnamed: 0", "unnamed: 0.1":
		return true
	case "index", "row", "#":
		for i, r := range rows {
			if first, err := strconv.Atoi(rows[0].cell(j)); err != nil || r.cell(j) != strconv.Itoa(first+i) {
				return false
			}
		}
		return len(rows) > 1
	}
	return false
}

func (l layout) textColumn(j int, example row) error {
	remedy := "remove it"
	switch name := l.header.cell(j); {
	case l.label >= 0:
	case name == "":
		remedy += `, or if it holds the labels, name it "label" in a header`
	default:
		remedy += fmt.Sprintf(", or if it holds the labels, pass --label-column %.40q", name)
	}
	return fmt.Errorf("%s holds text, such as %.40q on line %d; %s", l.column(j), example.cell(j), example.line, remedy)
}

// column names a column for a message.
func (l layout) column(j int) string {
	if name := l.header.cell(j); name != "" {
		return fmt.Sprintf("column %d (%.40q)", j+1, name)
	}
	return fmt.Sprintf("column %d", j+1)
}
