package dataset

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
)

func npyFile(descr, order, shape string, values any) string {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': %s, }\n", descr, order, shape)
	var byteOrder binary.ByteOrder = binary.LittleEndian
	if descr[0] == '>' {
		byteOrder = binary.BigEndian
	}
	data, _ := binary.Append([]byte("\x93NUMPY\x01\x00"+string([]byte{byte(len(header)), 0})+header), byteOrder, values)
	return string(data)
}

func zipped(namesAndContents ...string) string {
	var buffer bytes.Buffer
	z := zip.NewWriter(&buffer)
	for pair := range slices.Chunk(namesAndContents, 2) {
		w, _ := z.Create(pair[0])
		_, _ = w.Write([]byte(pair[1]))
	}
	_ = z.Close()
	return buffer.String()
}

var (
	twoByThree = npyFile("<f8", "False", "(2, 3)", []float64{1, 2, 3, 4, 5, 6})
	twoLabels  = npyFile("<i8", "False", "(2,)", []int64{7, -1})
	idxImages  = "\x00\x00\x08\x03\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00\x02\x00\x33\x66\xff"
	arrayForms = map[string]string{
		"float64":        twoByThree,
		"big float32":    npyFile(">f4", "False", "(2, 3)", []float32{1, 2, 3, 4, 5, 6}),
		"float16":        npyFile("<f2", "False", "(2, 3)", []uint16{0x3c00, 0x4000, 0x4200, 0x4400, 0x4500, 0x4600}),
		"big int16":      npyFile(">i2", "False", "(2, 3)", []int16{1, 2, 3, 4, 5, 6}),
		"Python 2":       npyFile("|u1", "True", "(2L, 3L)", []uint8{1, 4, 2, 5, 3, 6}),
		"gzip":           gzipped(twoByThree),
		"npz of one":     zipped("arr_0.npy", twoByThree),
		"npz of several": zipped("y.npy", twoLabels, "X.npy", twoByThree),
		"IDX":            gzipped("\x00\x00\x08\x02\x00\x00\x00\x02\x00\x00\x00\x03\x01\x02\x03\x04\x05\x06"),
	}
)

func TestEveryFormGivesTheSameArrayAndNoCutPasses(t *testing.T) {
	for name, content := range arrayForms {
		t.Run(name, func(t *testing.T) {
			a, err := Reader{}.Array(saved(t, "a", content))
			require.NoError(t, err)
			assert.Equal(t, []int{2, 3}, a.Shape)
			assert.Equal(t, []float64{1, 2, 3, 4, 5, 6}, a.Data)
			for n := range len(content) {
				_, err := parse([]byte(content[:n]), "", input.table)
				assert.Error(t, err, "cut to %d bytes", n)
			}
			_, err = Reader{}.Array(saved(t, "a", content[:len(content)-1]))
			refused(t, err, "cut off")
		})
	}
}

func TestWhatNumPySaves(t *testing.T) {
	dir := t.TempDir()
	python(t, dir, `
x = np.arange(24).reshape(2, 3, 4)
for i, kind in enumerate("i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split() + ["longdouble"] * (np.finfo("g").nmant == 63)):
    for j, order in enumerate("<>"):
        typed = x.astype(np.dtype(kind).newbyteorder(order))
        np.savez_compressed(f"a{i}-{j}", np.asfortranarray(typed))
        np.lib.format.write_array(open(f"a{i}-{j}.npy", "wb"), typed, version=(1 + i % 3, 0))
np.savez("labels", U=["é", "日本語", "é"], big=np.array(["é", "日本語", "é"], ">U5"), S=[s.encode() for s in ["é", "日本語", "é"]])`)
	paths, _ := filepath.Glob(filepath.Join(dir, "a*"))
	require.GreaterOrEqual(t, len(paths), 44)
	for _, path := range paths {
		a, err := Reader{}.Array(path)
		require.NoError(t, err)
		require.Equal(t, []int{2, 3, 4}, a.Shape)
		for i, v := range a.Data {
			require.InDelta(t, i, v, 0, path)
		}
	}
	for _, key := range []string{"U", "big", "S"} {
		l, err := ReadLabels(filepath.Join(dir, "labels.npz:"+key))
		require.NoError(t, err)
		assert.Equal(t, []string{"é", "日本語", "é"}, l.Strings())
	}
}

// The authors store Z = X^(-1/2) in Fortran order, with a Python 2 header and labels from 1.
func TestTheAuthorsOwnFiles(t *testing.T) {
	dir := shared(t, "restricted/kylberg20")
	z, err := ReadMatrices(filepath.Join(dir, "original_test_x.npy"))
	require.NoError(t, err)
	x, err := ReadMatrices(filepath.Join(dir, "test_x.npy"))
	require.NoError(t, err)
	require.Equal(t, 640, z.N)
	for i := range z.N {
		var product mat.Dense
		product.Product(z.Sym(i), x.Sym(i), z.Sym(i))
		require.True(t, mat.EqualApprox(&product, mat.NewDiagDense(5, []float64{1, 1, 1, 1, 1}), 1e-9), "matrix %d", i)
	}
	theirs, err := ReadLabels(filepath.Join(dir, "original_test_y.npy"))
	require.NoError(t, err)
	ours, err := ReadLabels(filepath.Join(dir, "test_y.npy"))
	require.NoError(t, err)
	assert.Equal(t, ours.Class, theirs.Class)
	assert.Equal(t, "20", theirs.Names[19])
}

