package checks

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The gophernotes kernel builds what a notebook imports as a plugin, in a scratch module. This does the
// same with the cells compiled in, and runs them in a host that links the kernel's transport.
func TestNotebooksRunInAPlugin(t *testing.T) {
	checkout, err := filepath.Abs(root)
	require.NoError(t, err)
	folder := filepath.Join(checkout, "docs", "notebooks")
	notebooks, err := filepath.Glob(filepath.Join(folder, "*.ipynb"))
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(notebooks), 3)

	dir := t.TempDir()
	files := map[string]string{
		"go.mod":       fmt.Sprintf("module scratch\ngo 1.26\nrequire (\n%s v0.0.0\ngithub.com/go-zeromq/zmq4 v0.17.0\n)\nreplace %[1]s => %q\n", module, checkout),
		"go.sum":       read(t, root, "go.sum"),
		"host/main.go": read(t, "testdata", "host.go"),
	}
	var names []string
	for i, notebook := range notebooks {
		names = append(names, fmt.Sprint("Notebook", i))
		files["cells/"+names[i]+".go"] = translate(t, notebook, names[i])
	}
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}
	run(t, dir, "go", "build", "-mod=mod", "-o", "kernel", "./host")
	run(t, dir, "go", "build", "-mod=mod", "-buildmode=plugin", "-o", "cells.so", "./cells")
	for i, notebook := range notebooks {
		output := run(t, folder, filepath.Join(dir, "kernel"), filepath.Join(dir, "cells.so"), names[i])
		t.Logf("%s:\n%s", filepath.Base(notebook), output)
		assert.Contains(t, output, "[shown inline]", notebook)
	}
}

// translate makes a function of a notebook's cells, the first of which is its imports. A cell whose last
// line is an expression shows its value. The build line turns off what the kernel's interpreter lacks.
func translate(t *testing.T, path, name string) string {
	var notebook struct {
		Cells []struct {
			Type   string `json:"cell_type"`
			Source []string
		}
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, path)), &notebook))
	var code []string
	for _, cell := range notebook.Cells {
		if cell.Type != "code" {
			continue
		}
		last := &cell.Source[len(cell.Source)-1]
		if expression, err := parser.ParseExpr(*last); err == nil && !isCheck(expression) {
			*last = "show(" + *last + ")"
		}
		code = append(code, strings.Join(cell.Source, ""))
	}
	return fmt.Sprintf("//go:build go1.21\n\npackage main\n\n%s\n\nfunc %s(show func(any)) {\n%s\n}\n",
		strings.ReplaceAll(code[0], `"../../`, `"`+module+"/"), name, strings.Join(code[1:], "\n"))
}

// isCheck reports whether an expression is a call of check, the notebooks' one function with no value.
func isCheck(expression ast.Expr) bool {
	call, ok := expression.(*ast.CallExpr)
	return ok && fmt.Sprint(call.Fun) == "check"
}
