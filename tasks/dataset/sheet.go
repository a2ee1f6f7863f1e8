package dataset

import (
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

var (
	errUnknownFormat = errors.New("is not a .npy, .npz, IDX, CSV or TSV file")
	errLongText      = fmt.Errorf("holds more text than the limit of %d GiB", MaxBytes>>30)
)

// The separator and the header are judged from this many rows, or bytes, at the top.
const sampleRows, sampleBytes = 100, 1 << 20

// A sheet is text split into rows of cells.
type sheet struct {
	text      []byte
	separator rune // a space stands for any run of white space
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

func readSheet(r io.Reader) (*sheet, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxBytes+1))
	switch {
	case err != nil:
		return nil, err
	case int64(len(text)) > MaxBytes:
		return nil, errLongText
	case bytes.IndexByte(text, 0) >= 0:
		return nil, errUnknownFormat
	}
	for i, c := range text { // encoding/csv does not end a line at a lone carriage return
		if c == '\r' && (i+1 == len(text) || text[i+1] != '\n') {
			text[i] = '\n'
		}
	}

	// The separator is the one that splits most rows and brings out the most numbers. A comma comes
	// after the others because it may be a decimal mark.
	best, most := splitAt(text, ','), -1
	for _, separator := range "\t;, " {
		s := splitAt(text, separator)
		if n := s.score(); n > most {
			best, most = s, n
		}
	}
	if len(best.sample) == 0 {
		if err := best.each(func(row) error { return nil }); err != nil {
			return nil, err
		}
		return nil, errors.New("is empty")
	}
	return best, nil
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
	if s.separator == ' ' {
		rest, line := s.text, 0
		return func() (row, error) {
			if len(rest) == 0 {
				return row{}, io.EOF
			}
			var text []byte
			text, rest, _ = bytes.Cut(rest, []byte("\n"))
			line++
			return row{line, strings.Fields(string(text))}, nil
		}
	}
	reader := csv.NewReader(bytes.NewReader(s.text))
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = s.separator, -1, true
	reader.TrimLeadingSpace = s.separator != '\t' // it would swallow empty cells between tabs
	return func() (row, error) {
		cells, err := reader.Read()
		if err != nil {
			return row{}, err
		}
		line, _ := reader.FieldPos(0)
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
