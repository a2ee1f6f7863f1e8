// Package cli is what the commands share: common flags, output, progress and exit codes.
//
// A program is a kong grammar that embeds [Common]. Each of its commands, or the grammar itself if
// it has none, has a method Run(*Env) error, and a method Help() string that ends in an example.
// A flag that names a file to write is tagged output:"", so that no output replaces an input.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"reflect"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/spdopt/spdopt/cmd/internal/front"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/train/estimate"
)

// The exit codes.
const (
	ExitDone   = 0
	ExitFailed = 1 // also for a run that diverged or was interrupted
	ExitInput  = 2 // bad flags or input
)

// ErrInterrupted is for a command to wrap in a message that says what it has saved. Of an error that only wraps the
// context's, nothing more than this is printed.
var ErrInterrupted = errors.New("interrupted")

const (
	maxThreads = 4096

	// gracePeriod is how long a command with nothing to save has to stop by itself. One factorisation of a large matrix
	// takes seconds, and cannot be cancelled.
	gracePeriod = 300 * time.Millisecond
)

// Common holds the flags of every command.
type Common struct {
	Seed      uint64           `group:"Common flags:" default:"1" help:"Seed of every random choice."`
	Threads   int              `group:"Common flags:" placeholder:"N" help:"Threads to use (default: all cores). Results do not depend on it."`
	JSON      bool             `group:"Common flags:" name:"json" help:"Print the result as one JSON value."`
	MaxMemory memory.Bytes     `group:"Common flags:" default:"16GiB" help:"Refuse a run that is estimated to need more memory."`
	Version   kong.VersionFlag `group:"Common flags:" help:"Print the version."`
}

func (c *Common) common() *Common { return c }

// A Grammar is a pointer to a struct that embeds [Common].
type Grammar interface{ common() *Common }

// Main runs the program on the process's arguments, and exits. The first SIGINT or SIGTERM cancels
// the command's context, and the second kills the process.
func Main(name string, grammar Grammar, options ...kong.Option) {
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.Background())
	env := &Env{Context: ctx, Stdout: os.Stdout, Stderr: os.Stderr, name: name, ownsProcess: true}

	context.AfterFunc(signalled, func() {
		stop()
		cancel()
		time.Sleep(gracePeriod)
		if !env.saves.Load() {
			env.logf("%v", ErrInterrupted)
			os.Exit(ExitFailed)
		}
		env.Notef("stopping after this step, to save it; a second signal stops at once")
	})
	os.Exit(env.run(grammar, os.Args[1:], options))
}

// Output is what a run printed, and its exit code.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Capture is [Run] for tests. The grammar must be a new one.
func Capture(ctx context.Context, name string, grammar Grammar, args []string, options ...kong.Option) Output {
	var stdout, stderr strings.Builder
	code := Run(ctx, name, grammar, args, &stdout, &stderr, options...)
	return Output{stdout.String(), stderr.String(), code}
}

// An exit unwinds the parser after --help or --version.
type exit int

// Run parses args into the grammar, runs the chosen command, and gives the exit code.
func Run(
	ctx context.Context, name string, grammar Grammar, args []string, stdout, stderr io.Writer, options ...kong.Option,
) int {
	env := &Env{Context: ctx, Stdout: stdout, Stderr: stderr, name: name}
	return env.run(grammar, args, options)
}

func (e *Env) run(grammar Grammar, args []string, options []kong.Option) (code int) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case exit:
			code = int(cause)
		default: // the runtime would exit with the code for bad input
			e.logf("internal error: %v\n%s", cause, debug.Stack())
			code = ExitFailed
		}
	}()

	command, err := parse(e, grammar, args, options)
	if err != nil {
		e.logf("error: %v\nRun \"%s --help\" for usage.", err, commandPath(e.name, err))
		return ExitInput
	}
	e.Common = *grammar.common()
	e.flags = command.Flags()
	e.limitMemory()
	if e.Threads > 0 {
		before := runtime.GOMAXPROCS(e.Threads)
		defer runtime.GOMAXPROCS(before)
	}

	err = e.checkPaths(command)
	if err == nil {
		err = command.Run(e)
	}
	e.endProgress()
	return e.exitCode(err)
}

// exitCode prints how a command failed, if it did.
func (e *Env) exitCode(err error) int {
	switch {
	case err == nil:
		return ExitDone
	case errors.Is(err, fault.ErrInput):
		e.logf("error: %v", err)
		return ExitInput
	case errors.Is(err, ErrInterrupted):
		e.logf("%v", err)
	case errors.Is(err, context.Canceled):
		e.logf("%v", ErrInterrupted)
	default:
		e.logf("error: %v", err)
	}
	return ExitFailed
}

func parse(env *Env, grammar Grammar, args []string, options []kong.Option) (*kong.Context, error) {
	parser := kong.Must(grammar, append([]kong.Option{
		kong.Name(env.name),
		kong.Bind(env),
		kong.KindMapper(reflect.Int, kong.MapperFunc(decimal)),
		kong.KindMapper(reflect.Uint64, kong.MapperFunc(decimal)),
		kong.Writers(env.Stdout, env.Stderr),
		kong.Exit(func(code int) { panic(exit(code)) }),
		kong.Vars{
			"version": fmt.Sprintf("%s %s %s %s/%s",
				env.name, front.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH),
			"classifiers": strings.Trim(fmt.Sprint(estimate.ClassMethods()), "[]"),
		},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 100}),
	}, options...)...)

	if root, ok := grammar.(kong.HelpProvider); ok {
		parser.Model.Detail = root.Help()
	}
	if len(args) > 0 && args[0] == "help" {
		args = append(args[1:len(args):len(args)], "--help")
	}
	command, err := parser.Parse(args)
	if threads := grammar.common().Threads; err == nil && (threads < 0 || threads > maxThreads) {
		err = fmt.Errorf("--threads is %d; give a number from 1 to %d, or 0 for all cores", threads, maxThreads)
	}
	return command, err
}

var leadingZeros = regexp.MustCompile(`^([-+]?)0[0_]*(\d)`)

// decimal reads a whole number as kong does, except that 010, as seq -w writes it, is ten and not eight, and
// that it may be written as a float, such as 1e3.
func decimal(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("int")
	if err != nil {
		return err
	}
	text := leadingZeros.ReplaceAllString(token.String(), "$1$2")
	if v, err := strconv.ParseFloat(text, 64); err == nil && v == math.Trunc(v) && math.Abs(v) < 1<<53 {
		text = strconv.FormatInt(int64(v), 10)
	}

	if target.CanUint() {
		var n uint64
		n, err = strconv.ParseUint(text, 0, 64)
		target.SetUint(n)
	} else {
		var n int64
		n, err = strconv.ParseInt(text, 0, strconv.IntSize)
		target.SetInt(n)
	}
	if err != nil {
		return fmt.Errorf("expected a whole number in range, but got %q", token.String())
	}
	return nil
}

// commandPath names the command whose arguments could not be parsed.
func commandPath(name string, err error) string {
	if flaw, ok := errors.AsType[*kong.ParseError](err); ok && flaw.Context != nil && flaw.Context.Selected() != nil {
		return flaw.Context.Selected().FullPath()
	}
	return name
}
