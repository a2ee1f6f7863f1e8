package sheet

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spdopt/spdopt/internal/cell"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
)

var (
	// A quantity is a number in a form that cannot be read, such as $5, 12 kg or (3.1).
	quantity = regexp.MustCompile(`^[^\pL]*\pN`)
	// A moment is a date or a time, such as 2026-01-31, 1/31/26 9:30, 31 Jan 2026, 2026-01, 2026Q1 or 09:30:00.
	moment = regexp.MustCompile(`^(\d{1,4}[-/. ](\d\d?|\pL{3,9})[-/. ]\d{1,4}([ T].*)?|` +
		`\pL{3,9}[-. ]+(\d\d?, )?\d{4}|\d{4}[-/Q]\d\d?|(\d+ days )?\d\d?:\d\d.*)$`)
)

func isNoMoment(field string) bool {
	return !moment.MatchString(field) || cell.HasGroupedDigits(field)
}

// A layout says where the table lies in a sheet.
type layout struct {
	header   row // the zero row if there is none
	start    int // the first line that may hold data
	features []int
	label    int            // negative if there is none
	unused   map[int]string // the columns that are left out, and why unless that was asked for
}

func (l layout) leavesOut(j int) bool {
	_, ok := l.unused[j]
	return ok
}

// layout finds the header and the role of each column. Labelled says that the caller has a use for labels.
func (s *sheet) layout(labelled bool) (l layout, err error) {
	const widest = 2 * memory.MaxDim // with the columns that may yet be left out
	numeric := s.numericColumns()
	if len(numeric) == 0 {
		return l, cmp.Or(s.fault, s.noNumbers())
	}
	if len(numeric) > widest {
		return l, tooWide(len(numeric))
	}

	if l.header, l.start, err = s.findHeader(numeric); err != nil {
		return l, err
	}
	width := max(len(l.header.cells), numeric[len(numeric)-1]+1, s.width())
	if width > widest {
		return l, tooWide(width)
	}
	if l.unused, err = s.dropped(l.header.cells, width); err != nil {
		return l, s.doubtHeader(l, err)
	}
	if l.label, err = s.findLabel(l, width); err != nil {
		return l, s.doubtHeader(l, err)
	}

	if err := s.assignColumns(&l, width, numeric, labelled); err != nil {
		return l, err
	}
	if !labelled && l.label >= 0 {
		l.unused[l.label] = "holds labels"
		l.label = -1
	}

	switch {
	case len(l.features) == 0:
		return l, errors.New("has no column of numbers besides its labels and those left out")
	case len(l.features) > memory.MaxDim:
		return l, tooWide(len(l.features))
	}
	return l, nil
}

// findColumn takes a name, or else a number from 1. It gives -1 if there is no such column.
func findColumn(names []string, width int, name string) int {
	name = strings.TrimSpace(name)
	if j := cell.Find(names, name); j >= 0 && name != "" {
		return j
	}
	if n, err := strconv.Atoi(name); err == nil && n >= 1 && n <= width {
		return n - 1
	}
	return -1
}

func (s Settings) dropped(names []string, width int) (map[int]string, error) {
	columns := map[int]string{}
	for _, name := range s.Drop {
		if j := findColumn(names, width, name); j >= 0 {
			columns[j] = ""
		} else if s.DropIfPresent {
			s.Notef("has no column %q to leave out", name)
		} else {
			return nil, noColumn(name, names)
		}
	}
	return columns, nil
}

func (s Settings) findLabel(l layout, width int) (int, error) {
	names := l.header.cells
	j := findColumn(names, width, s.LabelName())
	switch {
	case s.LabelName() == cell.LabelHeader && (j < 0 || l.leavesOut(j)):
		return -1, nil
	case j < 0:
		return -1, noColumn(s.LabelName(), names)
	case l.leavesOut(j):
		return -1, fmt.Errorf("%s is named both for the labels and to be left out", l.column(j))
	case l.header.cell(j) != "" && slices.Contains(names[j+1:], names[j]):
		return -1, fmt.Errorf("line %d names two columns %q; rename one", l.header.line, names[j])
	}
	return j, nil
}

func noColumn(name string, header []string) error {
	if len(header) == 0 {
		return fmt.Errorf("has no header, and so no column %q", name)
	}
	return fmt.Errorf("has no column %q; its columns are %.300s", name, strings.Join(header, ", "))
}

func tooWide(columns int) error {
	return fmt.Errorf("has %d values in a row; the limit is %d", columns, memory.MaxDim)
}

