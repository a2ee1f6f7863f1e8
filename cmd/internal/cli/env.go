package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/alecthomas/kong"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// Env is what a command runs in. Its methods that print, but for Tell, are safe for concurrent use.
type Env struct {
	Common
	Context        context.Context // cancelled by Ctrl-C
	Stdout, Stderr io.Writer

	// Rename gives the flags that stand, for now, for settings of other names.
	Rename map[string]string

	name  string
	flags []*kong.Flag // those that the command takes
	told  []string
	mutex sync.Mutex // guards Stderr and bar
	bar   *Bar

	layout    dataset.Reader    // from the table flags
	variables dataset.Variables // those of the first file that names them
	samples   dataset.Samples   // of the data that were read last
	ledger    memory.Ledger     // has the bytes of the inputs so far

	ownsProcess bool        // it was started by Main
	saves       atomic.Bool // see SavesWhenInterrupted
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

// Tell prints the library's notes about the named data, which may be "". It leaves out any that it has printed before.
func (e *Env) Tell(name string, notes ...fault.Note) {
	for _, note := range notes {
		text := e.Explain(About(name, note))
		if slices.Contains(e.told, text) {
			continue
		}
		e.told = append(e.told, text)
		if note.Kind == fault.Remark {
			e.Notef("%s", text)
		} else {
			e.Warnf("%s", text)
		}
	}
}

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

// SavesWhenInterrupted says that the command has work to save once its Context is cancelled, so that a
// signal must wait for it.
func (e *Env) SavesWhenInterrupted() { e.saves.Store(true) }
