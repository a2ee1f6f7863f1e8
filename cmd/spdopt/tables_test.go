package main

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// advised returns the flag, and any value, that a message says to try.
func advised(t *testing.T, message string) []string {
	t.Helper()
	match := regexp.MustCompile(`try (--[\w-]+)(?: ([\w.]+))?(?:$|[,;\n])`).FindStringSubmatch(message)
	require.NotNil(t, match, message)
	return slices.DeleteFunc(match[1:], func(word string) bool { return word == "" })
}

// lines joins a header and n rows.
func lines(header string, n int, row func(i int) string) string {
	text := header + "\n"
	for i := range n {
		text += row(i) + "\n"
	}
	return text
}

func TestRowNumbersAreNamedAndCanBeLeftOut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	order := random.Perm(150)
	for _, name := range []string{"index", "sample_id", "X"} {
		path := scratchText(t, lines(name+",a,b,c,label", 150, func(i int) string {
			return fmt.Sprintf("%d,%.4f,%.4f,%.4f,%d", order[i]+1, random.NormFloat64(), random.NormFloat64(),
				random.NormFloat64(), order[i]/50)
		}))
		_, notes := accuracyOf(t, "metric", path)
		assert.Contains(t, notes, fmt.Sprintf("(%q) may only number the rows", name))
		r, notes := accuracyOf(t, append([]string{"metric", path}, advised(t, notes)...)...)
		assert.Less(t, r.Accuracy, 0.45, "the features are noise")
		assert.NotContains(t, notes, "number the rows")
	}
}

func TestANumericHeaderIsNamedAndCanBeDeclared(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for header, row := range map[string]func(int) string{
		"0": func(int) string { return fmt.Sprint(50 + random.Float64()) },
		"400,450,500": func(int) string {
			return fmt.Sprint(50+random.Float64(), ",", random.Float64(), ",", random.Float64())
		},
	} {
		args := []string{"gmm", scratchText(t, lines(header, 60, row)), "-k", "1"}
		var r gmmResult
		spdoptJSON(t, &r, append(args, advised(t, spdoptJSON(t, &r, args...).Stderr)...)...)
		assert.InDelta(t, 50.5, r.Means[0][0], 0.15, header)
		assert.NotContains(t, spdoptJSON(t, &r, append(args, "--no-header")...).Stderr, "header")
	}
	var r gmmResult
	spdoptJSON(t, &r, "gmm", scratchText(t, "1|2\n2|5\n3|4\n6|1\n"), "-k", "1", "--separator", "|")
	assert.InDeltaSlice(t, []float64{3, 3}, r.Means[0], 1e-12)

	pairs := func(rows string) string { return scratchText(t, "0,1\n"+rows) }
	out := spdoptJSON(t, new(any), "metric", fixture("iris.csv"), "--similar", pairs("2,3\n60,61\n"), "--dissimilar",
		pairs("0,100\n4,120\n"), "--no-eval")
	assert.Contains(t, out.Stderr, "for a header")
}

func TestAnEmptyRowIsNamed(t *testing.T) {
	model := scratchPath(t, "model")
	spdoptJSON(t, new(any), "gmm", scratchText(t, "a,b\n1,2\n2,5\n3,4\n6,1\n"), "-k", "1", "--out", model)
	assert.Contains(t, spdoptJSON(t, new(any), "predict", model, scratchText(t, "a,b\n1,2\n,\n3,4\n")).Stderr,
		"left out row 2")
}

