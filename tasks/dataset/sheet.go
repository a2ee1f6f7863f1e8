package dataset

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const maxRow = 4 << 20 // bytes

// The separator and the header are judged from this many rows at the top, or fewer if they are wide.
const sampleRows, sampleCells = 100, 1 << 17

// A sheet is text split into rows of cells. Only its top is kept in memory.
type sheet struct {
	source
	head      *bytes.Buffer // the text that has been sampled
	rest      *textReader
	separator rune // a space stands for any run of spaces
	sample    []row
	fault     error // that cut the sample short
	padded    bool  // the sample ends in a separator, as does one column followed by empty ones
}

// A row is a line with its cells trimmed and empty ones cut from the end.
type row struct {
	line  int
	cells []string
}

func (r row) cell(j int) string {
	if j < len(r.cells) {
		return r.cells[j]
	}
	return ""
}

func (s source) sheet() (*sheet, error) {
	r := s.Separator
	isSign := unicode.In(r, unicode.P, unicode.S) && !strings.ContainsRune("\"+-.\ufffd", r)
	if r != 0 && r != '\t' && r != ' ' && !isSign {
		return nil, fmt.Errorf("cannot be split at %q, which may be part of a cell", r)
	}
	text, err := s.text()
	if err != nil {
		return nil, err
	}
	whole := sheet{source: s, head: new(bytes.Buffer), rest: text}
	best := whole.splitBest()
	switch {
	case isPrintedList(bytes.TrimSpace(best.head.Bytes()), text.err != nil):
		return nil, errors.New("holds a list in brackets, as Python prints it or JSON spells it; " +
			"save it with numpy.save or numpy.savetxt")
	case best.fault != nil && len(best.sample) < 2:
		return nil, best.fault
	case len(best.sample) == 0:
		return nil, errors.New("is empty")
	}
	best.alignHeader()
	return best, nil
}

// splitBest takes the separator that splits most rows and brings out the most numbers. A comma comes
// after the others because it may be a decimal mark. A space is the last resort, because it may
// separate thousands.
func (s sheet) splitBest() *sheet {
	if s.Separator != 0 {
		told := s.splitAt(s.Separator)
		if !s.mayLackSeparator || bytes.ContainsRune(s.head.Bytes(), s.Separator) {
			return told
		}
	}
	best, most := s.splitAt(','), -1
	for _, separator := range "\t;, " {
		split := s.splitAt(separator)
		if n := split.score(); n > most && (separator != ' ' || most < 0) {
			best, most = split, n
		}
	}
	return best
}

var opensList = regexp.MustCompile(`^(\w+\()?[\[({]`)

// isPrintedList reports whether one pair of brackets encloses the text, or all of it that has been read.
func isPrintedList(text []byte, complete bool) bool {
	if !opensList.Match(text) {
		return false
	}
	depth := 0
	for i, c := range text {
		switch c {
		case '[', '(', '{':
			depth++
		case ']', ')', '}':
			if depth--; depth == 0 {
				return i == len(text)-1
			}
		}
	}
	return !complete
}

// alignHeader gives the row names that R's write.table saves the empty name that it leaves out.
func (s *sheet) alignHeader() {
	header, rows := &s.sample[0], s.sample[1:]
	if len(rows) > 1 && len(header.cells) > 1 && !slices.ContainsFunc(header.cells, isDecimal) &&
		!slices.ContainsFunc(rows, func(r row) bool { return len(r.cells) != len(header.cells)+1 }) &&
		s.head.Bytes()[0] == '"' {
		header.cells = slices.Insert(header.cells, 0, "")
	}
}

// splitAt takes a sample, and keeps the text that it reads for the next one.
func (s sheet) splitAt(separator rune) *sheet {
	s.separator = separator
	next := s.records(io.MultiReader(bytes.NewReader(s.head.Bytes()), io.TeeReader(s.rest, s.head)))
	for cells := 0; len(s.sample) < sampleRows && cells <= sampleCells; {
		r, padded, err := next()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				s.fault = err
			}
			break
		}
		s.padded, cells = padded && separator != ' ', cells+len(r.cells)
		if len(r.cells) > 0 {
			s.sample = append(s.sample, row{r.line, slices.Clone(r.cells)})
		}
	}
	return &s
}

