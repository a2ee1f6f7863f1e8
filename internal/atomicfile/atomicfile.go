// Package atomicfile writes a file so that no failure, crash or slip in a path loses another.
package atomicfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spdopt/spdopt/internal/fault"
)

// Write replaces the file at path, creating its folder. It writes a hidden temporary file beside
// it and renames that, so that after a failure or a crash the old file is still whole. A device, a pipe
// or an open stream, such as /dev/stdout, is written to where it stands.
func Write(path string, data []byte) error {
	return WriteWith(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// CheckWritable tries what [Write] will need, so that a bad path is found before long work
// and not after. It creates the folder, and leaves the file as it is.
func CheckWritable(path string) error {
	if isDevice(path) { // opening a pipe would wait for its reader, and closing it would end its data
		return nil
	}
	f, err := create(path)
	if err != nil {
		return fault.Inputf("%w; choose another path", writeError(path, err))
	}
	return f.Cleanup()
}

// A pending file takes its place only when told to. Cleanup discards it otherwise.
type pending interface {
	io.Writer
	CloseAtomicallyReplace() error
	Cleanup() error
}

// WriteWith is [Write] for content that is made as it is written. If write fails, the old file stays.
func WriteWith(path string, write func(io.Writer) error) error {
	f, err := create(path)
	if err != nil {
		return writeError(path, err)
	}
	defer func() { _ = f.Cleanup() }()
	w := bufio.NewWriter(f)
	if err = write(w); err == nil {
		err = w.Flush()
	}
	if err == nil {
		err = f.CloseAtomicallyReplace()
	}
	return writeError(path, err)
}

func create(path string) (pending, error) {
	info, _ := os.Stat(path)
	for _, f := range []*os.File{os.Stdout, os.Stderr} {
		if open, _ := f.Stat(); os.SameFile(info, open) {
			return stream{f}, nil
		}
	}
	if isDevice(path) || sameFile(filepath.Dir(path), "/dev/fd") {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		return device{f}, err
	}
	file := resolve(path) // so that a file is replaced, and not the link to it
	if info, err := os.Stat(file); path == "" || os.IsPathSeparator(path[len(path)-1]) || err == nil && info.IsDir() {
		return nil, errors.New("it is a folder, not a file")
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
		return nil, err
	}
	return newPending(file)
}

// A stream is the process's own stdout or stderr, which stays open.
type stream struct{ io.Writer }

func (stream) CloseAtomicallyReplace() error { return nil }
func (stream) Cleanup() error                { return nil }

// A device, such as /dev/null or a pipe, is written in place: renaming would replace it.
type device struct{ *os.File }

func (d device) CloseAtomicallyReplace() error { return d.Close() }
func (d device) Cleanup() error                { return d.Close() }

func isDevice(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// writeError names the user's path in place of the temporary one.
func writeError(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
