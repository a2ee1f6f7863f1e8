package dataset

import (
	"errors"
	"image"
	"os"

	"github.com/spdopt/spdopt/tasks/dataset/internal/source"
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
	if info := describeContainer(path); info.Format != "" {
		return info, nil
	}

	info, err := read(Reader{}, path, dataKeys, func(in input) (Info, error) {
		switch h := in.Array; {
		case h == nil:
			return Info{Format: "text"}, nil
		case h.IDX:
			return Info{Format: "idx", Type: h.TypeName(), Shape: h.Shape}, nil
		default:
			return Info{Format: "npy", Type: h.TypeName(), Shape: h.Shape}, nil
		}
	})
	if errors.Is(err, source.ErrSafetensors) {
		return Info{Format: "safetensors"}, nil
	}
	return info, err
}

// describeContainer knows .npz files and images. It leaves any fault to the ordinary reader.
func describeContainer(path string) (info Info) {
	_ = source.WithFile(path, func(f *os.File, size int64) error {
		if size < 0 {
			return nil
		}
		if keys := source.Keys(f, size); keys != nil {
			info = Info{Format: "npz", Keys: keys}
		} else if config, format, err := image.DecodeConfig(f); err == nil {
			info = Info{Format: format, Shape: []int{config.Height, config.Width}}
		}
		return nil
	})
	return info
}
