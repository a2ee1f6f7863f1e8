package dataset

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/internal/export"
)

var awkwardLabels = []string{"=1+1", "'=2", "@a", "+b", "-3", "007", "a;=1", "a,b", `say "hi"`, "two\nlines", "日本語", "label", "# c"}

func TestLabelsComeBackAsTheyCame(t *testing.T) {
	for _, labels := range [][]string{awkwardLabels, {"a;b", "c;d", "e;f"}, {"-1", "9007199254740993"}} {
		for _, name := range []string{"y.csv", "y.tsv", "y.npy"} {
			path := filepath.Join(t.TempDir(), name)
			require.NoError(t, WriteLabels(path, NewLabels(labels)))
			l, err := ReadLabels(path)
			require.NoError(t, err, name)
			assert.Equal(t, labels, l.Strings(), name)
		}
	}
}

func TestNoCellIsAFormula(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.csv")
	require.NoError(t, export.CSV(path, [][]string{{"=1+1", "-2.5", "a;=1", "\t@b"}}))
	assert.Equal(t, "'=1+1,-2.5,\"a;=1\",\"'\t@b\"\n", content(t, path))
}

func TestNumPyLoadsWhatWeWrite(t *testing.T) {
	dir := t.TempDir()
	for name, a := range map[string]Array{
		"scalar": {Data: []float64{math.Inf(1)}},
		"list":   {Shape: []int{2}, Data: []float64{0.1, 2}},
		"stack":  {Shape: []int{2, 1, 2}, Data: []float64{1, 2, 3, 4}},
		"long":   {Shape: []int{20000}, Data: make([]float64, 20000)},
		"empty":  {Shape: []int{0, 3}},
	} {
		require.NoError(t, WriteArray(filepath.Join(dir, name+".npy"), a))
	}
	require.NoError(t, WriteLabels(filepath.Join(dir, "words.npy"), NewLabels([]string{"日本語", "a", "007"})))
	require.NoError(t, WriteLabels(filepath.Join(dir, "integers.npy"), NewLabels([]string{"7", "-1"})))
	python(t, dir, `
for name, want in dict(scalar=np.inf, list=[0.1, 2], stack=[[[1, 2]], [[3, 4]]], long=[0] * 20000, empty=[],
                       words=["日本語", "a", "007"], integers=[7, -1]).items():
    assert np.load(name + ".npy").tolist() == want, name`)
}

func content(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestAnArrayMustFillItsShape(t *testing.T) {
	refused(t, WriteArray(saved(t, "a.npy", ""), Array{Shape: []int{2}}), "cannot hold 0 values")
}
