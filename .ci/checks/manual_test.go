package checks

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A tree is the root folder of a checkout: today's, or a release's.
type tree string

const today = tree(root)

func (tr tree) path(name string) string { return filepath.Join(string(tr), name) }

// glob lists the files that match, by their paths from the root.
func (tr tree) glob(t *testing.T, pattern string) []string {
	names, err := fs.Glob(os.DirFS(string(tr)), pattern)
	require.NoError(t, err)
	require.NotEmpty(t, names, pattern)
	return names
}

func (tr tree) pages(t *testing.T) []string {
	return append(tr.glob(t, "*.md"), tr.glob(t, "docs/*.md")...)
}

// blocks lists the code of a page's blocks in one language. A page that the tree lacks has none.
func (tr tree) blocks(t *testing.T, page, language string) (code []string) {
	text, err := os.ReadFile(tr.path(page))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	require.NoError(t, err)

	block := regexp.MustCompile("(?ms)^```" + language + "\n(.*?)^```")
	for _, match := range block.FindAllStringSubmatch(string(text), -1) {
		code = append(code, match[1])
	}
	return code
}

// withTestdata makes an empty folder but for a copy of the tree's testdata.
func (tr tree) withTestdata(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "testdata"), os.DirFS(tr.path("testdata"))))
	return dir
}

// runners run a page's blocks of each language, in order and in one folder. Blocks tagged sh or python are quick and
// need only testdata. Those tagged console are slow or need other data.
var runners = map[string]func(t *testing.T, dir string, blocks []string){"sh": runShell, "python": runPython}

func runShell(t *testing.T, dir string, blocks []string) {
	for _, block := range blocks {
		run(t, dir, "bash", "-euo", "pipefail", "-c", block)
	}
}

// runPython runs the blocks as one script, which must print what the comments after its calls of print promise.
func runPython(t *testing.T, dir string, blocks []string) {
	python := os.Getenv("SPDOPT_PYTHON")
	if python == "" {
		t.Skip("set SPDOPT_PYTHON to a Python that has spdopt, to run these blocks")
	}

	script, promised := strings.Join(blocks, "\n"), ""
	for _, match := range regexp.MustCompile(`(?m)^print\(.*\)  # (.*\n)`).FindAllStringSubmatch(script, -1) {
		promised += match[1]
	}

	var warnings strings.Builder
	command := exec.CommandContext(t.Context(), python, "-c", script)
	command.Dir, command.Stderr = dir, &warnings
	printed, err := command.Output()
	require.NoError(t, err, warnings.String())
	assert.Equal(t, promised, string(printed))
}

func TestBlocksInTheDocs(t *testing.T) {
	installCommands(t)

	for _, page := range today.pages(t) {
		for language, runBlocks := range runners {
			if blocks := today.blocks(t, page, language); blocks != nil {
				t.Run(page+"/"+language, func(t *testing.T) { runBlocks(t, today.withTestdata(t), blocks) })
			}
		}
	}

	t.Run("the main job", func(t *testing.T) {
		run(t, root, "go", "test", "-count=1", "./cmd/metatrain", "-run", "BeatsGeneral", "-full")
	})
}

// A link leads from a page to a file of the tree, given by its path from the root, and perhaps to a heading there.
type link struct{ file, anchor string }

// prose is a page without its blocks, in which neither a link nor a heading counts.
func (tr tree) prose(t *testing.T, page string) string {
	return regexp.MustCompile("(?ms)^```.*?^```").ReplaceAllString(read(t, tr.path(page)), "")
}

func (tr tree) links(t *testing.T, page string) (links []link) {
	local := regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	for _, match := range local.FindAllStringSubmatch(tr.prose(t, page), -1) {
		file := page
		if match[1] != "" {
			file = filepath.Join(filepath.Dir(page), match[1])
		}
		links = append(links, link{file, match[2]})
	}
	return links
}

// anchors names a page's headings as GitHub does: in lower case, without punctuation, and with hyphens for spaces.
func (tr tree) anchors(t *testing.T, page string) (anchors []string) {
	heading, punctuation := regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\pL\pN _-]`)
	for _, match := range heading.FindAllStringSubmatch(tr.prose(t, page), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestLinksInTheDocs(t *testing.T) {
	for _, page := range today.pages(t) {
		for _, to := range today.links(t, page) {
			if _, err := os.Stat(today.path(to.file)); err != nil {
				t.Errorf("%s links to %s, which is not there", page, to.file)
			} else if to.anchor != "" && !slices.Contains(today.anchors(t, to.file), to.anchor) {
				t.Errorf("%s links to %s#%s, which is no heading there", page, to.file, to.anchor)
			}
		}
	}
}
