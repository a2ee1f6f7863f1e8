//go:build mpi

package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// mpirun starts ranks, given as in mpirun's own syntax. Open MPI listens on every interface, so these
// tests run only where loopback is the only one, as .ci/run arranges.
func mpirun(t *testing.T, ranks ...[]string) *process {
	interfaces, err := net.Interfaces()
	require.NoError(t, err)
	if slices.ContainsFunc(interfaces, func(i net.Interface) bool {
		return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp
	}) {
		t.Skip("needs a network namespace with loopback only")
	}
	words := strings.Fields(`mpirun --allow-run-as-root --oversubscribe --bind-to none --mca plm isolated --mca pml ob1
		--mca btl tcp,self --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo --mca mpi_yield_when_idle 1`)
	for i, group := range ranks {
		if i > 0 {
			words = append(words, ":")
		}
		words = append(words, group...)
	}
	return launch(t, words...)
}

func ranks(n int, folder, flags string) []string {
	return append([]string{"-np", strconv.Itoa(n)}, commandLine(folder, flags+" --threads 1")...)
}

// rankProcesses lists the processes that mpirun started.
func rankProcesses(t *testing.T, p *process) (ids []int) {
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.Process.Pid))
	require.NoError(t, err)
	for _, field := range strings.Fields(string(children)) {
		id, err := strconv.Atoi(field)
		require.NoError(t, err)
		ids = append(ids, id)
	}
	return ids
}

func TestMPIRanksGiveTheBitsOfOneProcess(t *testing.T) {
	for _, flags := range []string{
		"--arch frame --task nearness --dim 12 --problems 13 --iters 8 --horizon 10 --no-eval",
		"--arch paper --task clustering --batch 30 --problems 3 --iters 30 --horizon 10", // two shards
		"--arch general --problems 23 --iters 4 --unroll 2 --horizon 4 --no-eval",
	} {
		alone := t.TempDir()
		trainIn(t, alone, flags)
		for _, n := range []int{2, 3} {
			folder := t.TempDir()
			p := mpirun(t, ranks(n, folder, flags))
			require.NoError(t, p.Wait(), p.output.String())
			assert.Equal(t, weightsIn(t, alone), weightsIn(t, folder), "%d ranks: %s", n, flags)
			assert.Equal(t, 1, strings.Count(p.output.String(), "Optimizer:"))
		}
	}
}

func TestMPIJobResumesAfterALostRankOrSIGTERM(t *testing.T) {
	const flags = "--task nearness --dim 12 --problems 13 --iters 600 --horizon 20 --no-eval --checkpoint-every 10"
	whole := t.TempDir()
	trainIn(t, whole, flags)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		folder := t.TempDir()
		p := mpirun(t, ranks(2, folder, flags))
		awaitCheckpoint(t, folder)
		require.NoError(t, syscall.Kill(rankProcesses(t, p)[1], signal))
		require.Error(t, p.Wait())
		if signal == syscall.SIGTERM {
			assert.Contains(t, p.output.String(), "run the same command to go on")
		}
		p = mpirun(t, ranks(3, folder, flags))
		require.NoError(t, p.Wait(), p.output.String())
		assert.Contains(t, p.output.String(), " before;")
		assert.Equal(t, weightsIn(t, whole), weightsIn(t, folder), signal)
	}
}

func TestMPIFaultOnOneRankEndsTheJobWithItsCause(t *testing.T) {
	const flags = "--task clustering --iters 5 --no-eval"
	folder := t.TempDir()
	for want, other := range map[string][]string{
		"differ in their seed":        ranks(1, folder, flags+" --seed 2"),
		"differ in their kernel path": slices.Insert(ranks(1, folder, flags), 2, "env", "SPDOPT_KERNEL=go"),
		"missing.npy":                 ranks(1, folder, flags+" --data missing.npy --labels missing.npy"),
	} {
		p := mpirun(t, ranks(1, folder, flags), other)
		require.Error(t, p.Wait())
		assert.Equal(t, 1, strings.Count(p.output.String(), "metatrain: error"), p.output.String())
		assert.Contains(t, p.output.String(), want)
		assert.NoFileExists(t, filepath.Join(folder, optimizerFile))
	}
}
