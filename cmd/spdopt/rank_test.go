package main

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// restricted gives the path of a data set that may not be redistributed, or skips the test.
func restricted(t *testing.T, name string) string {
	path := filepath.Join("..", "..", "..", "shared", "data", "restricted", name)
	if _, err := os.Stat(path); err != nil {
		t.Skip("needs the data set " + name)
	}
	return path
}

func stackIn(t *testing.T, path string) batch.Matrices {
	x, err := dataset.ReadMatrices(path)
	require.NoError(t, err)
	return x
}

func scratchStack(t *testing.T, x batch.Matrices) string {
	return scratchArray(t, x.Data, x.N, x.Rows, x.Cols)
}

// referenced subtracts from each of the first channels their average.
func referenced(x batch.Matrices, channels int) batch.Matrices {
	h, y := batch.Identity(1, x.Rows), x.Clone()
	for i := range channels * channels {
		h.Data[i/channels*x.Rows+i%channels] -= 1 / float64(channels)
	}
	batch.Congruence(y, x, h)
	return y
}

// accuracyOf runs a command that reports an accuracy.
func accuracyOf(t *testing.T, args ...string) (scoreResult, string) {
	var r scoreResult
	out := spdoptJSON(t, &r, args...)
	return r, out.Stderr
}

func TestAnAverageReferenceCostsNoAccuracyOnEEG(t *testing.T) {
	in := func(name string) string { return restricted(t, "bci4_2a_s09/"+name+".npy") }
	train, test := scratchStack(t, referenced(stackIn(t, in("train_x")), 22)), scratchStack(t,
		referenced(stackIn(t, in("test_x")), 22))
	model := scratchPath(t, "model")
	r, notes := accuracyOf(t, "classify", train, "--labels", in("train_y"), "--test-data", test, "--test-labels",
		in("test_y"), "--out", model)
	assert.Equal(t, 214, r.Correct)
	assert.Contains(t, notes, "null space of 1 dimension")
	r, _ = accuracyOf(t, "predict", model, test, "--labels", in("test_y"))
	assert.Equal(t, 214, r.Correct)
}

func TestEveryCommandProjectsOutASharedNullSpace(t *testing.T) {
	x := referenced(stackIn(t, fixture("emg.npy")).Slice(0, 120), 8)
	path := scratchStack(t, x)
	out := scratchPath(t, "out.npy")
	model := scratchPath(t, "model")
	for _, c := range []struct {
		flags string
		shape []int
	}{
		{"mean " + path + " --out", []int{8, 8}},
		{"kmeans " + path + " -k 2 --centers", []int{2, 8, 8}},
		{"solve --task clustering --data " + path + " --out", []int{1, 8, 8}},
		{"tangent " + path + " --model " + model + " --out", []int{120, 28}},
	} {
		result := spdoptJSON(t, new(any), append(strings.Fields(c.flags), out)...)
		assert.Contains(t, result.Stderr, "null space of 1 dimension", c.flags)
		if data := savedArray(t, out, c.shape...); c.shape[1] == 8 {
			assert.InDelta(t, 0, floats.Sum(data[:8]), 1e-9*data[0], c.flags)
		}
	}
	features := savedArray(t, out, 120, 28)
	spdoptJSON(t, new(any), "predict", model, path, "--out", out)
	assert.Equal(t, features, savedArray(t, out, 120, 28))

	odd := batch.Identity(1, 8)
	odd.Data[0], odd.Data[9] = 0, 0
	copy(x.At(41), referenced(odd, 8).Data)
	assertRefused(t, "matrix 42 has rank 6 of 8", "mean", scratchStack(t, x))
}

// epochsWith draws epochs whose covariances are those of x.
func epochsWith(t *testing.T, x batch.Matrices, samples int) batch.Matrices {
	random, root := rand.New(rand.NewPCG(1, 2)), x.Clone()
	require.NoError(t, batch.Cholesky(root, x))
	noise, epochs := batch.New(x.N, x.Rows, samples), batch.New(x.N, x.Rows, samples)
	for i := range noise.Data {
		noise.Data[i] = random.NormFloat64()
	}
	batch.Mul(epochs, root, noise)
	return epochs
}

