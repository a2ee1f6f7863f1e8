package sheet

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

	"github.com/spdopt/spdopt/internal/cell"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks/dataset/internal/source"
)

const maxRow = 4 << 20 // bytes

// The separator and the header are judged from this many rows at the top, or fewer if they are wide.
const sampleRows, sampleCells = 100, 1 << 17

// A sheet is text split into rows of cells. Only its top is kept in memory.
type sheet struct {
	Settings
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

// open finds the separator, and takes the sample.
func open(f source.File, settings Settings) (*sheet, error) {
	if !maySeparate(settings.Separator) {
		return nil, fmt.Errorf("cannot be split at %q, which may be part of a cell", settings.Separator)
	}
	text, err := newTextReader(f)
	if err != nil {
		return nil, err
	}

	s := sheet{Settings: settings, head: new(bytes.Buffer), rest: text}.splitBest()
	switch {
	case isPrintedList(bytes.TrimSpace(s.head.Bytes()), text.err != nil):
		return nil, errors.New("holds a list in brackets, as Python prints it or JSON spells it; " +
			"save it with numpy.save or numpy.savetxt")
	case s.fault != nil && len(s.sample) < 2:
		return nil, s.fault
	case len(s.sample) == 0:
		return nil, errors.New("is empty")
	}
	s.alignHeader()
	return s, nil
}

// maySeparate also allows 0, which leaves the choice to us.
func maySeparate(r rune) bool {
	isSign := unicode.In(r, unicode.P, unicode.S) && !strings.ContainsRune("\"+-.\ufffd", r)
	return r == 0 || r == '\t' || r == ' ' || isSign
}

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
			depth--
			if depth == 0 {
				return i == len(text)-1
			}
		}
	}
	return !complete
}

// alignHeader gives the row names that R's write.table saves the empty name that it leaves out.
func (s *sheet) alignHeader() {
	header, rows := &s.sample[0], s.sample[1:]
	if len(rows) > 1 && len(header.cells) > 1 && !slices.ContainsFunc(header.cells, cell.IsDecimal) &&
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
	return s.sample[num.CountFunc(s.sample, func(r row) bool { return r.line < line }):]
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
		numbers := num.CountFunc(r.cells, cell.IsNumber)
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
	next := s.records(io.MultiReader(s.head, s.rest))
	oneColumn := s.width() == 1
	var empty emptyRows
	var visited, lastLine int

	for {
		r, _, err := next()
		switch {
		case errors.Is(err, io.EOF):
			empty.tell(s.Settings)
			return nil
		case err != nil:
			return err
		case r.line < start:
			continue
		case oneColumn && lastLine > 0 && r.line > lastLine+1: // there, an empty row is a bare line, and no record
			empty.add(r.line-lastLine-1, visited+1, lastLine+1)
		}
		lastLine = r.line + strings.Count(r.cell(0), "\n")

		if len(r.cells) == 0 {
			empty.add(1, visited+1, r.line)
			continue
		}
		if err := visit(r); err != nil {
			return err
		}
		visited++
	}
}

// emptyRows counts those of a table, and keeps the place of the first.
type emptyRows struct{ count, row, line int }

func (e *emptyRows) add(count, row, line int) {
	if e.count == 0 {
		e.row, e.line = row, line
	}
	e.count += count
}

func (e *emptyRows) tell(s Settings) {
	switch {
	case e.count == 1:
		s.Notef("left out row %d (line %d), which is empty", e.row, e.line)
	case e.count > 1:
		s.Notef("left out row %d (line %d) and %d more, which are empty", e.row, e.line, e.count-1)
	}
}

// records gives a function that reads the next row, and says whether it ended in a separator.
func (s *sheet) records(text io.Reader) func() (r row, padded bool, err error) {
	rest, line := &io.LimitedReader{R: text}, 0
	reader := csv.NewReader(rest)
	reader.Comma = s.separator
	reader.FieldsPerRecord = -1
	reader.ReuseRecord = true
	reader.TrimLeadingSpace = s.separator != '\t' // it would swallow empty cells between tabs

	return func() (row, bool, error) {
		rest.N = maxRow
		cells, err := reader.Read()
		if rest.N == 0 {
			err = fmt.Errorf("the row after line %d is longer than the limit of %d MiB; "+
				"look for an unclosed quote, or save one sample to a line", line, maxRow>>20)
		}
		if flaw, ok := errors.AsType[*csv.ParseError](err); ok {
			err = fmt.Errorf("line %d: %w; put the whole cell in quotes and double the quotes within it",
				flaw.StartLine, flaw.Err)
		}
		if err != nil {
			return row{}, false, err
		}

		if s.separator == ' ' && len(cells) > 1 && cells[0] == "#" { // as with any other separator
			cells[1] = "# " + cells[1]
			cells = cells[1:]
		}
		width := 0
		for j, field := range cells {
			cells[j] = strings.TrimSpace(field)
			if cells[j] != "" {
				width = j + 1
			}
		}
		line, _ = reader.FieldPos(0)
		return row{line, cells[:width]}, len(cells) > max(width, 1), nil
	}
}
