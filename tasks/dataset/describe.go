package dataset

import (
	"archive/zip"
	"errors"
	"image"
	"os"
	"strconv"
)

// Info is what the start of a data file says about it.
type Info struct {
	Format string   // npy, npz, idx, text, png, jpeg or safetensors
	Type   string   // of the values of a binary array, by NumPy's name, such as float32 or str
	Shape  []int    // of a binary array, or an image's height and width
	Keys   []string // the arrays of a .npz file, each of which the path "file.npz:key" describes
}

// IsImage reports whether the file is one for [ReadImage].
func (i Info) IsImage() bool { return i.Format == "png" || i.Format == "jpeg" }

// Describe tells a file's format, and its size if it has a header, without decoding its values.
// It uses up the start of a pipe.
func Describe(path string) (Info, error) {
	var info Info
	_ = withFile(path, func(f *os.File, size int64) error { // read reports any fault below
		if size < 0 {
			return nil
		}
		if z, err := zip.NewReader(f, size); err == nil {
			if info.Keys, _ = npzMembers(z); len(info.Keys) > 0 {
				info.Format = "npz"
			}
		} else if config, format, err := image.DecodeConfig(f); err == nil {
			info = Info{Format: format, Shape: []int{config.Height, config.Width}}
		}
		return nil
	})
	if info.Format != "" {
		return info, nil
	}
	info, err := read(Reader{}, path, dataKeys, func(s source) (Info, error) {
		switch h := s.binary; {
		case h == nil:
			return Info{Format: "text"}, nil
		case h.idx:
			return Info{Format: "idx", Type: h.typeName(), Shape: h.shape}, nil
		default:
			return Info{Format: "npy", Type: h.typeName(), Shape: h.shape}, nil
		}
	})
	if errors.Is(err, errSafetensors) {
		return Info{Format: "safetensors"}, nil
	}
	return info, err
}

func (h *header) typeName() string {
	switch h.kind {
	case 'b':
		return "bool"
	case 'S':
		return "bytes"
	case 'U':
		return "str"
	}
	return map[byte]string{'i': "int", 'u': "uint", 'f': "float", 'c': "complex"}[h.kind] + strconv.Itoa(8*h.size)
}
