package dataset

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
)

func descriptorsOf(t *testing.T, path string) []float64 {
	pixels, err := ReadImage(path)
	require.NoError(t, err)
	descriptors, err := PatchDescriptors(pixels, 32)
	require.NoError(t, err)
	return descriptors.Data
}

// NumPy made the embedded descriptors, from the photograph that the fixture is a corner of.
func TestDescriptorsOfACropMatchTheEmbeddedOnes(t *testing.T) {
	got := descriptorsOf(t, fixture("brick.png"))
	require.Len(t, got, 16*25)
	train, _ := Textures()
	for row := range 4 {
		assert.InDeltaSlice(t, train.Matrices.Slice(15*row, 15*row+4).Data, got[row*100:][:100], 1e-15)
	}
}

func TestDescriptorsOfWholePhotographs(t *testing.T) {
	dir := shared(t, "open/textures")
	var upper, lower []float64
	for _, name := range []string{"brick.png", "grass.png", "gravel.png"} {
		all := descriptorsOf(t, filepath.Join(dir, name))
		upper, lower = append(upper, all[:120*25]...), append(lower, all[120*25:]...)
	}
	for name, got := range map[string][]float64{"train_x.npy": upper, "test_x.npy": lower} {
		want, err := ReadMatrices(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.InDeltaSlice(t, want.Data, got, 1e-15)
	}
}

func TestDescriptorOfAParabola(t *testing.T) {
	pixels := mat.NewDense(5, 5, nil)
	pixels.Apply(func(_, x int, _ float64) float64 { return float64(x * x) }, pixels)
	got, err := PatchDescriptors(pixels, 0)
	require.NoError(t, err)
	// I is 1, 4, 9 and its slope 2, 4, 6, three times each; the other features are constant.
	want := make([]float64, 25)
	want[0], want[1], want[5], want[6] = 12.25, 6, 6, 3
	assert.InDeltaSlice(t, want, got.Data, 1e-14)

	_, err = PatchDescriptors(pixels, 4)
	refused(t, err, "5 x 5", "4 x 4")
	_, err = PatchDescriptors(pixels, -1)
	refused(t, err, "patch size")
	pixels.Set(2, 2, math.NaN())
	_, err = PatchDescriptors(pixels, 3)
	refused(t, err, "patch 1")
}

func TestColourBecomesLuma(t *testing.T) {
	picture := image.NewRGBA(image.Rect(0, 0, 16, 8))
	for i := range 16 * 8 {
		picture.Set(i%16, i/16, color.RGBA{200, 100, 50, 255})
	}
	var asPNG, asJPEG bytes.Buffer
	require.NoError(t, png.Encode(&asPNG, picture))
	require.NoError(t, jpeg.Encode(&asJPEG, picture, &jpeg.Options{Quality: 100}))
	for format, content := range map[string]string{"png": asPNG.String(), "jpeg": asJPEG.String()} {
		path := saved(t, "picture", content)
		pixels, err := ReadImage(path)
		require.NoError(t, err)
		assert.InDelta(t, (0.299*200+0.587*100+0.114*50)/255, pixels.At(7, 15), 1.0/255)
		info, err := Describe(path)
		require.NoError(t, err)
		assert.Equal(t, Info{Format: format, Shape: []int{8, 16}}, info)
		assert.True(t, info.IsImage())
	}
}

func TestBadImagesAreRefused(t *testing.T) {
	content, err := os.ReadFile(fixture("brick.png"))
	require.NoError(t, err)
	_, err = ReadImage(saved(t, "cut.png", string(content[:len(content)/2])))
	refused(t, err, "cut.png", "cut off")
	_, err = ReadImage(fixture("iris.csv"))
	refused(t, err, "iris.csv", "not a PNG or JPEG")

	binary.BigEndian.PutUint64(content[16:], 100_000<<32|100_000)
	binary.BigEndian.PutUint32(content[29:], crc32.ChecksumIEEE(content[12:29]))
	_, err = ReadImage(saved(t, "huge.png", string(content)))
	refused(t, err, "100000 x 100000", "limit")
}
