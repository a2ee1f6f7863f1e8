package dataset

import (
	"bytes"
	_ "embed"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/dataset/internal/source"
)

var (
	//go:embed embedded/digits.csv.gz
	digitsFile []byte
	//go:embed embedded/textures.npz
	texturesFile []byte
)

// Digits gives 1,797 handwritten digits of 8×8 pixels, with the labels 0 to 9. The pixels are as
// published, from 0 to 16.
//
// Source: E. Alpaydin and C. Kaynak, Optical Recognition of Handwritten Digits, UCI Machine Learning
// Repository, doi:10.24432/C50P49, CC BY 4.0.
func Digits() Table {
	return embedded(digitsFile, "", input.table)
}

// Stack is a set of matrices with a label for each.
type Stack struct {
	Matrices batch.Matrices
	Labels   Labels
}

// Textures gives 5×5 descriptors of 32×32 patches from three photographs, labelled brick, grass and
// gravel: 360 from their upper parts and 315 from their lower parts. See [PatchDescriptors].
//
// Source: the sample images of scikit-image, by CC0Textures and linolafett, CC0.
func Textures() (train, test Stack) {
	stack := func(part string) Stack {
		return Stack{
			Matrices: embedded(texturesFile, part+"_x", input.matrices),
			Labels:   embedded(texturesFile, part+"_y", input.labels),
		}
	}
	return stack("train"), stack("test")
}

func embedded[T any](content []byte, key string, as func(input) (T, error)) T {
	value, err := parse(content, key, as)
	if err != nil {
		panic("dataset: embedded file " + err.Error())
	}
	return value
}

// parse is read for a file that is in memory.
func parse[T any](content []byte, key string, as func(input) (T, error)) (value T, err error) {
	err = source.Unwrap(bytes.NewReader(content), int64(len(content)), key, dataKeys, func(f source.File) error {
		value, err = as(input{f, Reader{}.settings("")})
		return err
	})
	return value, err
}
