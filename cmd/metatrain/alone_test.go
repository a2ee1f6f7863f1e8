//go:build !mpi

package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spdopt/spdopt/cmd/internal/cli"
)

func TestTheDefaultBuildRefusesSeveralRanks(t *testing.T) {
	t.Setenv("OMPI_COMM_WORLD_SIZE", "4")
	folder := filepath.Join(t.TempDir(), "run")
	p := launch(t, commandLine(folder, "")...)
	assert.Error(t, p.Wait())
	assert.Equal(t, cli.ExitInput, p.ProcessState.ExitCode())
	assert.Contains(t, p.output.String(), "-tags mpi")
	assert.NoDirExists(t, folder)
}
