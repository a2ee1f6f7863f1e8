package dataset

import (
	"fmt"
	"os"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/dataset/internal/picture"
	"github.com/spdopt/spdopt/tasks/dataset/internal/source"
)

// ReadImage reads a PNG or JPEG file as intensities from 0 to 1, with its top row first. Colour
// becomes luma (ITU-R BT.601), and transparent parts are black.
func ReadImage(path string) (*mat.Dense, error) { return Reader{}.Image(path) }

// Image is [ReadImage].
func (r Reader) Image(path string) (*mat.Dense, error) { return r.image(path, 0) }

// Descriptors reads an image, and gives its [PatchDescriptors].
func (r Reader) Descriptors(path string, patch int) (batch.Matrices, error) {
	pixels, err := r.image(path, patch)
	if err != nil {
		return batch.Matrices{}, err
	}
	x, err := PatchDescriptors(pixels, patch)
	if err != nil {
		return x, fmt.Errorf("%s: %w", path, err)
	}
	return x, nil
}

// image makes sure that there is room for the descriptors of such patches too.
func (r Reader) image(path string, patch int) (pixels *mat.Dense, err error) {
	err = source.WithFile(path, func(f *os.File, _ int64) error {
		pixels, err = picture.Decode(f, patch, r.admit)
		return err
	})
	return pixels, err
}

// PatchDescriptors gives the 5×5 texture descriptor of each square patch of an image, row by row:
// the sample covariance of I, |∂I/∂x|, |∂I/∂y|, |∂²I/∂x²| and |∂²I/∂y²| over its pixels, by central
// differences. The grid starts one pixel inside the top left corner and holds whole patches only.
// A patch size of 0 gives one descriptor for the whole image. That of a flat patch is singular.
func PatchDescriptors(pixels *mat.Dense, patch int) (batch.Matrices, error) {
	return picture.Descriptors(pixels, patch)
}
