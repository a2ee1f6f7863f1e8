package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/atomicfile"
)

func TestTheFolderMayNotHoldAnInputUnderAResultsName(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, atomicfile.Write("runs/similarity/report.json", nil))
	for _, flags := range []string{
		"--from d/optimizer.safetensors --out ./d", "--from runs/similarity/optimizer.safetensors",
		"--arch general --from runs/general/optimizer.safetensors", "--data x --labels runs/similarity/report.json:y",
	} {
		out := capture(t, flags)
		assert.Equal(t, cli.ExitInput, out.Code, flags)
		assert.Contains(t, out.Stderr, "would overwrite the input", flags)
	}
}

func TestClaimingAFolderRemovesOnlyUnfinishedCheckpoints(t *testing.T) {
	folder := t.TempDir()
	unfinished := filepath.Join(folder, "."+checkpointFile+"123")
	require.NoError(t, atomicfile.Write(unfinished, nil))
	require.NoError(t, atomicfile.Write(unfinished+".mine", nil))
	unlock, err := claim(folder)
	require.NoError(t, err)
	unlock()
	assert.NoFileExists(t, unfinished)
	assert.FileExists(t, unfinished+".mine")
}
