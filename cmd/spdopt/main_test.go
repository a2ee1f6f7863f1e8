package main

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/cmd/internal/cli"
)

// spdopt runs the command in this process.
func spdopt(t testing.TB, args ...string) cli.Output {
	return cli.Capture(t.Context(), "spdopt", &commands{}, args)
}

// spdoptJSON runs a command that must succeed, and decodes all that it prints under --json.
func spdoptJSON(t testing.TB, result any, args ...string) cli.Output {
	t.Helper()
	out := spdopt(t, append(args, "--json")...)
	require.Equal(t, cli.ExitDone, out.Code, out.Stderr)
	require.NoError(t, json.Unmarshal([]byte(out.Stdout), result), out.Stdout)
	return out
}

// fixture gives the path of a file in the repository's testdata.
func fixture(name string) string { return filepath.Join("..", "..", "testdata", name) }

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	for field := range reflect.TypeFor[commands]().Fields() {
		if _, ok := field.Tag.Lookup("cmd"); !ok {
			continue
		}
		name := strings.ToLower(field.Name)
		out := spdopt(t, name, "--help")
		assert.Equal(t, cli.ExitDone, out.Code, name)
		assert.Regexp(t, `(?s)Examples?:.*\s spdopt `+name+" ", strings.ReplaceAll(out.Stdout, "\t", "  "))
	}
}
