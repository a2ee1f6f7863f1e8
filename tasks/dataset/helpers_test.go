package dataset

import (
	"bytes"
	"compress/gzip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/internal/fault"
)

func fixture(name string) string { return filepath.Join("..", "..", "testdata", name) }

// shared finds a data set that is kept beside the repository, or skips the test.
func shared(t testing.TB, name string) string {
	path := filepath.Join("..", "..", "..", "shared", "data", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("needs the data set %s", path)
	}
	return path
}

// python runs a script with NumPy as np in the folder, or skips the test.
func python(t *testing.T, dir, script string) {
	interpreter := os.Getenv("SPDOPT_PYTHON")
	if interpreter == "" {
		t.Skip("set SPDOPT_PYTHON to a Python that has NumPy")
	}
	command := exec.CommandContext(t.Context(), interpreter, "-c", "import numpy as np\n"+script)
	command.Dir = dir
	out, err := command.CombinedOutput()
	require.NoError(t, err, string(out))
}

func saved(t testing.TB, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func gzipped(content string) string {
	var buffer bytes.Buffer
	w := gzip.NewWriter(&buffer)
	_, _ = w.Write([]byte(content))
	_ = w.Close()
	return buffer.String()
}

// refused checks for an input error that says each of the given things.
func refused(t *testing.T, err error, says ...string) {
	t.Helper()
	if assert.ErrorIs(t, err, fault.ErrInput, "want %q", says) {
		for _, text := range says {
			assert.ErrorContains(t, err, text)
		}
	}
}

// noting returns a reader that keeps the text of its notes.
func noting(notes *[]string) Reader {
	return Reader{Note: func(note fault.Note) { *notes = append(*notes, note.Error()) }}
}

func notesOnTable(t *testing.T, content string) (notes []string) {
	_, err := noting(&notes).Table(saved(t, "t.csv", content))
	require.NoError(t, err)
	return notes
}

func notesOnLabels(t *testing.T, labels []string) (notes []string) {
	_, err := noting(&notes).Labels(saved(t, "y.csv", "label\n"+strings.Join(labels, "\n")), 0)
	require.NoError(t, err)
	return notes
}
