//go:build linux && (amd64 || arm64) && !nogpu

package cuda_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/internal/device"
	"github.com/spdopt/spdopt/internal/tape"
	"github.com/spdopt/spdopt/internal/tape/cuda"
)

func TestEveryKernelAgreesWithTheTwin(t *testing.T) {
	if _, err := cuda.Count(); err != nil && os.Getenv("SPDOPT_NEED_DRIVER") == "" {
		t.Skip(err)
	}

	trial := device.Trial{
		Sizes:    []int{1, 5, 16, 33, 70},
		Teams:    []tape.Team{{Blocks: 1, Warps: 3}, {Blocks: 3, Warps: 12}},
		Problems: 3,
	}
	for _, kernel := range cuda.Kernels {
		d, err := cuda.Open(0, kernel)
		require.NoError(t, err)
		assert.NoError(t, device.Check(d, trial), "kernel %d", kernel)

		_, err = d.Allocate(1 << 40)
		assert.ErrorContains(t, err, "out of memory")
	}
}
