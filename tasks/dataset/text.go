package dataset

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxText = MaxBytes / 4 // a number and its separator take two bytes or more, and decode to eight

var (
	errUnknownFormat = errors.New("is not a .npy, .npz, IDX, CSV or TSV file")
	errLongText      = fmt.Errorf("holds more text than the limit of %d GiB; save the numbers with numpy.save", maxText>>30)
)

// A textReader gives a file as UTF-8 whose lines end in a newline, up to a limit on its length.
type textReader struct {
	from    *bufio.Reader
	left    int64
	tooLong error
	lines   int
	err     error // which stays, once it has come
}

func (s source) text() (*textReader, error) {
	if s.size > maxText {
		return nil, errLongText
	}
	t := &textReader{from: bufio.NewReader(transform.NewReader(s.body, unicode.BOMOverride(transform.Nop))), left: maxText, tooLong: errLongText}
	if head, _ := t.from.Peek(t.from.Size()); bytes.IndexByte(head, 0) >= 0 {
		return nil, fmt.Errorf("%w: it has zero bytes; if it is text, save it as CSV UTF-8", errUnknownFormat)
	}
	if s.room/4 < maxText {
		t.left, t.tooLong = s.room/4, errExpansion
	}
	return t, nil
}

func (t *textReader) Read(p []byte) (n int, err error) {
	if t.err != nil {
		return 0, t.err
	}
	n, t.err = t.from.Read(p)
	for i, c := range p[:n] {
		if c == '\r' && !t.newlineStarts(p[i+1:n]) {
			p[i], c = '\n', '\n' // encoding/csv does not end a line at a lone carriage return
		}
		switch c {
		case '\n':
			t.lines++
		case 0:
			t.err = fmt.Errorf("is damaged: line %d has a zero byte; copy or save it again", t.lines+1)
			return 0, t.err
		}
	}
	if t.left -= int64(n); t.left < 0 {
		n, t.err = 0, t.tooLong
	}
	return n, t.err
}

func (t *textReader) newlineStarts(rest []byte) bool {
	if len(rest) == 0 {
		rest, _ = t.from.Peek(1)
	}
	return len(rest) > 0 && rest[0] == '\n'
}

// mostRows bounds the rows of so many numbers that the text holds. It gives 0 for a file that can be
// read only once.
func (s source) mostRows(numbers int) int {
	if s.plain == nil {
		return 0
	}
	newlines, returns, buffer := 0, 0, make([]byte, min(s.size+1, 1<<16))
	for at, err := int64(0), error(nil); err == nil; at += int64(len(buffer)) {
		var n int
		n, err = s.plain.ReadAt(buffer, at)
		newlines, returns = newlines+bytes.Count(buffer[:n], []byte{'\n'}), returns+bytes.Count(buffer[:n], []byte{'\r'})
	}
	// Blank lines claim no more room than their bytes could fill.
	return int(min(int64(max(newlines, returns)), s.size/int64(2*numbers))) + 1
}