func TestChannelsInMixedUnitsNeedNoShrinkage(t *testing.T) {
	x, labels := batch.Identity(80, 12), "label\n"
	for k := range x.N {
		for j := range 12 {
			x.At(k)[j*13] = []float64{1e-10, 1e-26 * float64(1+3*(k%2))}[j/6]
		}
		labels += strconv.Itoa(k%2) + "\n"
	}
	epochs := epochsWith(t, x, 200)
	batch.MulSym(x, epochs, epochs.T())
	args := []string{"classify", scratchStack(t, referenced(x, 6)), "--labels", scratchText(t, labels)}
	r, _ := accuracyOf(t, args...)
	assert.Equal(t, 80, r.Correct)
	_, notes := accuracyOf(t, append(args, "--shrinkage", "0.1")...)
	assert.Contains(t, notes, "shrinkage swamps channel 7")
}

func TestCovAdvisesNoShrinkageWhereItSwampsEigenvalues(t *testing.T) {
	accuracy := func(flags ...string) (float64, string) {
		var paths []string
		var notes string
		for _, part := range []string{"train", "test"} {
			paths = append(paths, scratchPath(t, "c.npy"), restricted(t, "bci4_2a_s09/"+part+"_y.npy"))
			epochs := scratchStack(t, epochsWith(t, stackIn(t, restricted(t, "bci4_2a_s09/"+part+"_x.npy")), 500))
			notes = spdoptJSON(t, new(any),
				append([]string{"cov", epochs, "--out", paths[len(paths)-2]}, flags...)...).Stderr
		}
		r, _ := accuracyOf(t, "classify", paths[0], "--labels", paths[1], "--test-data", paths[2], "--test-labels",
			paths[3])
		return r.Accuracy, notes
	}
	shrunk, notes := accuracy()
	assert.Contains(t, notes, "try --method sample")
	advised, notes := accuracy("--method", "sample")
	assert.Empty(t, notes)
	assert.Greater(t, advised, max(0.72, shrunk+0.04))

	white := scratchStack(t, epochsWith(t, batch.Identity(3, 22), 500))
	assert.Empty(t, spdoptJSON(t, new(any), "cov", white, "--out", scratchPath(t, "c.npy")).Stderr)
}

func TestSingularRootsAndMatricesOfWeightZero(t *testing.T) {
	square, out := []float64{1, 2, 2, 2, 4, 4, 2, 4, 4}, scratchPath(t, "out.npy")
	spdoptJSON(t, new(any), "sqrt", scratchArray(t, square, 3, 3), "--out", out)
	assert.InDeltaSlice(t, floats.ScaleTo(make([]float64, 9), 1.0/3, square), savedArray(t, out, 3, 3), 1e-14)

	x := scratchArray(t, []float64{0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 4, 0, 0, 0, 9, 4, 0, 0, 0, 1, 0, 0, 0, 1}, 3,
		3, 3)
	spdoptJSON(t, new(any), "mean", x, "--weights", scratchArray(t, []float64{0, 1, 1}, 3), "--out", out)
	assert.InDeltaSlice(t, []float64{2, 0, 0, 0, 2, 0, 0, 0, 3}, savedArray(t, out, 3, 3), 1e-12)
}

func TestResultsWithoutInformationDrawAWarning(t *testing.T) {
	x, labels := stackIn(t, fixture("emg.npy")), savedLabels(t, fixture("emg_labels.csv"))
	out := spdopt(t, "tangent", scratchStack(t, x.Slice(0, 1)), "--out", scratchPath(t, "f.npy"))
	assert.Contains(t, out.Stderr, "its features are zero")

	var lopsided []int
	text := "label\n"
	for i, label := range labels {
		if label == labels[0] || i >= len(labels)-2 {
			lopsided, text = append(lopsided, i), text+label+"\n"
		}
	}
	args := []string{"classify", fixture("emg.npy"), "--labels", fixture("emg_labels.csv"), "--recenter"}
	_, notes := accuracyOf(t, args...)
	assert.Empty(t, notes)
	_, notes = accuracyOf(t,
		append(args, "--test-data", scratchStack(t, x.Take(lopsided)), "--test-labels", scratchText(t, text))...)
	assert.Contains(t, notes, "very different shares")

	rows, model := make([]float64, 200), scratchPath(t, "model")
	for i := range 100 {
		rows[2*i], rows[2*i+1] = math.Sin(float64(i)), 7
	}
	spdoptJSON(t, new(any), "gmm", scratchArray(t, rows, 100, 2), "-k", "1", "--out", model)
	out = spdopt(t, "predict", model, scratchArray(t, []float64{0, 7, 0, 1000}, 2, 2))
	assert.Equal(t, cli.ExitDone, out.Code)
	assert.Contains(t, out.Stderr, "row 2 has 1000 in column 2")
}
