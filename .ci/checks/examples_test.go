package checks

import (
	"bytes"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// onlyExamples cuts a Go file down to its Example functions that have no excuse, and what they use. The tests beside
// them are no part of the manual. It also returns how many examples are left.
func onlyExamples(t *testing.T, name, source string) (kept []byte, examples int) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name, source, parser.SkipObjectResolution)
	require.NoError(t, err)
	text := func(n ast.Node) string { return source[files.Position(n.Pos()).Offset:files.Position(n.End()).Offset] }

	used := usage{declared: map[string][]ast.Decl{}, names: map[string]bool{}, decls: map[ast.Decl]bool{}}
	for _, decl := range file.Decls {
		for _, declared := range namesOf(decl) {
			used.declared[declared] = append(used.declared[declared], decl)
		}
	}
	for declared, decls := range used.declared {
		if strings.HasPrefix(declared, "Example") && !excused(name, text(decls[0])) {
			used.mark(declared)
			examples++
		}
	}

	out := bytes.NewBufferString("package " + file.Name.Name + "\n")
	for _, spec := range file.Imports {
		if used.names[importName(spec)] {
			out.WriteString("import " + text(spec) + "\n")
		}
	}
	for _, decl := range file.Decls {
		if used.decls[decl] {
			out.WriteString(text(decl) + "\n")
		}
	}
	return out.Bytes(), examples
}

// usage follows names through a file. It goes by spelling, which at worst keeps a helper too many.
type usage struct {
	declared map[string][]ast.Decl
	names    map[string]bool
	decls    map[ast.Decl]bool
}

func (u usage) mark(name string) {
	if u.names[name] {
		return
	}
	u.names[name] = true

	for _, decl := range u.declared[name] {
		u.decls[decl] = true
		ast.Inspect(decl, func(n ast.Node) bool {
			if identifier, ok := n.(*ast.Ident); ok {
				u.mark(identifier.Name)
			}
			return true
		})
	}
}

// namesOf lists the names by which a declaration is needed. For a method that is its type's.
func namesOf(decl ast.Decl) (names []string) {
	if function, ok := decl.(*ast.FuncDecl); ok {
		if function.Recv == nil {
			return []string{function.Name.Name}
		}
		return []string{strings.TrimPrefix(types.ExprString(function.Recv.List[0].Type), "*")}
	}

	for _, spec := range decl.(*ast.GenDecl).Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			names = append(names, spec.Name.Name)
		case *ast.ValueSpec:
			for _, name := range spec.Names {
				names = append(names, name.Name)
			}
		}
	}
	return names
}

func importName(spec *ast.ImportSpec) string {
	if spec.Name != nil {
		return spec.Name.Name
	}
	return path.Base(regexp.MustCompile(`"|/v\d+"`).ReplaceAllString(spec.Path.Value, ""))
}