// body is the later half of the sample, which is clear of any title and header.
func (s *sheet) body() []row { return s.sample[len(s.sample)/2:] }

// sampleFrom is the part of the sample from a line on.
func (s *sheet) sampleFrom(line int) []row {
	return s.sample[countFunc(s.sample, func(r row) bool { return r.line < line }):]
}

// width is the usual number of cells in a row.
func (s *sheet) width() int {
	var widths []int
	for _, r := range s.body() {
		widths = append(widths, len(r.cells))
	}
	slices.Sort(widths)
	return widths[len(widths)/2]
}

// score counts the numbers that the separator brings out. It is negative if most rows stay whole.
func (s *sheet) score() int {
	total, split := 0, 0
	for _, r := range s.sample {
		numbers := countFunc(r.cells, isNumber)
		total += numbers
		// Spaces also occur within names, so they split only numbers, or a name from its number.
		if numbers > 1 || len(r.cells) > 1 && (s.separator != ' ' || s.wordsAreNames && numbers > 0) {
			split++
		}
	}
	if 2*split < len(s.sample) && !s.padded || len(s.sample) == 0 {
		return -1
	}
	return total
}

// each visits the rows from line start on, until visit fails, and notes the empty ones among them: they may
// be samples with no values. A row's cells are valid only during the call. It uses up the text.
func (s *sheet) each(start int, visit func(row) error) error {
	next, last, seen, oneColumn := s.records(io.MultiReader(s.head, s.rest)), 0, 0, s.width() == 1
	var empty, firstRow, firstLine int
	skip := func(line, lines int) {
		if empty == 0 {
			firstRow, firstLine = seen+1, line
		}
		empty += lines
	}
	for {
		r, _, err := next()
		switch {
		case errors.Is(err, io.EOF):
			if empty == 1 {
				s.notef("left out row %d (line %d), which is empty", firstRow, firstLine)
			} else if empty > 1 {
				s.notef("left out row %d (line %d) and %d more, which are empty", firstRow, firstLine, empty-1)
			}
			return nil
		case err != nil:
			return err
		case r.line < start:
			continue
		case oneColumn && last > 0 && r.line > last+1: // there, an empty row is a bare line, which is no record
			skip(last+1, r.line-last-1)
		}
		last = r.line + strings.Count(r.cell(0), "\n")
		if len(r.cells) == 0 {
			skip(r.line, 1)
			continue
		}
		if err := visit(r); err != nil {
			return err
		}
		seen++
	}
}

// records gives a function that reads the next row, and says whether it ended in a separator.
func (s *sheet) records(text io.Reader) func() (r row, padded bool, err error) {
	rest, line := &io.LimitedReader{R: text}, 0
	reader := csv.NewReader(rest)
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = s.separator, -1, true
	reader.TrimLeadingSpace = s.separator != '\t' // it would swallow empty cells between tabs
	return func() (row, bool, error) {
		rest.N = maxRow
		cells, err := reader.Read()
		if rest.N == 0 {
			err = fmt.Errorf("the row after line %d is longer than the limit of %d MiB; "+
				"look for an unclosed quote, or save one sample to a line", line, maxRow>>20)
		}
		if fault, ok := errors.AsType[*csv.ParseError](err); ok {
			err = fmt.Errorf("line %d: %w; put the whole cell in quotes and double the quotes within it",
				fault.StartLine, fault.Err)
		}
		if err != nil {
			return row{}, false, err
		}
		if s.separator == ' ' && len(cells) > 1 && cells[0] == "#" { // as with any other separator
			cells[1] = "# " + cells[1]
			cells = cells[1:]
		}
		width := 0
		for j, cell := range cells {
			cells[j] = strings.TrimSpace(cell)
			if cells[j] != "" {
				width = j + 1
			}
		}
		line, _ = reader.FieldPos(0)
		return row{line, cells[:width]}, len(cells) > max(width, 1), nil
	}
}

func countFunc[T any](items []T, test func(T) bool) (n int) {
	for _, item := range items {
		if test(item) {
			n++
		}
	}
	return n
}