func TestAdvisedRemediesWork(t *testing.T) {
	random, out := rand.New(rand.NewPCG(1, 2)), scratchPath(t, "out.npy")
	follow := func(result any, args ...string) {
		t.Helper()
		assert.Empty(t, spdoptJSON(t, result, append(args, advised(t, spdopt(t, args...).Stderr)...)...).Stderr, args)
	}

	returns := scratchText(t, lines("Date,a,b", 200, func(i int) string {
		return fmt.Sprintf("2020-%02d-%02d,%.4f,%.4f", 1+i/28, 1+i%28, random.NormFloat64(), 2*random.NormFloat64())
	}))
	text := scratchPath(t, "c.csv")
	spdoptJSON(t, new(any), "cov", returns, "--transpose", "--out", text)
	assert.InDeltaSlice(t, []float64{1, 0, 0, 4}, savedArray(t, text, 2, 2), 0.7)

	follow(new(any), "cov", scratchText(t, "a,b\n1,2\n2,5\n3,4\n6,1\n"), "--out", out)
	savedArray(t, out, 1, 2, 2)

	follow(new(any), "cov", scratchArray(t, []float64{1, 2, 4, 3e-6, 1e-6, 2e-6}, 2, 3), "--out", out)
	assert.InEpsilon(t, 2e-12/3, savedArray(t, out, 1, 2, 2)[3], 1e-9)

	x := stackIn(t, fixture("emg.npy"))
	clean, _ := accuracyOf(t, "classify", fixture("emg.npy"), "--labels", fixture("emg_labels.csv"))
	copy(x.At(5), referenced(x.Slice(5, 6), 8).Data)
	var r scoreResult
	follow(&r, "classify", scratchStack(t, x), "--labels", fixture("emg_labels.csv"))
	assert.InDelta(t, clean.Accuracy, r.Accuracy, 0.03)

	var mixture gmmResult
	follow(&mixture, "gmm", scratchArray(t,
		slices.Concat(slices.Repeat([]float64{0.1}, 20), slices.Repeat([]float64{0.7}, 20)), 40, 1), "-k", "2")
	assert.InDelta(t, 0.6, max(mixture.Means[0][0]-mixture.Means[1][0], mixture.Means[1][0]-mixture.Means[0][0]), 1e-3)

	model, one := scratchPath(t, "model"), scratchStack(t, stackIn(t, fixture("emg.npy")).Slice(0, 1))
	spdoptJSON(t, new(any), "tangent", fixture("emg.npy"), "--recenter", "--out", out, "--model", model)
	first := savedArray(t, out, x.N, 36)[:36]
	assertRefused(t, "try --calibration", "predict", model, one, "--out", out)
	spdoptJSON(t, new(any), "predict", model, one, "--out", out, "--calibration", fixture("emg.npy"))
	assert.InDeltaSlice(t, first, savedArray(t, out, 1, 36), 1e-9)
}

func TestFilesOfOtherKindsAreRefusedWithTheCause(t *testing.T) {
	member, err := os.ReadFile(scratchArray(t, []float64{1, 2, 3}, 3))
	require.NoError(t, err)
	var sparse bytes.Buffer
	w := zip.NewWriter(&sparse)
	for _, name := range []string{"indices", "indptr", "format", "shape", "data"} {
		f, err := w.Create(name + ".npy")
		require.NoError(t, err)
		_, err = f.Write(member)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	assertRefused(t, "sparse matrix", "gmm", scratchText(t, sparse.String()), "-k", "1")
	assertRefused(t, "list in brackets", "metric", fixture("iris.csv"), "--labels",
		scratchText(t, "["+strings.Repeat("0, 1, ", 74)+"0, 1]"))
	assertRefused(t, `line 1: extraneous or missing "`, "gmm", scratchText(t, "a,\"b\n1,2\n3,4\n"), "-k", "1")

	var r kmeansResult
	spdoptJSON(t, &r, "kmeans", fixture("emg.npy"), "-k", "010", "--restarts", "1")
	assert.Len(t, r.Sizes, 10)
}

func TestOutputsHoldWhatTheirNamesPromise(t *testing.T) {
	input := scratchArray(t, []float64{4, 0, 0, 9}, 2, 2)
	written := func(name string, args ...string) []byte {
		path := scratchPath(t, name)
		spdoptJSON(t, new(any), append(args, path)...)
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		return content
	}
	assert.Equal(t, "2 0\n0 3\n", string(written("M.txt", "sqrt", input, "--out")))
	unzipped, err := gzip.NewReader(bytes.NewReader(written("M.csv.gz", "sqrt", input, "--out")))
	require.NoError(t, err)
	text, err := io.ReadAll(unzipped)
	require.NoError(t, err)
	assert.Equal(t, "2,0\n0,3\n", string(text))
	assert.Zero(t,
		(bytes.IndexByte(written("labels.npy", "kmeans", fixture("emg.npy"), "-k", "2", "--labels-out"), '\n')+1)%64)

	png, err := os.ReadFile(fixture("brick.png"))
	require.NoError(t, err)
	misnamed := scratchPath(t, "brick.jfif")
	require.NoError(t, os.WriteFile(misnamed, png, 0o600))
	assert.Equal(t, written("c.npy", "cov", fixture("brick.png"), "--out"), written("c.npy", "cov", misnamed, "--out"))
}

func TestFilesThatNeedConvertingSayHow(t *testing.T) {
	assertRefused(t, "loadarff", "gmm", scratchText(t, "% iris\n\n@RELATION iris\n@ATTRIBUTE a REAL\n@DATA\n1\n2\n"),
		"-k", "1")
	header := fmt.Sprintf("%-117s\n", "{'descr': '<c32', 'fortran_order': False, 'shape': (1, 1), }")
	assertRefused(t, ".astype(complex)", "mean",
		scratchText(t, "\x93NUMPY\x01\x00\x76\x00"+header+strings.Repeat("\x00", 32)))
}
