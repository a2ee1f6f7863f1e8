package dataset

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/spdopt/spdopt/ops/spd"
)

// WriteFile replaces the file at path, creating its folder. It writes a temporary file and renames
// it, so that after a failure or a crash the old file is still whole. The next write of
// that path removes what a crash left.
func WriteFile(path string, data []byte) error {
	return writeWith(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// CheckWritable tries what [WriteFile] will need, so that a bad path is found before long work
// and not after. It creates the folder, and leaves the file as it is.
func CheckWritable(path string) error {
	if isDevice(path) {
		return nil
	}
	defer sweep(path)()
	f, err := create(path)
	if err != nil {
		return spd.Inputf("%w; choose another path", writeError(path, err))
	}
	return f.Cleanup()
}

// A pending file takes its place only when told to. Cleanup discards it otherwise.
type pending interface {
	io.Writer
	CloseAtomicallyReplace() error
	Cleanup() error
}

func writeWith(path string, write func(io.Writer) error) error {
	defer sweep(path)()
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
	if isDevice(path) {
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		return device{f}, err
	}
	if info, err := os.Stat(path); path == "" || os.IsPathSeparator(path[len(path)-1]) || err == nil && info.IsDir() {
		return nil, errors.New("it is a folder, not a file")
	}
	path = target(path)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	return newPending(path)
}

// target follows links, so that the file is replaced and not the link to it.
func target(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// sweep removes the temporary files that killed writers of path left. Writers share a lock on the
// folder until they call done, so whoever holds it alone knows that no such file is in use. Where
// folders cannot be locked, the files stay.
func sweep(path string) (done func()) {
	dir, name := filepath.Split(target(path))
	if isDevice(path) || name == "" {
		return func() {}
	}
	dir = cmp.Or(dir, ".")
	_ = os.MkdirAll(dir, 0o777) // create reports a failure
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	if alone, _ := lock.TryLock(); alone {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if suffix, ok := strings.CutPrefix(entry.Name(), "."+name); ok && temporarySuffix.MatchString(suffix) {
				_ = os.Remove(filepath.Join(dir, entry.Name()))
			}
		}
		_ = lock.Unlock()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = lock.TryRLockContext(ctx, time.Millisecond)
	return func() { _ = lock.Unlock() }
}

// What renameio adds to a name: a random 63-bit number.
var temporarySuffix = regexp.MustCompile(`^\d{15,19}$`)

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
