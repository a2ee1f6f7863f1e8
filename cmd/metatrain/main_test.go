package main

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/model/archive"
)

// asCommand makes the test binary act as metatrain, for the tests that need a process.
const asCommand = "METATRAIN_TEST_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

func capture(t *testing.T, flags string, more ...string) cli.Output {
	return cli.Capture(t.Context(), name, &command{}, append(strings.Fields(flags), more...))
}

// trainIn runs the command into a folder, and returns its report.
func trainIn(t *testing.T, folder, flags string, more ...string) report {
	out := capture(t, flags, append(more, "--out", folder, "--json")...)
	require.Equal(t, cli.ExitDone, out.Code, out.Stderr)
	var r report
	require.NoError(t, json.Unmarshal([]byte(out.Stdout), &r))
	return r
}

func weightsIn(t *testing.T, folder string) []float64 {
	o, err := model.Load(filepath.Join(folder, optimizerFile))
	require.NoError(t, err)
	return o.Weights()
}

// process is a started command.
type process struct {
	*exec.Cmd
	output strings.Builder
}

func launch(t *testing.T, words ...string) *process {
	p := &process{Cmd: exec.CommandContext(t.Context(), words[0], words[1:]...)}
	p.Env = append(os.Environ(), asCommand+"=1")
	p.Stdout = &p.output
	p.Stderr = &p.output
	require.NoError(t, p.Start())
	return p
}

func commandLine(folder, flags string) []string {
	return slices.Concat([]string{os.Args[0]}, strings.Fields(flags), []string{"--out", folder})
}

func awaitCheckpoint(t *testing.T, folder string) {
	require.Eventually(t, func() bool {
		var saved struct{ Step int }
		f, err := archive.Read(filepath.Join(folder, checkpointFile))
		return err == nil && json.Unmarshal(f.Settings, &saved) == nil && saved.Step > 0
	}, time.Minute, 2*time.Millisecond)
}

var full = flag.Bool("full", false, "run the main job, as .ci/checks does")

// The main job. The untrained optimizer has a gap of 2e-2 at step 10.
func TestBeatsGeneralAndTheTunedSolversOnHeldOutDigits(t *testing.T) {
	if !*full {
		t.Skip("give -full to run the main job, which is slow")
	}
	r := trainIn(t, t.TempDir(), "")
	assertComplete(t, r)

	shown := r.showcase().Solvers
	gap := func(solver, step int) float64 { return shown[solver].LossAt(step) - r.Comparison.Optimum }
	assert.Less(t, gap(0, 10), 0.5*gap(1, 10))
	assert.Less(t, gap(0, 10), 0.75*gap(2, 10))
	assert.Less(t, gap(0, 100), min(gap(1, 100), gap(3, 100)))
}

// assertComplete checks that a run has compared its optimizer with general, and left all its files.
func assertComplete(t *testing.T, r report) {
	shown := r.showcase().Solvers
	assert.Equal(t, []string{"specialist", "general"}, []string{shown[0].Name, shown[1].Name})
	for _, file := range []string{optimizerFile, checkpointFile, reportFile, plotFile} {
		assert.FileExists(t, filepath.Join(r.Folder, file))
	}
}

func TestFlagsThatAreLeftOutFollowTheFileOrTheFolder(t *testing.T) {
	const task = "--task nearness --dim 2 --iters 2 --unroll 3 --no-eval "
	for flags, want := range map[string]string{
		"": "specialist", "--no-pool": "specialist", "--no-second-order": "frame", "--no-skip": "frame",
	} {
		assert.Equal(t, want, trainIn(t, t.TempDir(), task+flags).Architecture.Name, flags)
	}
	for _, flags := range []string{"--arch paper --no-skip", "--retraction spectral", "--arch general"} {
		folder, whole := t.TempDir(), t.TempDir()
		flags += " --seed 7 --horizon 9 --problems 2 --lr 0.001 --kappa 5"
		first := trainIn(t, folder, task+flags)
		again := trainIn(t, folder, "--no-eval")
		assert.Equal(t, []any{2, 2, first.Architecture, first.Description},
			[]any{again.ResumedFrom, again.Steps, again.Architecture, again.Description}, flags)
		trainIn(t, whole, task+flags)
		trainIn(t, whole, task+flags+" --iters 4")
		trainIn(t, folder, "--no-eval --iters 4")
		assert.Equal(t, weightsIn(t, whole), weightsIn(t, folder), flags)
		assert.Equal(t, first.Architecture,
			trainIn(t, t.TempDir(), task+"--from", filepath.Join(folder, optimizerFile)).Architecture, flags)
		assert.Contains(t, capture(t, "--retraction eigen --out", folder).Stderr, "other settings (retraction", flags)
	}
}

