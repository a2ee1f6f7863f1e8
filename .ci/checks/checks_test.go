// Package checks holds the tests of the project as a whole, which are too slow for the usual run.
package checks

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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

func pages(t *testing.T) []string {
	docs, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	require.NoError(t, err)
	return append(docs, filepath.Join(root, "README.md"))
}

// Blocks tagged sh are quick and need only testdata. Those tagged console are slow or need other data.
func TestCommandsInTheDocs(t *testing.T) {
	installCommands(t)
	block := regexp.MustCompile("(?ms)^```sh\n(.*?)^```")
	for _, page := range pages(t) {
		t.Run(filepath.Base(page), func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(filepath.Join(dir, "testdata"), os.DirFS(filepath.Join(root, "testdata"))))
			for _, match := range block.FindAllStringSubmatch(read(t, page), -1) {
				run(t, dir, "bash", "-euo", "pipefail", "-c", match[1])
			}
		})
	}
	t.Run("the main job", func(t *testing.T) {
		require.Contains(t, run(t, t.TempDir(), "metatrain"), "comparison.svg")
	})
}

func TestLinksInTheDocs(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^)#:]+)(#[^)]*)?\)`)
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(read(t, page), -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(page), match[1]))
			require.NoError(t, err, page)
		}
	}
}
