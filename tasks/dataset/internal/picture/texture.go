package picture

import (
	"image"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
)

const (
	features = 5
	minPatch = 3 // fewer pixels than features plus one have a singular covariance
)

// describedBytes is the memory, for each pixel, of an image and its descriptors.
func describedBytes(patch int) float64 {
	if patch < minPatch {
		return 8
	}
	return 8 + memory.Matrices(1, features)/float64(patch)/float64(patch)
}

// Descriptors is dataset.PatchDescriptors: the region covariances of Tuzel, Porikli and Meer (2006).
func Descriptors(pixels *mat.Dense, patch int) (batch.Matrices, error) {
	if patch != 0 && patch < minPatch {
		return batch.Matrices{}, fault.Inputf("the patch size is %d; give %d or more, or 0 for the whole image",
			patch, minPatch)
	}
	var height, width int
	if pixels != nil {
		height, width = pixels.Dims()
	}
	inner := image.Pt(width-2, height-2) // a difference needs a pixel on each side
	if side := max(patch, minPatch); min(inner.X, inner.Y) < side {
		return batch.Matrices{}, fault.Inputf("an image of %d x %d pixels has no room for a patch of %d x %[3]d "+
			"with a margin of one pixel; use a smaller patch or a larger image", width, height, side)
	}

	size := image.Pt(patch, patch)
	if patch == 0 {
		size = inner
	}
	across, down := inner.X/size.X, inner.Y/size.Y
	descriptors := batch.New(across*down, features, features)
	for i := range descriptors.N {
		corner := image.Pt(1+i%across*size.X, 1+i/across*size.Y)
		describe(descriptors.At(i), pixels, image.Rectangle{corner, corner.Add(size)})
	}

	if k := num.FirstNotFinite(descriptors.Data); k >= 0 {
		return batch.Matrices{}, fault.Inputf("patch %d has a pixel that is too large or not a number",
			k/(features*features)+1)
	}
	return descriptors, nil
}

// describe goes over the pixels twice, so that it needs no memory for their features.
func describe(dst []float64, pixels *mat.Dense, patch image.Rectangle) {
	const d = features
	n := float64(patch.Dx() * patch.Dy())
	var mean [d]float64
	eachPixel(pixels, patch, func(f [d]float64) {
		for i := range f {
			mean[i] += f[i] / n
		}
	})

	eachPixel(pixels, patch, func(f [d]float64) {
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

// eachPixel visits the features of a patch's pixels.
func eachPixel(pixels *mat.Dense, patch image.Rectangle, visit func([features]float64)) {
	origin := pixels.At(patch.Min.Y, patch.Min.X) // taking it off leaves exact zeros for a flat patch
	for y := patch.Min.Y; y < patch.Max.Y; y++ {
		row := pixels.RawRowView(y)
		up, down := pixels.RawRowView(y-1), pixels.RawRowView(y+1)
		for x := patch.Min.X; x < patch.Max.X; x++ {
			visit([features]float64{
				row[x] - origin,
				math.Abs(row[x+1]-row[x-1]) / 2,
				math.Abs(down[x]-up[x]) / 2,
				math.Abs(row[x+1] - 2*row[x] + row[x-1]),
				math.Abs(down[x] - 2*row[x] + up[x]),
			})
		}
	}
}
