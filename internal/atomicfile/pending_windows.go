package atomicfile

import (
	"cmp"
	"os"
	"path/filepath"
)

// renameio is not built on Windows.
type windowsPending struct {
	*os.File
	path string
}

func newPending(path string) (pending, error) {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path))
	return windowsPending{f, path}, err
}

func (p windowsPending) CloseAtomicallyReplace() error {
	if err := cmp.Or(p.Sync(), p.Close()); err != nil {
		return err
	}
	return os.Rename(p.Name(), p.path)
}

func (p windowsPending) Cleanup() error {
	_ = p.Close()
	return os.Remove(p.Name())
}
