package checks

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const notebookFiles = "docs/notebooks/*.ipynb"

func TestNotebooksRunInTheInterpreter(t *testing.T) {
	notebooks := today.glob(t, notebookFiles)
	require.Len(t, notebooks, 4)
	runNotebooks(t, today, notebooks)
}

// runNotebooks runs notebooks of a tree in today's folder of them, so that they import today's packages.
func runNotebooks(t *testing.T, from tree, notebooks []string) {
	const starts = 3 // how the interpreter types an imported package varies between starts

	kernel := filepath.Join(t.TempDir(), "kernel")
	run(t, "../kernel", "go", "build", "-o", kernel, ".")

	// As docs/notebooks.md advises. The interpreter keeps its scratch modules in GOPATH.
	run(t, root, "go", "mod", "tidy", "-diff") // which fills the module cache
	cache := strings.TrimSpace(run(t, root, "go", "env", "GOMODCACHE"))
	t.Setenv("GOPROXY", "file://"+cache+"/cache/download")
	t.Setenv("GONOSUMDB", "*")
	t.Setenv("GOMODCACHE", cache)
	t.Setenv("GOPATH", t.TempDir())

	for _, notebook := range notebooks {
		file, err := filepath.Abs(from.path(notebook))
		require.NoError(t, err)

		for range starts {
			assert.Contains(t, run(t, today.path(filepath.Dir(notebook)), kernel, file), "[shown inline]", notebook)
		}
	}
}
