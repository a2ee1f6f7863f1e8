package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	_ "image/jpeg" // registers the decoder
	_ "image/png"  // likewise
	"io"
	"math"
	"os"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

const (
	maxPixels       = 1 << 27
	textureFeatures = 5
	minPatch        = 3 // fewer pixels than features plus one have a singular covariance
)

// ReadImage reads a PNG or JPEG file as intensities from 0 to 1, with its top row first. Colour
// becomes luma (ITU-R BT.601), and transparent parts are black.
func ReadImage(path string) (*mat.Dense, error) { return Reader{}.Image(path) }

func (r Reader) decodeImage(file io.Reader, patch int) (*mat.Dense, error) {
	var head bytes.Buffer
	size, format, err := image.DecodeConfig(io.TeeReader(file, &head))
	if errors.Is(err, image.ErrFormat) {
		return nil, errors.New("is not a PNG or JPEG image; convert it to PNG")
	} else if err != nil {
		return nil, err
	}
	if n := float64(size.Width) * float64(size.Height); n < 1 || n > maxPixels {
		return nil, fmt.Errorf("has %d x %d pixels; the limit is %d million in all; crop it or scale it down", size.Width, size.Height, maxPixels/1_000_000)
	}
	need := max(bytesPerPixel(format, size.ColorModel)*float64(size.Width*size.Height), patchMemory(size.Height, size.Width, patch))
	if err := r.admit(need); err != nil {
		return nil, err
	}
	picture, _, err := image.Decode(io.MultiReader(&head, file))
	if err != nil {
		return nil, fmt.Errorf("is cut off or damaged (%s); copy or save it again", err.Error())
	}
	bounds := picture.Bounds()
	pixels, line := mat.NewDense(bounds.Dy(), bounds.Dx(), nil), image.NewGray16(image.Rect(0, 0, bounds.Dx(), 1))
	for y := range bounds.Dy() {
		draw.Draw(line, line.Rect, picture, bounds.Min.Add(image.Pt(0, y)), draw.Src)
		for x := range bounds.Dx() {
			pixels.Set(y, x, float64(line.Gray16At(x, 0).Y)/math.MaxUint16)
		}
	}
	return pixels, nil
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

// PatchDescriptors gives the 5×5 texture descriptor of each square patch of an image, row by row:
// the sample covariance of I, |∂I/∂x|, |∂I/∂y|, |∂²I/∂x²| and |∂²I/∂y²| over its pixels, by central
// differences. The grid starts one pixel inside the top left corner and holds whole patches only.
// A patch size of 0 gives one descriptor for the whole image. That of a flat patch is singular.
func PatchDescriptors(pixels *mat.Dense, patch int) (batch.Matrices, error) {
	if patch != 0 && patch < minPatch {
		return batch.Matrices{}, fault.Inputf("the patch size is %d; give %d or more, or 0 for the whole image", patch, minPatch)
	}
	var height, width int
	if pixels != nil {
		height, width = pixels.Dims()
	}
	if side := max(patch, minPatch); min(height, width)-2 < side {
		return batch.Matrices{}, fault.Inputf("an image of %d x %d pixels has no room for a patch of %d x %[3]d with a margin of one pixel; use a smaller patch or a larger image", width, height, side)
	}
	size := image.Pt(patch, patch)
	if patch == 0 {
		size = image.Pt(width-2, height-2)
	}
	across, down := (width-2)/size.X, (height-2)/size.Y
	descriptors := batch.New(across*down, textureFeatures, textureFeatures)
	for i := range descriptors.N {
		corner := image.Pt(1+i%across*size.X, 1+i/across*size.Y)
		describePatch(descriptors.At(i), pixels, image.Rectangle{corner, corner.Add(size)})
	}
	if i := firstNonFinite(descriptors.Data); i >= 0 {
		return batch.Matrices{}, fault.Inputf("patch %d has a pixel that is too large or not a number", i/(textureFeatures*textureFeatures)+1)
	}
	return descriptors, nil
}

// patchMemory estimates the bytes that [PatchDescriptors] needs, the image included.
func patchMemory(height, width, patch int) float64 {
	pixels, patches := float64(height)*float64(width), 1.0
	if patch >= minPatch {
		patches = pixels / float64(patch) / float64(patch)
	}
	return 8 * (pixels + patches*textureFeatures*textureFeatures)
}

// describePatch goes over the pixels twice, so that it needs no memory for their features.
func describePatch(dst []float64, pixels *mat.Dense, patch image.Rectangle) {
	const d = textureFeatures
	each := func(visit func(f [d]float64)) {
		for y := patch.Min.Y; y < patch.Max.Y; y++ {
			up, row, down := pixels.RawRowView(y-1), pixels.RawRowView(y), pixels.RawRowView(y+1)
			for x := patch.Min.X; x < patch.Max.X; x++ {
				// Taking off the corner's intensity leaves exact zeros for a flat patch.
				visit([d]float64{row[x] - pixels.At(patch.Min.Y, patch.Min.X), math.Abs(row[x+1]-row[x-1]) / 2, math.Abs(down[x]-up[x]) / 2,
					math.Abs(row[x+1] - 2*row[x] + row[x-1]), math.Abs(down[x] - 2*row[x] + up[x])})
			}
		}
	}
	n := float64(patch.Dx() * patch.Dy())
	var mean [d]float64
	each(func(f [d]float64) {
		for i := range f {
			mean[i] += f[i] / n
		}
	})
	each(func(f [d]float64) {
		for i := range f {
			for j := range i + 1 {
				dst[i*d+j] += (f[i] - mean[i]) * (f[j] - mean[j])
			}
		}
	})
	for i := range d {
		for j := range i + 1 {
			dst[i*d+j] /= n - 1
			dst[j*d+i] = dst[i*d+j]
		}
	}
}

// Descriptors reads an image, and gives its [PatchDescriptors].
func (r Reader) Descriptors(path string, patch int) (x batch.Matrices, err error) {
	err = withFile(path, func(f *os.File, _ int64) error {
		pixels, err := r.decodeImage(f, patch)
		if err == nil {
			x, err = PatchDescriptors(pixels, patch)
		}
		return err
	})
	return x, err
}
