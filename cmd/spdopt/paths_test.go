package main

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoOutputReplacesAnotherFileOfTheRun(t *testing.T) {
	file := scratchText(t, "kept")
	dir := filepath.Dir(file)
	require.NoError(t, os.Symlink(dir, filepath.Join(dir, "link")))
	require.NoError(t, os.Symlink(file, filepath.Join(dir, "trials.jsonl")))
	for _, line := range []string{
		"mean F:cov --out F", "mean x --weights F --out D/link/input.csv", "predict m x --labels F:gesture --out F",
		"predict F x --out F",
		"cov a F --out c --labels-out F", "classify x --groups F:session --out F", "tangent F --out f --model F",
		"sqrt F --plot F",
		"kmeans x -k 2 --centers D/new --labels-out D/link/new", "gmm x -k 2 --test-data F --out F",
		"metric x --similar F --factor F",
		"metric x --solver F --out F", "solve --data x --labels F:y --out F",
		"compare --optimizer w --optimizer F --out D",
	} {
		assertRefused(t, "would overwrite", strings.Fields(strings.NewReplacer("F", file, "D", dir).Replace(line))...)
	}
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, "kept", string(text))
}

// The check of paths goes by the flags' tags, so a new flag must have them right.
func TestEveryFlagThatSavesAFileIsTaggedAsOutput(t *testing.T) {
	var visit func(reflect.Type)
	visit = func(grammar reflect.Type) {
		for field := range grammar.Fields() {
			_, output := field.Tag.Lookup("output")
			switch placeholder := field.Tag.Get("placeholder"); {
			case field.Type.Kind() == reflect.Struct:
				visit(field.Type)
			case placeholder == "DIR" || field.Type.Kind() != reflect.String:
			case strings.HasPrefix(field.Tag.Get("help"), "Save") || strings.HasSuffix(field.Name, "Out"):
				assert.True(t, output, "%v.%s", grammar, field.Name)
			}
		}
	}
	visit(reflect.TypeFor[commands]())
}
