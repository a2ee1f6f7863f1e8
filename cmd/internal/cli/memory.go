package cli

import (
	"os"
	"runtime/debug"
	"sync"

	"github.com/spdopt/spdopt/cmd/internal/front"
	"github.com/spdopt/spdopt/internal/memory"
)

// The library estimates and checks its own work. A command adds only what the library cannot know: what else the run
// holds, which goes into the ledger of its context.

// limitMemory puts --max-memory and the ledger into the context.
func (e *Env) limitMemory() {
	e.Context = memory.WithLedger(memory.WithLimit(e.Context, e.MaxMemory), &e.ledger)
	if !e.ownsProcess {
		return
	}

	front.Collect(e.Context)
	if os.Getenv("GOGC") == "" {
		e.ledger.Admitted = collectOftenIfLarge
	}
}

// By default Go lets the heap grow to twice what is in use. Ours is mostly numbers, which cost the collector nothing
// to pass over, so a large run can afford to collect often.
var collectOften = sync.OnceFunc(func() { debug.SetGCPercent(15) })

func collectOftenIfLarge(need float64) {
	const large = 8 << 20
	if need > large {
		collectOften()
	}
}

// CheckMemory refuses a run that needs more bytes in all than --max-memory or the process allows.
func (e *Env) CheckMemory(estimate float64) error {
	return memory.Check(e.Context, estimate, e.ledger.Held)
}

// Hold counts bytes that stay in use from now on, such as those of results, and checks the total.
func (e *Env) Hold(bytes float64) error {
	if err := memory.Admit(e.Context, bytes, nil); err != nil {
		return err
	}
	e.ledger.Held += bytes
	return nil
}

// HoldSaved is Hold for a model or other saved file that is about to be loaded, which takes twice its size.
func (e *Env) HoldSaved(path string) error {
	file, err := os.Stat(path)
	if err != nil {
		return nil //nolint:nilerr // the loader reports it
	}
	return e.Hold(2 * float64(file.Size()))
}
