package source

import (
	"bufio"
	"bytes"
	"errors"
	"regexp"

	"github.com/spdopt/spdopt/internal/npy"
)

// ErrSafetensors is the error of a saved model, given in place of data.
var ErrSafetensors = errors.New("is a saved model or other safetensors file, not data; " +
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

// sniff reads the header of an array. For text it reads nothing, and returns nil.
func sniff(r *bufio.Reader) (*npy.Header, error) {
	head, _ := r.Peek(9)
	switch {
	case bytes.HasSuffix(head, []byte("\x00\x00\x00\x00{")): // a length of eight bytes, and then JSON
		return nil, ErrSafetensors
	case startsWith(r, npy.Magic):
		return npy.ReadHeader(r)
	case startsWith(r, "\x00\x00"):
		return npy.ReadIDXHeader(r)
	}

	if text, _ := r.Peek(r.Size()); arffHead.Match(text) {
		return nil, errors.New("is an ARFF file; read it with scipy.io.arff.loadarff, " +
			"and save it with pandas.DataFrame(data).to_csv(path, index=False)")
	}
	for _, format := range foreignFormats {
		if startsWith(r, format.magic) {
			return nil, errors.New(format.advice)
		}
	}
	return nil, nil
}

func startsWith(r *bufio.Reader, magic string) bool {
	head, _ := r.Peek(len(magic)) // a failed read fails again for whoever reads next
	return bytes.Equal(head, []byte(magic))
}
