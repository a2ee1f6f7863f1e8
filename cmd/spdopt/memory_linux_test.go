//go:build !race

package main

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/ops/batch"
)

// asCommand makes the test binary act as spdopt.
const asCommand = "SPDOPT_TEST_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

// peakOf runs the command in a process of its own, and returns the most MiB that it was seen to hold.
func peakOf(t *testing.T, args ...string) (peak float64, stderr string) {
	var output bytes.Buffer
	command := exec.CommandContext(t.Context(), os.Args[0], args...)
	command.Env, command.Stderr = append(os.Environ(), asCommand+"=1", "GOMAXPROCS=2"), &output
	require.NoError(t, command.Start())
	// The usage that Wait reports would include this process's own, which the child shares until it starts.
	for highWater := regexp.MustCompile(`VmHWM:\s+(\d+)`); ; {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid))
		match := highWater.FindSubmatch(status)
		if match == nil {
			break
		}
		peak, _ = strconv.ParseFloat(string(match[1]), 64)
		time.Sleep(time.Millisecond) // the mark only rises, and a busy loop would take a core from the command
	}
	_ = command.Wait() // a refusal is an answer too
	return peak / 1024, output.String()
}

func TestACommandStaysWithinMaxMemoryOrIsRefused(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	stack := func(n, d int) string {
		roots, x := batch.New(n, d, 2*d), batch.New(n, d, d)
		for i := range roots.Data {
			roots.Data[i] = random.NormFloat64()
		}
		batch.MulSym(x, roots, roots.T())
		return scratchStack(t, x)
	}
	model, out := scratchPath(t, "model"), scratchPath(t, "out.npy")
	spdoptJSON(t, new(any), "classify", stack(2000, 2), "--labels", scratchText(t, lines("label", 2000, strconv.Itoa)),
		"--metric", "euclidean", "--no-eval", "--out", model)
	var picture bytes.Buffer
	require.NoError(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 6000, 6000))))
	header := fmt.Sprintf("%-117s\n", "{'descr': '|u1', 'fortran_order': False, 'shape': (400000000,), }")
	labels := scratchText(t, "\x93NUMPY\x01\x00\x76\x00"+header)
	require.NoError(t, os.Truncate(labels, 400_000_128))

	thousand := scratchText(t, lines("label", 10_000, func(i int) string { return strconv.Itoa(i % 1000) }))
	long := batch.New(1, 8, 200_000)
	for i := range long.Data {
		long.Data[i] = random.NormFloat64()
	}
	const program = 30 // MiB
	for _, c := range []struct {
		limit   float64
		refusal string
		args    []string
	}{
		{10, "", []string{"predict", model, stack(20_000, 2), "--out", out}},
		{70, "", []string{"mean", stack(3, 400)}},
		{20, "--max-memory", []string{"mean", stack(3, 400)}},
		{250, "--max-memory", []string{"cov", scratchText(t, picture.String()), "--out", out}},
		{16, "--max-memory", []string{"classify", stack(10_000, 2), "--labels", thousand, "--metric", "euclidean"}},
		{250, "", []string{"classify", stack(10_000, 2), "--labels", thousand, "--metric", "euclidean", "--json"}},
		{40, "--max-memory", []string{"cov", scratchStack(t, long), "--method", "tyler", "--out", out}},
		{90, "", []string{"cov", scratchStack(t, long), "--method", "tyler", "--out", out}},
		{10, "400000000", []string{"mean", fixture("emg.npy"), "--labels", labels}},
	} {
		peak, stderr := peakOf(t, append(c.args, "--max-memory", fmt.Sprint(c.limit, "MiB"))...)
		assert.Less(t, peak, 1.5*c.limit+program, c.args)
		assert.Contains(t, stderr, c.refusal, c.args)
		assert.Equal(t, c.refusal == "", stderr == "", stderr)
	}
}
