package dataset

import (
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"codeberg.org/sbinet/npyio/npy"

	"github.com/spdopt/spdopt/internal/atomicfile"
	"github.com/spdopt/spdopt/internal/fault"
)

// The arrays taken from a .npz file of several when the path names none.
var (
	dataKeys  = []string{"x", "data"}
	labelKeys = []string{"y", "labels", "label"}
)

// A compressed file may decode to minRoom bytes, or to maxExpansion times its size if that is more.
const minRoom, maxExpansion = 256 << 20, 256

var errExpansion = fmt.Errorf("expands to more than %d times its size, which is the limit for a compressed file; "+
	"save it uncompressed", maxExpansion)

// A source is an opened file: the values of a binary array, whose header has been read, or else text.
type source struct {
	Reader
	binary *header
	body   io.Reader
	plain  io.ReaderAt // the content, unless it is compressed or in a pipe
	size   int64       // of the content, or negative if that is unknown
	room   int64       // the most bytes that it may decode to
	column string      // of a text file, if the path named one

	mayLackSeparator bool // the Reader's may be meant for another file
	wordsAreNames    bool // a column of words names the rows, and is no fault
}

// read opens path, unwraps it, and decodes it by as. Any failure becomes an input error that names the file.
func read[T any](r Reader, path string, keys []string, as func(source) (T, error)) (value T, err error) {
	if tell := r.Note; tell != nil {
		r.Note = func(note fault.Note) {
			note.Text = path + ": " + note.Text
			tell(note)
		}
	}
	name, key := atomicfile.SplitKey(path)
	err = withFile(name, func(f *os.File, size int64) error {
		return decode(f, size, key, keys, func(s source) error {
			s.Reader = r
			value, err = as(s)
			return err
		})
	})
	return value, err
}

// withFile gives use the opened file and its size, which is negative for a pipe.
func withFile(path string, use func(f *os.File, size int64) error) error {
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

type file interface {
	io.Reader
	io.ReaderAt
}

func decode(f file, size int64, key string, keys []string, use func(source) error) error {
	r, room := bufio.NewReader(f), MaxBytes
	if size >= 0 && size < MaxBytes/maxExpansion {
		room = max(minRoom, maxExpansion*size)
	}
	switch {
	case startsWith(r, "PK\x03\x04"), startsWith(r, "PK\x05\x06"):
		member, err := npzMember(f, size, key, keys)
		if err != nil {
			return err
		}
		inner, err := member.Open()
		if err != nil {
			return err
		}
		defer func() { _ = inner.Close() }()
		r, size, key = bufio.NewReader(inner), -1, ""
	case startsWith(r, "\x1f\x8b"):
		inner, err := gzip.NewReader(r)
		if err != nil {
			return err
		}
		r, size = bufio.NewReader(inner), -1
	}
	s, err := sniff(r)
	if err != nil {
		return err
	}
	if s.binary != nil && key != "" {
		return fmt.Errorf("holds one array, so the path needs no :%s", key)
	}
	s.size, s.room, s.column = size, room, key
	if size >= 0 {
		s.plain = f
	}
	return use(s)
}

var errSafetensors = errors.New("is a saved model or other safetensors file, not data; " +
	"check the order of the arguments")

const isImage = "is an image, not an array; take its texture descriptors first, as spdopt cov does"

// Formats that users are likely to try, by their first bytes.
var foreignFormats = []struct{ magic, advice string }{
	{"MATLAB", "is a MATLAB file; read it with scipy.io.loadmat and save the array with numpy.save"},
	{"\x89HDF", "is an HDF5 file; read it with h5py and save the array with numpy.save"},
	{"\xd0\xcf\x11\xe0", "is an Excel workbook; save the sheet as CSV"},
	{"\x80", "is a Python pickle; save the array with numpy.save"},
	{"PAR1", "is a Parquet file; read it with pandas and save it with to_csv"},
	{"\x89PNG", isImage},
	{"\xff\xd8\xff", isImage},
	{"version https://git-lfs", "is a Git LFS pointer, not the data; run git lfs pull"},
}

// arffHead matches comments up to the first declaration, or up to the end of what has been read.
var arffHead = regexp.MustCompile(`(?i)^\x{feff}?(\s*%[^\n]*\n)*\s*@relation\s|^(\s*%[^\n]*\n){40,}\s*(%[^\n]*)?$`)

func sniff(r *bufio.Reader) (source, error) {
	var err error
	s := source{body: r}
	head, _ := r.Peek(9)
	switch {
	case bytes.HasSuffix(head, []byte("\x00\x00\x00\x00{")):
		err = errSafetensors
	case startsWith(r, string(npy.Magic[:])):
		s.binary, err = readNPYHeader(r)
	case startsWith(r, "\x00\x00"):
		s.binary, err = readIDXHeader(r)
	default:
		if text, _ := r.Peek(r.Size()); arffHead.Match(text) {
			return s, errors.New("is an ARFF file; " +
				"read it with scipy.io.arff.loadarff, and save it with pandas.DataFrame(data).to_csv(path, " +
				"index=False)")
		}
		for _, format := range foreignFormats {
			if startsWith(r, format.magic) {
				return s, errors.New(format.advice)
			}
		}
	}
	return s, err
}

func startsWith(r *bufio.Reader, magic string) bool {
	head, _ := r.Peek(len(magic)) // a failed read fails again for whoever reads next
	return bytes.Equal(head, []byte(magic))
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
		if i := indexFold(keys, name); i >= 0 {
			return members[i], nil
		}
	}
	return nil, fmt.Errorf("holds several arrays (%s); pick one by adding :%s to the path", list, keys[0])
}

// indexFold finds name in names, by its exact spelling or else in any case.
func indexFold(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(names, func(s string) bool { return strings.EqualFold(s, name) })
}
