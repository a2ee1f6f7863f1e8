package checks

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// lastRelease is the commit whose manual must still hold. At a new release, name that, and empty the excuses.
const lastRelease = "fe505dfea7e1bb9d6facf7de8aa46a958bf5bcc9"

// An excuse spares code in the last release's manual from running, because an upgrade step tells users of the change.
type excuse struct {
	file string // the page, file of examples or notebook, as the release has it
	code string // a part of the block, Example function or notebook
	step string // a part of the upgrade step in CHANGELOG.md
}

// Later blocks of a page that need what an excused one made need an excuse too.
var excuses = []excuse{}

func excused(file, code string) bool {
	return slices.ContainsFunc(excuses, func(e excuse) bool { return e.file == file && strings.Contains(code, e.code) })
}

// release unpacks the last release.
func release(t *testing.T) tree {
	find := exec.CommandContext(t.Context(), "git", "-C", root, "cat-file", "-e", lastRelease)
	if err := find.Run(); err != nil {
		t.Skipf("the last release is NOT CHECKED: this clone lacks %s; try git fetch --unshallow", lastRelease)
	}

	dir, archive := t.TempDir(), filepath.Join(t.TempDir(), "release.tar")
	run(t, root, "git", "archive", "-o", archive, lastRelease)
	run(t, dir, "tar", "-xf", archive)
	return tree(dir)
}

func TestTheLastReleasesExcusesQuoteUpgradeSteps(t *testing.T) {
	old := release(t)
	_, steps, _ := strings.Cut(read(t, root, "CHANGELOG.md"), "\n### To upgrade\n")
	steps, _, _ = strings.Cut(steps, "\n## ") // where the next older version begins

	for _, e := range excuses {
		require.NotEmpty(t, e.step, e)
		assert.Contains(t, steps, e.step, "the newest upgrade steps do not say this")
		assert.Equal(t, 1, strings.Count(read(t, old.path(e.file)), e.code), "%q must be in %s once", e.code, e.file)
	}
}

func TestTheLastReleasesBlocks(t *testing.T) {
	old := release(t)
	installCommands(t)

	for _, page := range old.pages(t) {
		for language, runBlocks := range runners {
			blocks := old.blocks(t, page, language)
			blocks = slices.DeleteFunc(blocks, func(code string) bool { return excused(page, code) })

			// If today's page begins with the same blocks, TestBlocksInTheDocs runs them.
			if !hasPrefix(today.blocks(t, page, language), blocks) {
				t.Run(page+"/"+language, func(t *testing.T) { runBlocks(t, old.withTestdata(t), blocks) })
			}
		}
	}
}

func hasPrefix(list, prefix []string) bool {
	return len(list) >= len(prefix) && slices.Equal(list[:len(prefix)], prefix)
}

func TestTheLastReleasesNotebooks(t *testing.T) {
	old := release(t)

	changed := slices.DeleteFunc(old.glob(t, notebookFiles), func(notebook string) bool {
		was := read(t, old.path(notebook))
		is, _ := os.ReadFile(today.path(notebook)) // one that is gone has changed
		return was == string(is) || excused(notebook, was)
	})
	if len(changed) == 0 {
		t.Log("today's notebooks are the same, and TestNotebooksRunInTheInterpreter runs them")
		return
	}
	runNotebooks(t, old, changed)
}

// The examples become a user's module, which can reach neither internal packages nor our tests' helpers.
func TestTheLastReleasesExamples(t *testing.T) {
	old := release(t)
	user := tree(old.withTestdata(t))

	count := 0
	for _, page := range old.pages(t) {
		for _, to := range old.links(t, page) {
			if filepath.Ext(to.file) == ".go" {
				source, examples := onlyExamples(t, to.file, read(t, old.path(to.file)))
				count += examples

				require.NoError(t, os.MkdirAll(filepath.Dir(user.path(to.file)), 0o777))
				require.NoError(t, os.WriteFile(user.path(to.file), source, 0o666))
			}
		}
	}
	require.Positive(t, count)

	// With our own requirements, the module needs nothing that the cache lacks.
	for _, name := range []string{"go.mod", "go.sum"} {
		require.NoError(t, os.WriteFile(user.path(name), []byte(read(t, root, name)), 0o666))
	}
	checkout, err := filepath.Abs(root)
	require.NoError(t, err)
	run(t, string(user), "go", "mod", "edit",
		"-module", "example.com/user", "-require", module+"@v0.0.0", "-replace", module+"="+checkout)

	t.Log(run(t, string(user), "go", "test", "-v", "./..."))
}