func TestIDXImagesBecomeRowsFromZeroToOne(t *testing.T) {
	table, err := ReadTable(saved(t, "images.gz", gzipped(idxImages)), "")
	require.NoError(t, err)
	assert.Equal(t, mat.NewDense(2, 2, []float64{0, 0.2, 0.4, 1}), table.Rows)
	assert.Contains(t, notesOnTable(t, idxImages)[0], "255")
}

func TestArraysOfAnNPZ(t *testing.T) {
	path := saved(t, "a.npz", zipped("first.npy", twoByThree, "y.npy", twoLabels))
	_, err := Reader{}.Array(path)
	refused(t, err, "first, y", ":first")
	_, err = Reader{}.Array(path + ":second")
	refused(t, err, `no array "second"`)
	l, err := ReadLabels(path)
	require.NoError(t, err)
	assert.Equal(t, []string{"7", "-1"}, l.Strings())

	info, err := Describe(path)
	require.NoError(t, err)
	assert.Equal(t, Info{Format: "npz", Keys: []string{"first", "y"}}, info)
	info, err = Describe(path + ":first")
	require.NoError(t, err)
	assert.Equal(t, Info{Format: "npy", Type: "float64", Shape: []int{2, 3}}, info)
}

func TestRoundingAsymmetryIsAveragedAway(t *testing.T) {
	m, err := ReadMatrices(saved(t, "m", npyFile("<f4", "False", "(2, 2)", []float32{2, 1, 1.0000001, 2})))
	require.NoError(t, err)
	assert.Zero(t, m.Data[1]-m.Data[2])
	assert.InDelta(t, 1, m.Data[1], 1e-7)
}

func TestBadMatricesAreRefusedWithTheCause(t *testing.T) {
	none := []byte{}
	for says, content := range map[string]string{
		"matrix 2 is not symmetric: row 1, column 2": npyFile("<f8", "False", "(2, 2, 2)", []float64{2, 1, 1, 2, 2e-26, 1e-26, -7e-26, 2e-26}),
		"matrix 1 has NaN at row 1, column 2":        npyFile("<f8", "False", "(2, 2)", []float64{2, math.NaN(), math.NaN(), 2}),
		"matrix 1 has +Inf":                          npyFile("<f2", "False", "(1, 1)", []uint16{0x7c00}),
		"numpy.moveaxis":                             npyFile("<f8", "False", "(4, 4, 9)", none),
		"spdopt cov":                                 npyFile("<f8", "False", "(9, 4, 100)", none),
		"square matrices are needed":                 twoByThree,
		"size 4097; the limit is 4096":               npyFile("<f8", "False", "(4097, 4097)", none),
		"the limit is 16 GiB":                        npyFile("|u1", "False", "(99999999999999999999, 4, 4)", none),
		"is cut off":                                 npyFile("<f8", "False", "(100000000, 4, 4)", none),
		"limit for a compressed file":                zipped("x.npy", npyFile("<f8", "False", "(100000000, 4, 4)", none)),
		"is empty":                                   npyFile("<f8", "False", "(0, 4, 4)", none),
		"is damaged":                                 npyFile("<f8", "False", "(-1, 4, 4)", none),
		"more data than its shape":                   npyFile("<f8", "False", "(1, 1)", []float64{1, 2}),
		"complex":                                    npyFile("<c16", "False", "(1, 1)", none),
		"pickled":                                    npyFile("|O", "False", "(1, 1)", none),
		"text where numbers":                         npyFile("|S1", "False", "(1, 1)", []byte("a")),
		"scipy.io.loadmat":                           "MATLAB 5.0 MAT-file",
		"save the sheet as CSV":                      zipped("xl/workbook.xml", "<workbook/>"),
		"saved model":                                "\x02\x00\x00\x00\x00\x00\x00\x00{}",
		"zero bytes":                                 gzipped("1" + string(make([]byte, 1<<16))),
	} {
		_, err := ReadMatrices(saved(t, "m.npy", content))
		refused(t, err, "m.npy: ", says)
	}
	_, err := ReadMatrices("absent.npy")
	refused(t, err, "absent.npy: no such file")
}

func TestTypesByTheirOtherNames(t *testing.T) {
	for spellings, values := range map[string]any{
		"<d d float64 double float <f8": []float64{0, 1}, "<f float32 single": []float32{0, 1},
		"<q <l int64 int": []int64{0, 1}, "<i int32": []int32{0, 1}, "<H uint16": []uint16{0, 1},
		"B |b int8 ? bool": []byte{0, 1}, "<e float16": []uint16{0, 0x3c00}, ">h": []uint16{0, 1},
	} {
		for spelling := range strings.FieldsSeq(spellings) {
			a, err := Reader{}.Array(saved(t, "a.npy", npyFile(spelling, "False", "(2,)", values)))
			require.NoError(t, err, spelling)
			assert.Equal(t, []float64{0, 1}, a.Data, spelling)
		}
	}
	for _, spelling := range []string{"<D", "complex128"} {
		a, isComplex, err := Reader{}.Parts(saved(t, "a.npy", npyFile(spelling, "False", "(1,)", []float64{2, 3})))
		require.NoError(t, err, spelling)
		assert.True(t, isComplex)
		assert.Equal(t, []float64{2, 3}, a.Data)
	}
}

func TestAFileThatChangesWhileItIsReadIsRefused(t *testing.T) {
	path := saved(t, "a.csv", "1,2\n3,4\n")
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	rewrite := func(float64) error { return os.WriteFile(path, []byte("5,6\n7,8\n"), 0o600) }
	_, err := Reader{Admit: rewrite}.Table(path)
	refused(t, err, "has changed since it was opened")
}
