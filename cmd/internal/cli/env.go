package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/spdopt/spdopt/ops/spd"
)

// Env is what a command runs in. Its methods are safe for concurrent use.
type Env struct {
	Common
	Context        context.Context // cancelled by Ctrl-C
	Stdout, Stderr io.Writer

	name  string
	flags []string   // those that the command takes
	mutex sync.Mutex // guards Stderr and bar
	bar   *Bar
}

// Result prints the outcome of the command, once: the value under --json, and else the text.
// In JSON, a number that is not finite becomes null.
func (e *Env) Result(value any, text string) error {
	e.endProgress()
	if e.JSON {
		data, err := MarshalJSON(value)
		if err != nil {
			return err
		}
		text = string(data)
	}
	if text == "" {
		return nil
	}
	_, err := fmt.Fprintln(e.Stdout, strings.TrimSuffix(text, "\n"))
	return err
}

// Warnf prints a warning on a line of stderr.
func (e *Env) Warnf(format string, args ...any) { e.logf("warning: "+format, args...) }

// Notef prints a remark, such as what a reader left out, on a line of stderr.
func (e *Env) Notef(format string, args ...any) { e.logf("note: "+format, args...) }

func (e *Env) logf(format string, args ...any) {
	args = slices.Clone(args)
	for i, arg := range args {
		if err, ok := arg.(error); ok {
			args[i] = e.Explain(err)
		}
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.bar.clear()
	_, _ = fmt.Fprintf(e.Stderr, "%s: %s\n", e.name, fmt.Sprintf(format, args...))
}

// CheckMemory refuses a run that needs more bytes than --max-memory allows. The estimate is a float
// so that no product of sizes wraps round.
func (e *Env) CheckMemory(estimate float64) error {
	if estimate <= float64(e.MaxMemory) {
		return nil
	}
	return spd.Inputf("this run needs about %v of memory, and --max-memory is %v; raise that or make the problem smaller", Size(estimate), e.MaxMemory)
}
