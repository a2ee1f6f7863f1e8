//go:build linux && (amd64 || arm64) && !nogpu

package cuda

import (
	"github.com/spdopt/spdopt/internal/device"
	"github.com/spdopt/spdopt/internal/tape/cuda"
)

func init() {
	device.Register(device.Driver{Count: cuda.Count, Open: cuda.Open, Kernels: cuda.Kernels})
}
