package checks

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// standIn makes the commands find the stand-in for NVIDIA's driver, in place of any real one.
func standIn(t *testing.T) {
	folder := t.TempDir()
	run(t, root, "internal/tape/cuda/standin/build.sh", folder)
	t.Setenv("LD_LIBRARY_PATH", folder)
}

// onGPU is a small run of metatrain, with some variables of the stand-in.
func onGPU(t *testing.T, folder, variables, flags string) *exec.Cmd {
	flags = "--arch frame --task nearness --dim 2 --problems 2 --unroll 2 --no-eval --json --device cuda " + flags
	command := exec.CommandContext(t.Context(), "metatrain", append(strings.Fields(flags), "--out", folder)...)
	command.Env = append(os.Environ(), strings.Fields(variables)...)
	return command
}

func TestMetatrainOnAFaultyGPU(t *testing.T) {
	installCommands(t)
	standIn(t)

	t.Run("a refusal touches no file", func(t *testing.T) {
		for want, c := range map[string]struct{ variables, flags string }{
			"too old: it has CUDA 10.2":  {variables: "STANDIN_VERSION=10020"},
			"no CUDA-capable device":     {variables: "STANDIN_DEVICES=0"},
			"the last GPU here is cuda:": {flags: "--device cuda:1"},
			"fails a short test":         {variables: "STANDIN_WRONG_FROM=70"},
			"of the GPU's memory":        {variables: "STANDIN_MEMORY=4000000", flags: "--dim 32 --problems 64"},
			"try --precision float64":    {flags: "--precision float32"},
		} {
			folder := filepath.Join(t.TempDir(), "run")
			command := onGPU(t, folder, c.variables, c.flags)
			output, _ := command.CombinedOutput()
			assert.Equal(t, 2, command.ProcessState.ExitCode(), want)
			assert.Contains(t, string(output), want)
			assert.NoDirExists(t, folder)
		}
	})

	t.Run("the plain kernel serves where the others are wrong", func(t *testing.T) {
		output, err := onGPU(t, t.TempDir(), "STANDIN_WRONG_FROM=80 STANDIN_DEVICES=2",
			"--iters 2 --device cuda:1").Output()
		require.NoError(t, err)
		assert.Contains(t, string(output), `"stand-in 1"`)
	})

	t.Run("a failure leaves the last checkpoint", func(t *testing.T) {
		folder := t.TempDir()
		command := onGPU(t, folder, "STANDIN_LAUNCHES=18", "--iters 9 --checkpoint-every 2")
		output, _ := command.CombinedOutput()
		assert.Equal(t, 1, command.ProcessState.ExitCode())
		assert.Contains(t, string(output), "meta-step 6: the GPU (stand-in 0) has failed")

		output, err := onGPU(t, folder, "", "--iters 9 --device cpu").Output()
		require.NoError(t, err)
		assert.Regexp(t, `"resumed_from": ?4\b`, string(output))
	})

	t.Run("Ctrl-C saves", func(t *testing.T) {
		folder := t.TempDir()
		command := onGPU(t, folder, "", "--iters 1000000 --checkpoint-every 3")
		var said strings.Builder
		command.Stderr = &said
		require.NoError(t, command.Start())
		require.Eventually(t, func() bool {
			_, err := os.Stat(filepath.Join(folder, "checkpoint.safetensors"))
			return err == nil
		}, time.Minute, 10*time.Millisecond)

		require.NoError(t, command.Process.Signal(os.Interrupt))
		require.Error(t, command.Wait())
		assert.Contains(t, said.String(), "which is saved")
		assert.FileExists(t, filepath.Join(folder, "optimizer.safetensors"))
	})
}

func TestOnlyProgramsThatAskForAGPUAreDynamic(t *testing.T) {
	t.Setenv("CGO_ENABLED", "0")
	for command, dynamic := range map[string]bool{
		"./cmd/spdopt": false, "./cmd/metatrain": true, "-tags=nogpu ./cmd/metatrain": false,
	} {
		program := filepath.Join(t.TempDir(), "program")
		run(t, root, append([]string{"go", "build", "-o", program}, strings.Fields(command)...)...)

		file, err := elf.Open(program)
		require.NoError(t, err)
		assert.Equal(t, dynamic, file.Section(".interp") != nil, command)
		require.NoError(t, file.Close())
	}
}