func TestKilledOrInterruptedRunsResumeToTheSameBits(t *testing.T) {
	const flags = "--task clustering --batch 30 --iters 50 --unroll 5 --horizon 20 --checkpoint-every 5 --no-eval"
	whole := t.TempDir()
	trainIn(t, whole, flags+" --threads 1")
	for _, signal := range []os.Signal{os.Kill, os.Interrupt} {
		folder := t.TempDir()
		p := launch(t, commandLine(folder, flags)...)
		awaitCheckpoint(t, folder)
		require.NoError(t, p.Process.Signal(signal))
		require.Error(t, p.Wait())
		if signal == os.Interrupt {
			assert.Contains(t, p.output.String(), "run the same command to go on")
			weightsIn(t, folder)
		}
		assert.Positive(t, trainIn(t, folder, flags+" --threads 2").ResumedFrom)
		assert.Equal(t, weightsIn(t, whole), weightsIn(t, folder), signal)
	}
}

func TestEveryArchitectureAndAblationTrains(t *testing.T) {
	const task = "--task nearness --dim 2 --unroll 2 --horizon 10 --problems 4 --no-eval "
	for _, flags := range []string{
		"--arch paper", "--arch frame", "--arch general", "--retraction spectral", "--retraction eigen", "--no-pool",
		"--no-skip", "--conventional-lstm",
	} {
		folder := t.TempDir()
		trainIn(t, folder, task+flags+" --iters 0")
		untrained := weightsIn(t, folder)
		assert.Zero(t, trainIn(t, folder, task+flags+" --iters 3").Skipped, flags)
		assert.NotEqual(t, untrained, weightsIn(t, folder), flags)
	}
}

func TestGeneralIsPretrainedFromNothingAndFineTunedFromTheShippedWeights(t *testing.T) {
	shipped, err := model.Pretrained()
	require.NoError(t, err)
	fresh := t.TempDir()
	tuned := t.TempDir()
	again := t.TempDir()
	assert.Equal(t, "general", trainIn(t, fresh, "--arch general --iters 2 --unroll 2 --horizon 4 --no-eval").Task)
	assert.NotEqual(t, shipped.Weights(), weightsIn(t, fresh))
	trainIn(t, tuned, "--arch general --task similarity --iters 0 --no-eval")
	assert.Equal(t, shipped.Weights(), weightsIn(t, tuned))
	trainIn(t, again, "--arch general --task similarity --iters 0 --no-eval --from",
		filepath.Join(fresh, optimizerFile))
	assert.Equal(t, weightsIn(t, fresh), weightsIn(t, again))
}

func TestBadFlagsAreRefusedBeforeAnyWork(t *testing.T) {
	used := t.TempDir()
	trainIn(t, used, "--task nearness --dim 2 --iters 2 --unroll 2 --no-eval")
	for flags, want := range map[string]string{
		"--iters=-1":                 "--iters is -1",
		"--unroll 0":                 "--unroll is 0",
		"--unroll 9 --horizon 8":     "more than the --horizon",
		"--problems 0":               "--problems is 0",
		"--lr NaN":                   "--lr is NaN",
		"--arch lstm":                "--arch",
		"--arch general --no-skip":   "general has none",
		"--max-memory 3MiB":          "--max-memory",
		"--task nearness --dim 3":    "other settings",
		"--task nearness --dim 4000": "--max-memory",
	} {
		out := capture(t, flags, "--out", used)
		assert.Equal(t, cli.ExitInput, out.Code, flags)
		assert.Contains(t, out.Stderr, want, flags)
	}
}

func TestAFinishedRunKeepsItsBestWeightsAndPlotWithoutEvaluation(t *testing.T) {
	const flags = "--task nearness --dim 2 --iters 3 --unroll 3 --lr 1e6"
	folder := t.TempDir()
	r := trainIn(t, folder, flags)
	require.Zero(t, r.BestStep)
	assertComplete(t, r)

	best := weightsIn(t, folder)
	trainIn(t, folder, flags+" --no-eval")
	assert.Equal(t, best, weightsIn(t, folder))
	assert.FileExists(t, filepath.Join(folder, plotFile))
}

func TestSinglePrecisionTrainsLikeDoubleAndIsKeptOnResuming(t *testing.T) {
	const task = "--task nearness --dim 9 --arch frame --problems 4 --no-eval --iters 6 "
	single, double := t.TempDir(), t.TempDir()
	assert.Equal(t, "float32", trainIn(t, single, task+"--precision float32").Precision)
	assert.Equal(t, "float64", trainIn(t, double, task).Precision)
	var weights [2][]float64
	for i, folder := range []string{single, double} {
		o, err := model.Load(filepath.Join(folder, optimizerFile))
		require.NoError(t, err)
		weights[i] = o.Weights()
	}
	assert.NotEqual(t, weights[0], weights[1])
	assert.InDeltaSlice(t, weights[0], weights[1], 1e-4)
	again := trainIn(t, single, "--no-eval --iters 8")
	assert.Equal(t, []any{6, "float32"}, []any{again.ResumedFrom, again.Precision})
}
