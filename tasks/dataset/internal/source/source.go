// Package source opens a data file: it unwraps .npz and gzip, and tells an array from text by its content.
//
// An error reads on from the file's name, which [Open] and [WithFile] put before it.
package source

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spdopt/spdopt/internal/atomicfile"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/npy"
)

// A compressed file may decode to minRoom bytes, or to maxExpansion times its size if that is more.
const minRoom, maxExpansion = 256 << 20, 256

// ErrExpansion is the error of a compressed file that outgrows its Room.
var ErrExpansion = fmt.Errorf("expands to more than %d times its size, which is the limit for a compressed file; "+
	"save it uncompressed", maxExpansion)

// A File is the values of a binary array, whose header has been read, or else text.
type File struct {
	Array  *npy.Header // nil for text
	Body   io.Reader
	Plain  io.ReaderAt // the content, unless it is compressed or in a pipe
	Size   int64       // of the content, or negative if that is unknown
	Room   int64       // the most bytes that it may decode to
	Column string      // of a text file, if the path named one
}

// Open gives use the file at a path, which may end in ":key". The usual keys are the arrays to take from a .npz file of
// several when the path names none.
func Open(path string, usual []string, use func(File) error) error {
	name, key := atomicfile.SplitKey(path)
	return WithFile(name, func(f *os.File, size int64) error { return Unwrap(f, size, key, usual, use) })
}

// WithFile gives use the opened file and its size, which is negative for a pipe. Any failure becomes an input error.
func WithFile(path string, use func(f *os.File, size int64) error) error {
	f, err := os.Open(path)
	if err != nil {
		return named(path, err)
	}
	defer func() { _ = f.Close() }()

	opened, err := f.Stat()
	if err != nil || !opened.Mode().IsRegular() {
		return named(path, use(f, -1))
	}
	err = use(f, opened.Size())
	return named(path, cmp.Or(checkUnchanged(f, opened), err))
}

// checkUnchanged fails if the file has been written to since it was opened. What was read may then be part old, part
// new.
func checkUnchanged(f *os.File, opened fs.FileInfo) error {
	now, err := f.Stat()
	switch {
	case err != nil:
		return err
	case now.Size() < opened.Size():
		return fault.Inputf("the file has become shorter since it was opened; run again once it is written")
	case now.Size() > opened.Size() || !now.ModTime().Equal(opened.ModTime()):
		return fault.Inputf("the file has changed since it was opened; run again once it is written")
	}
	return nil
}

func named(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		err = errors.New("is cut off; copy or save it again")
	}
	return fault.Inputf("%s: %w", path, err)
}

// Content is the bytes of a file.
type Content interface {
	io.Reader
	io.ReaderAt
}

// Unwrap is [Open] for content of that size.
func Unwrap(content Content, size int64, key string, usual []string, use func(File) error) error {
	file := File{Size: size, Room: memory.MaxBytes, Column: key}
	if size >= 0 && size < memory.MaxBytes/maxExpansion {
		file.Room = max(minRoom, maxExpansion*size)
	}

	r := bufio.NewReader(content)
	switch {
	case startsWith(r, "PK\x03\x04"), startsWith(r, "PK\x05\x06"):
		member, err := npzMember(content, size, key, usual)
		if err != nil {
			return err
		}
		inner, err := member.Open()
		if err != nil {
			return err
		}
		defer func() { _ = inner.Close() }()
		r = bufio.NewReader(inner)
		file.Size, file.Column = -1, ""
	case startsWith(r, "\x1f\x8b"):
		inner, err := gzip.NewReader(r)
		if err != nil {
			return err
		}
		r = bufio.NewReader(inner)
		file.Size = -1
	case size >= 0:
		file.Plain = content
	}

	header, err := sniff(r)
	if err != nil {
		return err
	}
	if header != nil && file.Column != "" {
		return fmt.Errorf("holds one array, so the path needs no :%s", key)
	}
	file.Array, file.Body = header, r
	return use(file)
}

// Values makes sure that the file is long enough to justify allocating for its array, and that admit allows the bytes.
func (f File) Values(admit func(bytes float64) error) (npy.Values, error) {
	h := f.Array
	decodedSize := max(h.Size, 8)
	n, err := npy.Count(h.Shape, decodedSize)
	values := npy.Values{Header: h, N: n, Body: f.Body}
	switch {
	case err != nil:
		return values, err
	case n == 0:
		return values, fmt.Errorf("is empty: its shape is %s", npy.Tuple(h.Shape))
	case f.Size >= int64(n*h.Size):
		return values, admit(memory.Table(n, 1))
	case f.Size >= 0:
		return values, h.CutOff(n)
	case int64(n*decodedSize) > f.Room:
		return values, fmt.Errorf("has shape %s, so it %w", npy.Tuple(h.Shape), ErrExpansion)
	}

	// A compressed file's length is unknown, so one byte for each value is read ahead instead.
	if err := admit(10 * float64(n)); err != nil {
		return values, err
	}
	ahead, err := io.ReadAll(io.LimitReader(f.Body, int64(n)))
	if err == nil && len(ahead) < n {
		err = h.CutOff(n)
	}
	values.Body = io.MultiReader(bytes.NewReader(ahead), f.Body)
	return values, err
}
