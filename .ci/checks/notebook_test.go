package checks

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each notebook starts several times, since how the interpreter types an imported package varies between starts.
func TestNotebooksRunInTheInterpreter(t *testing.T) {
	const starts = 3
	folder, kernel := filepath.Join(root, "docs", "notebooks"), filepath.Join(t.TempDir(), "kernel")
	notebooks, err := filepath.Glob(filepath.Join(folder, "*.ipynb"))
	require.NoError(t, err)
	require.Len(t, notebooks, 4)
	run(t, "../kernel", "go", "build", "-o", kernel, ".")

	// As docs/notebooks.md advises. The interpreter keeps its scratch modules in GOPATH.
	run(t, root, "go", "mod", "tidy", "-diff") // which fills the module cache
	cache := strings.TrimSpace(run(t, root, "go", "env", "GOMODCACHE"))
	for name, value := range map[string]string{"GOPROXY": "file://" + cache + "/cache/download", "GONOSUMDB": "*", "GOMODCACHE": cache, "GOPATH": t.TempDir()} {
		t.Setenv(name, value)
	}
	for _, notebook := range notebooks {
		for range starts {
			assert.Contains(t, run(t, folder, kernel, filepath.Base(notebook)), "[shown inline]", notebook)
		}
	}
}
