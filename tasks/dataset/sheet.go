package dataset

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxText = MaxBytes / 4 // a number and its separator take two bytes or more, and decode to eight
	maxRow  = 4 << 20
)

var (
	errUnknownFormat = errors.New("is not a .npy, .npz, IDX, CSV or TSV file")
	errLongText      = fmt.Errorf("holds more text than the limit of %d GiB; save the numbers with numpy.save", maxText>>30)
)

// The separator and the header are judged from this many rows, or bytes, at the top.
const sampleRows, sampleBytes = 100, 1 << 20

// A sheet is text split into rows of cells.
type sheet struct {
	text      []byte
	separator rune // a space stands for any run of spaces
	sample    []row
}

// A row is a line that is not blank, with its cells trimmed and empty ones cut from the end.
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

func (s source) text() ([]byte, error) {
	if s.size > maxText {
		return nil, errLongText
	}
	r := bufio.NewReader(transform.NewReader(s.body, unicode.BOMOverride(transform.Nop)))
	if head, _ := r.Peek(r.Size()); bytes.IndexByte(head, 0) >= 0 {
		return nil, fmt.Errorf("%w: it has zero bytes; if it is text, save it as CSV UTF-8", errUnknownFormat)
	}
	limit := min(maxText, s.room/4)
	text, err := io.ReadAll(io.LimitReader(r, limit+1))
	switch {
	case err != nil:
		return nil, err
	case int64(len(text)) > maxText:
		return nil, errLongText
	case int64(len(text)) > limit:
		return nil, errExpansion
	}
	for i, c := range text {
		if c == '\r' && (i+1 == len(text) || text[i+1] != '\n') {
			text[i] = '\n' // encoding/csv does not end a line at a lone carriage return
		} else if c == 0 {
			return nil, fmt.Errorf("is damaged: line %d has a zero byte; copy or save it again", bytes.Count(text[:i], []byte("\n"))+1)
		}
	}
	return text, nil
}

func (s source) sheet() (*sheet, error) {
	text, err := s.text()
	if err != nil {
		return nil, err
	}
	// The separator is the one that splits most rows and brings out the most numbers. A comma comes
	// after the others because it may be a decimal mark. A space is the last resort, because it may
	// separate thousands.
	best, most := splitAt(text, ','), -1
	for _, separator := range "\t;, " {
		s := splitAt(text, separator)
		if n := s.score(); n > most && (separator != ' ' || most < 0) {
			best, most = s, n
		}
	}
	if len(best.sample) == 0 {
		if err := best.each(func(row) error { return nil }); err != nil {
			return nil, err
		}
		return nil, errors.New("is empty")
	}
	best.alignHeader()
	return best, nil
}

// alignHeader gives the row names that R's write.table saves the empty name that it leaves out.
func (s *sheet) alignHeader() {
	header, rows := &s.sample[0], s.sample[1:]
	if len(rows) > 1 && len(header.cells) > 1 && !slices.ContainsFunc(header.cells, isNumber) &&
		!slices.ContainsFunc(rows, func(r row) bool { return len(r.cells) != len(header.cells)+1 }) && s.text[0] == '"' {
		header.cells = slices.Insert(header.cells, 0, "")
	}
}

func splitAt(text []byte, separator rune) *sheet {
	s := &sheet{text: text, separator: separator}
	size := 0
	_ = s.each(func(r row) error { // a fault is reported when the rows are read in earnest
		s.sample = append(s.sample, row{r.line, slices.Clone(r.cells)})
		if size += len(r.cells); len(s.sample) == sampleRows || size > sampleBytes {
			return io.EOF
		}
		return nil
	})
	return s
}

// body is the later half of the sample, which is clear of any title and header.
func (s *sheet) body() []row { return s.sample[len(s.sample)/2:] }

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
		// Spaces also occur within names, so they split only numbers.
		if numbers > 1 || s.separator != ' ' && len(r.cells) > 1 {
			split++
		}
	}
	if 2*split < len(s.sample) && !s.endsInSeparator() || len(s.sample) == 0 {
		return -1
	}
	return total
}

// endsInSeparator recognises one column followed by empty ones.
func (s *sheet) endsInSeparator() bool {
	return s.separator != ' ' && bytes.HasSuffix(bytes.TrimRight(s.text, " \r\n"), []byte{byte(s.separator)})
}

// each visits the rows in order, until visit fails. A row's cells are valid only during the call.
func (s *sheet) each(visit func(row) error) error {
	next := s.records()
	for {
		r, err := next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if fault, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("line %d: %w; put the whole cell in quotes and double the quotes within it", fault.StartLine, fault.Err)
		}
		if err != nil {
			return err
		}
		width := 0
		for j, cell := range r.cells {
			if r.cells[j] = strings.TrimSpace(cell); r.cells[j] != "" {
				width = j + 1
			}
		}
		if r.cells = r.cells[:width]; width == 0 {
			continue
		}
		if err := visit(r); err != nil {
			return err
		}
	}
}

func (s *sheet) records() func() (row, error) {
	rest, line := &io.LimitedReader{R: bytes.NewReader(s.text)}, 0
	reader := csv.NewReader(rest)
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = s.separator, -1, true
	reader.TrimLeadingSpace = s.separator != '\t' // it would swallow empty cells between tabs
	return func() (row, error) {
		rest.N = maxRow
		cells, err := reader.Read()
		if rest.N == 0 {
			return row{}, fmt.Errorf("the row after line %d is longer than the limit of %d MiB; look for an unclosed quote, or save one sample to a line", line, maxRow>>20)
		}
		if err != nil {
			return row{}, err
		}
		if s.separator == ' ' && len(cells) > 1 && cells[0] == "#" { // as with any other separator
			cells[1] = "# " + cells[1]
			cells = cells[1:]
		}
		line, _ = reader.FieldPos(0)
		return row{line, cells}, nil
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
