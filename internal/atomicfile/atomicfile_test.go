package atomicfile

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/spdopt/spdopt/internal/fault"
)

func TestAFailedWriteKeepsTheOldFile(t *testing.T) {
	path := saved(t, "f", "old")
	err := WriteWith(path, func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 1<<16))
		return syscall.ENOSPC
	})
	assert.ErrorIs(t, err, syscall.ENOSPC)
	assert.ErrorContains(t, err, path)
	assert.Equal(t, "old", content(t, path))
	assert.Zero(t, filesBeside(t, path))
}

func TestAKilledWriteKeepsTheOldFile(t *testing.T) {
	if path := os.Getenv("KILL_WHILE_WRITING"); path != "" {
		_ = WriteWith(path, func(w io.Writer) error {
			_, _ = w.Write(make([]byte, 1<<16))
			self, _ := os.FindProcess(os.Getpid())
			_ = self.Kill()
			select {}
		})
	}
	if runtime.GOOS == "windows" {
		t.Skip("a killed process is reported otherwise")
	}
	path := saved(t, "f", "old")
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
	child.Env = append(os.Environ(), "KILL_WHILE_WRITING="+path)
	require.ErrorContains(t, child.Run(), "killed")
	assert.Equal(t, "old", content(t, path))
}

func TestWritingTouchesNoOtherFile(t *testing.T) {
	neighbour := saved(t, ".f1234567890123456789", "mine")
	require.NoError(t, Write(filepath.Join(filepath.Dir(neighbour), "f"), nil))
	assert.Equal(t, "mine", content(t, neighbour))
}

func TestAnOpenStreamIsAppendedTo(t *testing.T) {
	if path := os.Getenv("WRITE_TO_STREAM"); path != "" {
		_ = Write(path, []byte("data\n"))
		_, _ = os.Stdout.WriteString("summary\n")
		os.Exit(0)
	}
	if runtime.GOOS != "linux" {
		t.Skip("the paths are those of Linux")
	}
	for path, want := range map[string]string{
		"/dev/stdout": "data\nsummary\n", "/proc/self/fd/1": "data\nsummary\n", "/dev/fd/3": "data\n",
	} {
		name := saved(t, "log", "old\n")
		log, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
		require.NoError(t, err)
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
		child.Env, child.ExtraFiles = append(os.Environ(), "WRITE_TO_STREAM="+path), []*os.File{log}
		if path != "/dev/fd/3" {
			child.Stdout = log
		}
		require.NoError(t, errors.Join(child.Run(), log.Close()))
		assert.Equal(t, "old\n"+want, content(t, name), path)
	}
}

func TestPathsAreComparedAsTheFilesTheyName(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, errors.Join(Write("a/b/d.npz", nil), os.Symlink("a/b", "b"), os.Symlink("b/new", "dangling"),
		os.Link("b/d.npz", "hard"), os.Symlink("loop", "loop")))
	whole, err := filepath.Abs("a/b")
	require.NoError(t, err)
	for _, output := range []string{
		"a/b/d.npz", "./b//d.npz", "b/../b/d.npz", "unmade/../hard", whole + "/d.npz", "b/d.npz:cov",
	} {
		refused(t, CheckPaths([]string{"", "a/b/d.npz:cov"}, []string{"", output}), "would overwrite the input")
	}
	for _, output := range []string{"dangling", whole + "/new", "b/../b/new", "b/new/below"} {
		refused(t, CheckPaths(nil, []string{"a/b/new", output}), "would overwrite the other output")
	}
	assert.NoError(t,
		CheckPaths([]string{"b/d.npz"}, []string{"b/../d.npz", "d.npz", "b/d.npz2", "loop", os.DevNull, os.DevNull}))
}

func TestWritersOfOnePathLeaveEachOtherAlone(t *testing.T) {
	path := saved(t, "f", "old")
	var group errgroup.Group
	for range 16 {
		group.Go(func() error { return Write(path, []byte("new")) })
	}
	require.NoError(t, group.Wait())
	assert.Zero(t, filesBeside(t, path))
}

func TestWritingThroughALink(t *testing.T) {
	path, link := saved(t, "f", "old"), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(path, link))
	require.NoError(t, Write(link, []byte("new")))
	assert.Equal(t, "new", content(t, path))
}

func TestCheckWritable(t *testing.T) {
	path := saved(t, "f", "old")
	require.NoError(t, CheckWritable(path))
	require.NoError(t, CheckWritable(os.DevNull))
	assert.Equal(t, "old", content(t, path))
	assert.Zero(t, filesBeside(t, path))
	refused(t, CheckWritable(filepath.Dir(path)), "folder")
	refused(t, CheckWritable(filepath.Join(path, "below")), "cannot write")
}

func saved(t testing.TB, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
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
func content(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func filesBeside(t *testing.T, path string) int {
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	return len(entries) - 1
}
