// Package checks holds the tests of the project as a whole, which are too slow for the usual run.
package checks

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	root   = "../.."
	module = "github.com/spdopt/spdopt"
)

func run(t *testing.T, dir string, words ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), words[0], words[1:]...)
	command.Dir = dir

	output, err := command.CombinedOutput()
	require.NoError(t, err, "%v\n%s", words, output)
	return string(output)
}

func read(t *testing.T, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

// installCommands puts both commands on the PATH.
func installCommands(t *testing.T) {
	bin := t.TempDir()
	run(t, root, "go", "build", "-o", bin, "./cmd/metatrain", "./cmd/spdopt")
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
}
