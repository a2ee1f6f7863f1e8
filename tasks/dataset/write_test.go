package dataset

import (
	"errors"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

var awkwardLabels = []string{"=1+1", "'=2", "@a", "+b", "-3", "007", "a;=1", "a,b", `say "hi"`, "two\nlines", "日本語", "label", "# c"}

func TestLabelsComeBackAsTheyCame(t *testing.T) {
	for _, labels := range [][]string{awkwardLabels, {"a;b", "c;d", "e;f"}, {"-1", "9007199254740993"}} {
		for _, name := range []string{"y.csv", "y.tsv", "y.npy"} {
			path := filepath.Join(t.TempDir(), name)
			require.NoError(t, WriteLabels(path, NewLabels(labels)))
			l, err := ReadLabels(path)
			require.NoError(t, err, name)
			assert.Equal(t, labels, l.Strings(), name)
		}
	}
}

func TestNoCellIsAFormula(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.csv")
	require.NoError(t, WriteCSV(path, [][]string{{"=1+1", "-2.5", "a;=1", "\t@b"}}))
	assert.Equal(t, "'=1+1,-2.5,\"a;=1\",\"'\t@b\"\n", content(t, path))
}

func TestNumPyLoadsWhatWeWrite(t *testing.T) {
	dir := t.TempDir()
	for name, a := range map[string]Array{
		"scalar": {Data: []float64{math.Inf(1)}},
		"list":   {Shape: []int{2}, Data: []float64{0.1, 2}},
		"stack":  {Shape: []int{2, 1, 2}, Data: []float64{1, 2, 3, 4}},
		"long":   {Shape: []int{20000}, Data: make([]float64, 20000)},
		"empty":  {Shape: []int{0, 3}},
	} {
		require.NoError(t, WriteNPY(filepath.Join(dir, name+".npy"), a))
	}
	require.NoError(t, WriteLabels(filepath.Join(dir, "words.npy"), NewLabels([]string{"日本語", "a", "007"})))
	require.NoError(t, WriteLabels(filepath.Join(dir, "integers.npy"), NewLabels([]string{"7", "-1"})))
	python(t, dir, `
for name, want in dict(scalar=np.inf, list=[0.1, 2], stack=[[[1, 2]], [[3, 4]]], long=[0] * 20000, empty=[],
                       words=["日本語", "a", "007"], integers=[7, -1]).items():
    assert np.load(name + ".npy").tolist() == want, name`)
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

func TestAFailedWriteKeepsTheOldFile(t *testing.T) {
	path := saved(t, "f", "old")
	err := writeWith(path, func(w io.Writer) error {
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
		_ = writeWith(path, func(w io.Writer) error {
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
	require.NoError(t, WriteFile(filepath.Join(filepath.Dir(neighbour), "f"), nil))
	assert.Equal(t, "mine", content(t, neighbour))
}

func TestAnOpenStreamIsAppendedTo(t *testing.T) {
	if path := os.Getenv("WRITE_TO_STREAM"); path != "" {
		_ = WriteFile(path, []byte("data\n"))
		_, _ = os.Stdout.WriteString("summary\n")
		os.Exit(0)
	}
	if runtime.GOOS != "linux" {
		t.Skip("the paths are those of Linux")
	}
	for path, want := range map[string]string{"/dev/stdout": "data\nsummary\n", "/proc/self/fd/1": "data\nsummary\n", "/dev/fd/3": "data\n"} {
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
	require.NoError(t, errors.Join(WriteFile("a/b/d.npz", nil), os.Symlink("a/b", "b"), os.Symlink("b/new", "dangling"),
		os.Link("b/d.npz", "hard"), os.Symlink("loop", "loop")))
	whole, err := filepath.Abs("a/b")
	require.NoError(t, err)
	for _, output := range []string{"a/b/d.npz", "./b//d.npz", "b/../b/d.npz", "unmade/../hard", whole + "/d.npz", "b/d.npz:cov"} {
		refused(t, CheckPaths([]string{"", "a/b/d.npz:cov"}, []string{"", output}), "would overwrite the input")
	}
	for _, output := range []string{"dangling", whole + "/new", "b/../b/new", "b/new/below"} {
		refused(t, CheckPaths(nil, []string{"a/b/new", output}), "would overwrite the other output")
	}
	assert.NoError(t, CheckPaths([]string{"b/d.npz"}, []string{"b/../d.npz", "d.npz", "b/d.npz2", "loop", os.DevNull, os.DevNull}))
}

func TestWritersOfOnePathLeaveEachOtherAlone(t *testing.T) {
	path := saved(t, "f", "old")
	var group errgroup.Group
	for range 16 {
		group.Go(func() error { return WriteFile(path, []byte("new")) })
	}
	require.NoError(t, group.Wait())
	assert.Zero(t, filesBeside(t, path))
}

func TestWritingThroughALink(t *testing.T) {
	path, link := saved(t, "f", "old"), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(path, link))
	require.NoError(t, WriteFile(link, []byte("new")))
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
	refused(t, WriteNPY(path, Array{Shape: []int{2}}), "cannot hold 0 values")
}
