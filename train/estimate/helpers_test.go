package estimate_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

var allMetrics = []spd.Metric{spd.AffineInvariant, spd.LogEuclidean, spd.Stein, spd.BuresWasserstein, spd.Euclidean}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func refused(t *testing.T, err error, words ...string) {
	t.Helper()
	require.ErrorIs(t, err, fault.ErrInput)
	for _, w := range words {
		assert.ErrorContains(t, err, w)
	}
}

func testdata(name string) string { return filepath.Join("..", "..", "testdata", name) }

// external gives the path of a data set that is kept beside the repository, or skips the test.
func external(tb testing.TB, name string) string {
	path := filepath.Join("..", "..", "..", "shared", "data", name)
	if _, err := os.Stat(path); err != nil {
		tb.Skipf("the data set %s is not beside the repository", name)
	}
	return path
}

func names(path string) []string { return must(dataset.ReadLabels(path)).Strings() }

// gestures gives 144 EMG covariances of four gestures from two sessions.
func gestures() (x batch.Matrices, labels, sessions []string) {
	matrices := must(dataset.ReadMatrices(testdata("emg.npy")))
	return matrices, names(testdata("emg_labels.csv")), names(testdata("emg_groups.csv"))
}

func rescaled(x batch.Matrices, c float64) batch.Matrices {
	x = x.Clone()
	floats.Scale(c, x.Data)
	return x
}

func agreeing(a, b []string) (n int) {
	for i := range a {
		if a[i] == b[i] {
			n++
		}
	}
	return n
}

func reloaded[M estimate.Model](t *testing.T, m M) M {
	path := filepath.Join(t.TempDir(), "model.safetensors")
	require.NoError(t, m.Save(path))
	return must(estimate.Load(path)).(M)
}
