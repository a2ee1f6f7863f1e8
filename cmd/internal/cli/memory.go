package cli

import (
	"errors"
	"os"
	"runtime/debug"

	"github.com/spdopt/spdopt/ops/spd"
)

// ErrMemory matches the refusal of a run that would exceed --max-memory.
var ErrMemory = errors.New("raise that or make the problem smaller")

// CheckMemory refuses a run that needs more bytes than --max-memory allows. The estimate is a float
// so that no product of sizes wraps round.
func (e *Env) CheckMemory(estimate float64) error {
	if !(estimate <= float64(e.MaxMemory)) {
		return spd.Inputf("this run needs about %v of memory, and --max-memory is %v; %w", Size(estimate), e.MaxMemory, ErrMemory)
	}
	// By default Go lets the heap grow to twice what is in use. Ours is mostly numbers, which cost the
	// collector nothing to pass over, so a large run can afford to collect often.
	if e.ownsProcess && estimate > 8<<20 && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(15)
	}
	return nil
}

// Hold counts bytes that stay in use beside the inputs that are read from now on, and checks the total.
func (e *Env) Hold(bytes float64) error {
	e.held += bytes
	return e.CheckMemory(e.held + e.working)
}

// HoldSaved is Hold for a model or other saved file that is about to be loaded, which takes twice its size.
func (e *Env) HoldSaved(path string) error {
	file, err := os.Stat(path)
	if err != nil {
		return nil //nolint:nilerr // the loader reports it
	}
	return e.Hold(2 * float64(file.Size()))
}
