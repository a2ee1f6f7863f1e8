// Package front has the little that the commands share with the Python package's library.
package front

import (
	"cmp"
	"context"
	_ "embed"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spdopt/spdopt/internal/memory"
)

// The wheel's build reads this file too.
//
//go:embed VERSION
var version string

// Version is that of the commands and of the Python package.
func Version() string { return strings.TrimSpace(version) }

// Collect makes Go's collector keep the process near the limit of ctx. By default the heap may grow to twice what
// is in use, which the estimates of memory do not allow for.
func Collect(ctx context.Context) {
	const runtimeItself = 16 << 20
	if os.Getenv("GOMEMLIMIT") == "" {
		var held runtime.MemStats
		runtime.ReadMemStats(&held)
		debug.SetMemoryLimit(int64(min(float64(memory.Limit(ctx)), 1<<62)) + int64(held.HeapInuse) + runtimeItself)
	}
}

// Tolerance is the library's field for a tolerance that a user has named. Zero there would mean the default.
func Tolerance(named float64) float64 { return cmp.Or(named, 1e-300) }
