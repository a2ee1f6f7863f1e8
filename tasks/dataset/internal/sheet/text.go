package sheet

import (
	"bufio"
	"bytes"
	"fmt"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/npy"
	"github.com/spdopt/spdopt/tasks/dataset/internal/source"
)

const maxText = memory.MaxBytes / 4 // a number and its separator take two bytes or more, and decode to eight

var errLongText = fmt.Errorf("holds more text than the limit of %d GiB; save the numbers with numpy.save", maxText>>30)

// A textReader gives a file as UTF-8 whose lines end in a newline, up to a limit on its length.
type textReader struct {
	from    *bufio.Reader
	left    int64
	tooLong error
	lines   int
	err     error // which stays, once it has come
}

func newTextReader(f source.File) (*textReader, error) {
	if f.Size > maxText {
		return nil, errLongText
	}
	decoded := bufio.NewReader(transform.NewReader(f.Body, unicode.BOMOverride(transform.Nop)))
	if head, _ := decoded.Peek(decoded.Size()); bytes.IndexByte(head, 0) >= 0 {
		return nil, fmt.Errorf("%w: it has zero bytes; if it is text, save it as CSV UTF-8", npy.ErrUnknownFormat)
	}

	if f.Room/4 < maxText {
		return &textReader{from: decoded, left: f.Room / 4, tooLong: source.ErrExpansion}, nil
	}
	return &textReader{from: decoded, left: maxText, tooLong: errLongText}, nil
}

func (t *textReader) Read(p []byte) (n int, err error) {
	if t.err != nil {
		return 0, t.err
	}
	n, t.err = t.from.Read(p)

	for i, c := range p[:n] {
		switch {
		case c == '\n':
			t.lines++
		case c == '\r' && !t.newlineStarts(p[i+1:n]): // encoding/csv does not end a line at a lone carriage return
			p[i] = '\n'
			t.lines++
		case c == 0:
			t.err = fmt.Errorf("is damaged: line %d has a zero byte; copy or save it again", t.lines+1)
			return 0, t.err
		}
	}

	t.left -= int64(n)
	if t.left < 0 {
		n, t.err = 0, t.tooLong
	}
	return n, t.err
}

// mostRows bounds the rows of so many numbers that the text holds. It gives 0 for a file that can be
// read only once.
func mostRows(f source.File, numbers int) int {
	if f.Plain == nil {
		return 0
	}
	var newlines, returns int64
	buffer := make([]byte, min(f.Size+1, 1<<16))
	for at := int64(0); ; at += int64(len(buffer)) {
		n, err := f.Plain.ReadAt(buffer, at)
		newlines += int64(bytes.Count(buffer[:n], []byte{'\n'}))
		returns += int64(bytes.Count(buffer[:n], []byte{'\r'}))
		if err != nil {
			break
		}
	}

	// Blank lines claim no more room than their bytes could fill.
	return int(min(max(newlines, returns), f.Size/int64(2*numbers))) + 1
}

func (t *textReader) newlineStarts(rest []byte) bool {
	if len(rest) == 0 {
		rest, _ = t.from.Peek(1)
	}
	return len(rest) > 0 && rest[0] == '\n'
}