// numericColumns lists the columns that hold numbers in at least half of the rows below the top.
func (s *sheet) numericColumns() (columns []int) {
	var numbers []int
	for _, r := range s.body() {
		numbers = append(numbers, make([]int, max(0, len(r.cells)-len(numbers)))...)
		for j, field := range r.cells {
			if cell.IsNumber(field) {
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
	if s.Separator != 0 {
		return fmt.Errorf("has no column of numbers between the separators %q: line %d reads %.60q",
			s.Separator, last.line, text)
	}

	if sign := unusualSeparator(text); sign != "" {
		return fmt.Errorf("has no column of numbers between commas, semicolons, tabs or spaces: line %d reads %.60q; "+
			"if %q parts the cells, %w", last.line, text, sign,
			fault.Remedy{Text: "give it as the separator", Setting: "separator", Value: sign})
	}
	return fmt.Errorf("has no column of plain numbers: line %d reads %.60q; "+
		"save the numbers without units, currency signs or thousands separators", last.line, text)
}

// assignColumns makes each of the other columns a feature, or leaves it out with a reason.
func (s *sheet) assignColumns(l *layout, width int, numeric []int, labelled bool) error {
	rows, named := s.sampleFrom(l.start), len(l.header.cells)
	for j := range width {
		has := func(test func(string) bool) bool {
			return slices.ContainsFunc(rows, func(r row) bool { return test(r.cell(j)) })
		}
		example := slices.IndexFunc(rows, func(r row) bool { return !cell.IsMissing(r.cell(j)) })
		hasValues, hasName := example >= 0, l.header.cell(j) != ""

		switch {
		case l.leavesOut(j), j == l.label, !hasName && !has(cell.IsFilled):
		case named > 1 && isIndex(l.header, j, rows), len(l.features) == 0 && hasValues && !has(isNoMoment):
			l.unused[j] = "is an index of the rows"

		// In a single row, a word with digits is more likely a faulty number.
		case hasValues && s.wordsAreNames && !slices.Contains(numeric, j) &&
			(len(rows) > 1 || !strings.ContainsFunc(rows[example].cell(j), unicode.IsDigit)):
			l.unused[j] = "names the rows"

		// Until the labels are found, any column of words may be meant for them.
		case hasValues && l.label >= 0 && hasName && !has(quantity.MatchString) && !has(cell.IsNumber):
			l.unused[j] = "holds text"
		case hasValues && !has(cell.IsNumber) && !has(cell.HasGroupedDigits):
			return s.doubtHeader(*l, l.textColumn(j, rows[example], labelled))

		case named > 0 && j >= named:
			return fmt.Errorf("the header on line %d names %d columns but the rows have %d; "+
				"name them all, or if the numbers have decimal commas, save them with points or between semicolons",
				l.header.line, named, width)
		default:
			l.features = append(l.features, j)
		}
	}
	return nil
}

// unusualSeparator finds a sign that would part a line into cells, of which one at least is a number.
func unusualSeparator(line string) string {
	isNumber := func(field string) bool { return cell.IsNumber(strings.TrimSpace(field)) }
	for _, sign := range strings.Split("| : / \\ ~ ^ ! @ & * # = ¦ §", " ") {
		cells := strings.Split(strings.Trim(line, sign), sign)
		if len(cells) > 1 && slices.ContainsFunc(cells, isNumber) {
			return sign
		}
	}
	return ""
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

func (l layout) textColumn(j int, example row, labelled bool) error {
	err := fmt.Errorf("%s holds text, such as %.40q on line %d; to leave it out, %w",
		l.column(j), example.cell(j), example.line, DropColumns(l.name(j)))
	if labelled && l.label < 0 {
		return fmt.Errorf("%w, or if it holds the labels, %w", err, takeLabelsFrom(l.name(j)))
	}
	return err
}

// name gives what findColumn takes for a column. A comma would split it in a list.
func (l layout) name(j int) string {
	name := l.header.cell(j)
	if name != "" && len(name) <= 40 && !strings.Contains(name, ",") && slices.Index(l.header.cells, name) == j {
		return name
	}
	number := strconv.Itoa(j + 1)
	if slices.Contains(l.header.cells, number) {
		return "+" + number
	}
	return number
}

// column names a column for a message.
func (l layout) column(j int) string {
	if name := l.header.cell(j); name != "" {
		return fmt.Sprintf("column %d (%.40q)", j+1, name)
	}
	return fmt.Sprintf("column %d", j+1)
}
