package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// The stack takes 35 MB in memory, and the commands may have 24.
func TestALargeFileIsReadInPieces(t *testing.T) {
	const n, d = 30_400, 12
	roots := batch.New(n, d, d+20)
	x := batch.New(n, d, d)
	random := rand.New(rand.NewPCG(1, 1))
	for k := range roots.Data {
		roots.Data[k] = random.NormFloat64() * float64(1+k/(d*(d+20))%2*3)
	}
	batch.MulSym(x, roots, roots.T())
	singles := make([]float32, len(x.Data))
	for k, v := range x.Data {
		singles[k] = float32(v)
		x.Data[k] = float64(singles[k])
	}
	file := bytes.NewBufferString(fmt.Sprintf("\x93NUMPY\x01\x00v\x00%-117s\n",
		fmt.Sprintf("{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d, %[2]d), }", n, d)))
	require.NoError(t, binary.Write(file, binary.LittleEndian, singles))
	path := scratchText(t, file.String())
	out := scratchPath(t, "out.npy")
	model := scratchPath(t, "model")
	labels := scratchText(t, lines("label", n, func(i int) string { return fmt.Sprint(i % 2) }))
	run := func(result any, args ...string) { spdoptJSON(t, result, append(args, "--max-memory", "24MiB")...) }

	run(new(any), "tangent", path, "--out", out, "--model", model)
	mean, err := spd.Mean(t.Context(), x, spd.MeanOptions{})
	require.NoError(t, err)
	last, err := spd.TangentFeatures(t.Context(), x.Slice(n-1, n), mean.Matrix)
	require.NoError(t, err)
	assert.Equal(t, last.RawRowView(0), savedArray(t, out, n, d*(d+1)/2)[(n-1)*d*(d+1)/2:])

	var r scored
	run(new(any), "classify", path, "--labels", labels, "--no-eval", "--metric", "log-euclidean", "--shrinkage", "0.1",
		"--out", model)
	run(&r, "predict", model, path, "--labels", labels)
	assert.Equal(t, n, r.Correct)
	var clusters kmeansResult
	run(&clusters, "kmeans", path, "-k", "2", "--restarts", "1", "--metric", "euclidean")
	assert.Equal(t, []int{n / 2, n / 2}, clusters.Sizes)

	opened, err := dataset.Reader{}.OpenStack(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, file.Bytes(), 0o600))
	_, err = opened.Centres(t.Context(), spd.CentreOptions{})
	assert.ErrorContains(t, err, "has changed")
	require.NoError(t, os.Truncate(path, 1<<20))
	_, err = opened.Centres(t.Context(), spd.CentreOptions{})
	assert.ErrorContains(t, err, "become shorter")
}
