package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/internal/fault"
)

type toolGrammar struct {
	Common
	Average toolCommand `cmd:""`
}

type toolCommand struct {
	Metric string
	run    func(*Env) error
}

func (c toolCommand) Run(env *Env) error { return c.run(env) }

func (toolGrammar) Help() string { return "Example:\n\n\ttool average" }

func tool(t *testing.T, run func(*Env) error, args ...string) Output {
	return Capture(t.Context(), "tool", &toolGrammar{Average: toolCommand{run: run}}, args)
}

func TestExitCodes(t *testing.T) {
	for _, c := range []struct {
		err  error
		want Output
	}{
		{nil, Output{}},
		{errors.New("diverged"), Output{Stderr: "tool: error: diverged\n", Code: ExitFailed}},
		{fmt.Errorf("f: %w", fault.Inputf("bad")), Output{Stderr: "tool: error: f: bad\n", Code: ExitInput}},
		{fmt.Errorf("fit: %w", context.Canceled), Output{Stderr: "tool: interrupted\n", Code: ExitFailed}},
		{fmt.Errorf("%w, and saved", ErrInterrupted),
			Output{Stderr: "tool: interrupted, and saved\n", Code: ExitFailed}},
	} {
		assert.Equal(t, c.want, tool(t, func(*Env) error { return c.err }, "average"))
	}
	assert.Equal(t, ExitFailed, tool(t, func(*Env) error { panic("bug") }, "average").Code)
}

func TestARemedyBecomesAFlagOnlyIfTheCommandHasIt(t *testing.T) {
	err := fault.Inputf("too far; %w, or %w",
		fault.Remedy{Text: "take another metric", Setting: "metric",
			Value: "log euclidean"}, fault.Remedy{Text: "shrink it", Setting: "shrinkage"})
	out := tool(t, func(env *Env) error {
		env.Warnf("%v", err)
		return About("f", err)
	}, "average")
	const says = `too far; try --metric "log euclidean", or shrink it` + "\n"
	assert.Equal(t, "tool: warning: "+says+"tool: error: f: "+says, out.Stderr)
}

func TestBadFlagsGetASuggestion(t *testing.T) {
	for says, args := range map[string][]string{
		`did you mean "average"`:  {"avrage"},
		`did you mean "--metric"`: {"average", "--metrik", "x"},
		`"tool average --help"`:   {"average", "--seed", "x"},
		`expected "average"`:      {},
		"--threads is -1":         {"average", "--threads=-1"},
		"such as 512MiB":          {"average", "--max-memory", "lots"},
	} {
		out := tool(t, nil, args...)
		assert.Equal(t, Output{Stderr: out.Stderr, Code: ExitInput}, out)
		assert.Contains(t, out.Stderr, says)
	}
}

func TestHelpAndVersion(t *testing.T) {
	for says, args := range map[string][]string{
		"Example:": {"--help"}, "--metric": {"help", "average"}, runtime.Version(): {"--version"},
	} {
		out := tool(t, nil, args...)
		assert.Equal(t, Output{Stdout: out.Stdout}, out)
		assert.Contains(t, out.Stdout, says)
	}
}

func TestStdoutHoldsOnlyTheResult(t *testing.T) {
	run := func(env *Env) error {
		bar := env.Progress("working", 2)
		bar.Set(1)
		bar.Describe("halfway")
		env.Warnf("seed %d", env.Seed)
		return env.Result(map[string]any{"loss": Number(math.NaN()), "threads": runtime.GOMAXPROCS(0)}, "text")
	}
	assert.Equal(t, Output{Stdout: "text\n", Stderr: "tool: warning: seed 1\n"}, tool(t, run, "average"))
	out := tool(t, run, "average", "--json", "--seed", "7", "--threads", "3")
	assert.JSONEq(t, `{"loss": null, "threads": 3}`, out.Stdout)
	assert.Equal(t, "tool: warning: seed 7\n", out.Stderr)
}

func TestNumbersThatAreNotFiniteBecomeNull(t *testing.T) {
	data, err := MarshalJSON([]any{new(Number(math.Inf(-1))), Number(1e-7), Numbers{1.5, math.Inf(1), math.NaN()}})
	require.NoError(t, err)
	assert.JSONEq(t, `[null, 1e-7, [1.5, null, null]]`, string(data))
}

func TestMemoryLimit(t *testing.T) {
	needs := func(env *Env) error { return env.CheckMemory(1 << 30) }
	for limit, code := range map[string]int{
		"1GiB": ExitDone, "1g": ExitDone, "1.1 GB": ExitDone, "1073741824": ExitDone, "1GB": ExitInput, "0": ExitInput,
	} {
		assert.Equal(t, code, tool(t, needs, "average", "--max-memory", limit).Code, limit)
	}
	assert.Regexp(t, `about 1 GiB of memory, and the limit is 512 MiB; .* try --max-memory \d+MiB`,
		tool(t, needs, "average", "--max-memory", "512M").Stderr)
}

func TestTheFirstInterruptCancelsAndALaterOneKills(t *testing.T) {
	if os.Getenv("BE_STUBBORN") != "" {
		os.Args = []string{"tool", "average"}
		Main("tool", &toolGrammar{Average: toolCommand{run: func(env *Env) error {
			env.SavesWhenInterrupted()
			fmt.Println("running")
			<-env.Context.Done()
			fmt.Println("cancelled")
			time.Sleep(time.Minute)
			return nil
		}}})
	}
	if runtime.GOOS == "windows" {
		t.Skip("an interrupt cannot be sent")
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
	child.Env = append(os.Environ(), "BE_STUBBORN=1")
	stdout, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	lines := bufio.NewScanner(stdout)
	// SIGTERM, because a process that a script starts in the background ignores SIGINT.
	for _, want := range []string{"running", "cancelled"} {
		require.True(t, lines.Scan())
		require.Equal(t, want, lines.Text())
		require.NoError(t, child.Process.Signal(syscall.SIGTERM))
	}
	assert.ErrorContains(t, child.Wait(), "terminated")
}
