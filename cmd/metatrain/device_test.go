package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/spdopt/spdopt/internal/tape/tapetest"
)

const tiny = "--arch frame --task nearness --dim 2 --problems 2 --unroll 2 --no-eval "

func TestARunInSinglePrecisionGoesOnOnAGPU(t *testing.T) {
	gpu, folder := tapetest.Device(t), t.TempDir()
	assert.Equal(t, "cpu", trainIn(t, folder, tiny+"--iters 2 --precision float32").Device)

	r := trainIn(t, folder, "--no-eval --iters 4 --device cuda")
	assert.Equal(t, []any{gpu.Name(), "float64", 2, 4}, []any{r.Device, r.Precision, r.ResumedFrom, r.Steps})
	assert.Equal(t, "cpu", trainIn(t, folder, "--no-eval --iters 5").Device, "the device is not saved")
}

func TestALongRunSaysOnceThatThereIsAGPU(t *testing.T) {
	tapetest.Device(t)
	mentions := func(flags string) int {
		return strings.Count(capture(t, tiny+"--iters 3 "+flags, "--out", t.TempDir()).Stderr, "--device cuda")
	}
	assert.Zero(t, mentions(""))

	defer func(before time.Duration) { longRun = before }(longRun)
	longRun = 0
	assert.Equal(t, 1, mentions(""))
	assert.Zero(t, mentions("--device cuda"))
}
