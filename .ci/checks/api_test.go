package checks

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the API listing")

const listing = root + "/.ci/api.txt"

// The listing makes every change of the API show in a review.
func TestAPIListing(t *testing.T) {
	present := append(libraryAPI(t), commandAPI(t)...)
	listed := strings.Split(strings.TrimSpace(read(t, listing)), "\n")
	present = append(present, pythonAPI(t, listed)...)
	slices.Sort(present)
	present = slices.Compact(present)

	if *update {
		require.NoError(t, os.WriteFile(listing, []byte(strings.Join(present, "\n")+"\n"), 0o666))
		return
	}

	assert.Equal(t, listed, present, "if the change is meant, run go test ./.ci/checks -run API -update")
}

func libraryAPI(t *testing.T) (lines []string) {
	exports := map[string]string{}
	listing := run(t, root, "go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "./...")
	for line := range strings.Lines(listing) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})
	for path := range exports {
		short, ours := strings.CutPrefix(path, module+"/")
		if !ours || strings.HasPrefix(short, "cmd/") || strings.Contains(path, "/internal/") {
			continue
		}
		pkg, err := imports.Import(path)
		require.NoError(t, err)
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				for _, line := range describe(object) {
					lines = append(lines, short+": "+line)
				}
			}
		}
	}
	return lines
}

// describe gives a line for the object, and one for each exported field and method.
func describe(object types.Object) []string {
	qualify := func(p *types.Package) string {
		if p == object.Pkg() {
			return ""
		}
		return p.Name()
	}
	if constant, ok := object.(*types.Const); ok {
		return []string{types.ObjectString(object, qualify) + " = " + constant.Val().String()}
	}
	if _, ok := object.(*types.TypeName); !ok {
		return []string{types.ObjectString(object, qualify)}
	}
	lines := []string{types.ObjectString(object, qualify)}
	if fields, ok := object.Type().Underlying().(*types.Struct); ok {
		lines[0] = "type " + object.Name() + " struct"
		for i := range fields.NumFields() {
			if f := fields.Field(i); f.Exported() {
				lines = append(lines, strings.TrimSpace(fmt.Sprintf("field %s.%s %s %s", object.Name(), f.Name(),
					types.TypeString(f.Type(), qualify), fields.Tag(i))))
			}
		}
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, types.ObjectString(method.Obj(), qualify))
		}
	}
	return lines
}

// commandAPI lists the flags of every command.
func commandAPI(t *testing.T) (lines []string) {
	installCommands(t)
	commands := [][]string{{"metatrain"}}
	_, list, _ := strings.Cut(run(t, root, "spdopt", "--help"), "Commands:")
	for _, match := range regexp.MustCompile(`(?m)^  (\w+) `).FindAllStringSubmatch(list, -1) {
		commands = append(commands, []string{"spdopt", match[1]})
	}
	require.Greater(t, len(commands), 10)
	flags := regexp.MustCompile(`(?m)^ {2,6}(?:-\w, )?(--[\w-]+)`)
	for _, command := range commands {
		for _, match := range flags.FindAllStringSubmatch(run(t, root, append(command, "--help")...), -1) {
			lines = append(lines, strings.Join(command, " ")+" "+match[1])
		}
	}
	return lines
}

// pythonAPI asks the package that SPDOPT_PYTHON has installed. Without that, what was listed stands unchecked.
func pythonAPI(t *testing.T, listed []string) []string {
	if python := os.Getenv("SPDOPT_PYTHON"); python != "" {
		return strings.Split(strings.TrimSpace(run(t, ".", python, "python_api.py")), "\n")
	}
	t.Log("set SPDOPT_PYTHON to a Python that has spdopt, to check its names too")
	return slices.DeleteFunc(slices.Clone(listed), func(line string) bool {
		return !strings.HasPrefix(line, "python: ")
	})
}
