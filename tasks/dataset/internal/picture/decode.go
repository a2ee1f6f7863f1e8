// Package picture turns an image into intensities, and those into texture descriptors.
package picture

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	_ "image/jpeg" // registers its decoder
	_ "image/png"  // likewise
	"io"
	"math"

	"gonum.org/v1/gonum/mat"
)

const maxPixels = 1 << 27

// Decode is dataset.ReadImage. It first asks admit for the memory of the reading, or of the intensities with their
// descriptors for that size of patch, if that is more.
func Decode(file io.Reader, patch int, admit func(bytes float64) error) (*mat.Dense, error) {
	var head bytes.Buffer
	size, format, err := image.DecodeConfig(io.TeeReader(file, &head))
	if errors.Is(err, image.ErrFormat) {
		return nil, errors.New("is not a PNG or JPEG image; convert it to PNG")
	}
	if err != nil {
		return nil, err
	}

	pixels := float64(size.Width) * float64(size.Height)
	if pixels < 1 || pixels > maxPixels {
		return nil, fmt.Errorf("has %d x %d pixels; the limit is %d million in all; crop it or scale it down",
			size.Width, size.Height, maxPixels/1_000_000)
	}
	if err := admit(pixels * max(bytesPerPixel(format, size.ColorModel), describedBytes(patch))); err != nil {
		return nil, err
	}

	decoded, _, err := image.Decode(io.MultiReader(&head, file))
	if err != nil {
		return nil, fmt.Errorf("is cut off or damaged (%s); copy or save it again", err.Error())
	}
	return intensities(decoded), nil
}

// intensities draws a line at a time in grey, which takes the luma and makes transparent parts black.
func intensities(decoded image.Image) *mat.Dense {
	bounds := decoded.Bounds()
	pixels := mat.NewDense(bounds.Dy(), bounds.Dx(), nil)
	line := image.NewGray16(image.Rect(0, 0, bounds.Dx(), 1))
	for y := range bounds.Dy() {
		draw.Draw(line, line.Rect, decoded, bounds.Min.Add(image.Pt(0, y)), draw.Src)
		for x := range bounds.Dx() {
			pixels.Set(y, x, float64(line.Gray16At(x, 0).Y)/math.MaxUint16)
		}
	}
	return pixels
}

// bytesPerPixel counts the decoder's picture and our intensities, or else the coefficients of a
// progressive JPEG, which the header does not tell from a plain one.
func bytesPerPixel(format string, model color.Model) float64 {
	switch {
	case model == color.GrayModel, model == color.Gray16Model:
		return 10
	case model == color.RGBA64Model, model == color.NRGBA64Model, format == "jpeg":
		return 16
	}
	return 12
}
