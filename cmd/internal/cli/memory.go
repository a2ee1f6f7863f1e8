package cli

import (
	"os"
	"runtime/debug"

	"github.com/spdopt/spdopt/internal/memory"
)

// CheckMemory refuses a run that needs more bytes than --max-memory or the process allows.
func (e *Env) CheckMemory(estimate float64) error {
	if err := memory.Check(e.Context, estimate, e.held); err != nil {
		return err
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
