package source

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/internal/cell"
)

// Keys lists the arrays of a .npz file, and is nil for any other.
func Keys(f io.ReaderAt, size int64) []string {
	z, err := zip.NewReader(f, size)
	if err != nil {
		return nil
	}
	keys, _ := npzMembers(z)
	return keys
}

func npzMembers(z *zip.Reader) (keys []string, members []*zip.File) {
	for _, f := range z.File {
		if key, ok := strings.CutSuffix(f.Name, ".npy"); ok {
			keys, members = append(keys, key), append(members, f)
		}
	}
	return keys, members
}

func npzMember(f io.ReaderAt, size int64, key string, usual []string) (*zip.File, error) {
	if size < 0 {
		return nil, errors.New("is a .npz archive, which cannot be read from a pipe; save it to a file")
	}
	z, err := zip.NewReader(f, size)
	if err != nil {
		return nil, fmt.Errorf("is cut off or damaged (%s); copy or save it again", err.Error())
	}

	keys, members := npzMembers(z)
	list := fmt.Sprintf("%.300s", strings.Join(keys, ", "))
	switch {
	case len(keys) == 0:
		return nil, errors.New("is a workbook or another zip archive with no .npy array in it; " +
			"save the sheet as CSV, or the array with numpy.save")
	case key != "":
		if i := slices.Index(keys, key); i >= 0 {
			return members[i], nil
		}
		return nil, fmt.Errorf("has no array %q; it holds %s", key, list)
	case slices.Contains(keys, "format") && slices.Contains(keys, "shape") && slices.Contains(keys, "data"):
		return nil, errors.New("is a sparse matrix of SciPy; save it dense, with numpy.save(path, x.toarray())")
	case len(keys) == 1:
		return members[0], nil
	}

	for _, name := range usual {
		if i := cell.Find(keys, name); i >= 0 {
			return members[i], nil
		}
	}
	return nil, fmt.Errorf("holds several arrays (%s); pick one by adding :%s to the path", list, keys[0])
}
