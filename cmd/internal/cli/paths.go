package cli

import (
	"cmp"
	"os"
	"reflect"
	"regexp"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/spdopt/spdopt/internal/atomicfile"
	"github.com/spdopt/spdopt/internal/export"
)

// A FolderWriter is a command that writes files of its own naming into a folder.
type FolderWriter interface {
	// Outputs lists the files that the command may replace or remove.
	Outputs() []string
}

var namesFile = regexp.MustCompile(`FILE|WEIGHTS|MODEL`)

// checkPaths refuses, before a command starts, an output that cannot be written or would replace
// another file of the run.
func (e *Env) checkPaths(parsed *kong.Context) error {
	p := pathsOf(parsed)
	if err := atomicfile.CheckPaths(p.inputs, append(p.inFolder, p.outputs...)); err != nil {
		return err
	}
	for _, path := range p.arrays {
		if err := export.CheckName(path); err != nil {
			return err
		}
	}

	for _, path := range p.outputs {
		if err := atomicfile.CheckWritable(path); err != nil {
			return err
		}
		if !e.JSON && e.isStdout(path) {
			e.Stdout = e.Stderr // so that the summary does not run on from the data
		}
	}
	return nil
}

// paths are the files of a run.
type paths struct {
	inputs   []string // the arguments, and the flags whose placeholder says FILE, WEIGHTS or MODEL
	outputs  []string // the flags tagged output:"" or output:"array"
	arrays   []string // the latter, whose names set their format
	inFolder []string // of a FolderWriter
}

func pathsOf(parsed *kong.Context) (p paths) {
	for _, flag := range parsed.Flags() {
		switch {
		case flag.Tag.Has("output"):
			named := pathsIn(flag.Target)
			p.outputs = append(p.outputs, named...)
			if flag.Tag.Get("output") == "array" {
				p.arrays = append(p.arrays, named...)
			}
		case namesFile.MatchString(flag.PlaceHolder):
			p.inputs = append(p.inputs, pathsIn(flag.Target)...)
		case flag.PlaceHolder == "DIR":
			pathsIn(flag.Target) // for its tilde
		}
	}

	command := cmp.Or(parsed.Selected(), parsed.Model.Node)
	for _, argument := range command.Positional {
		p.inputs = append(p.inputs, pathsIn(argument.Target)...)
	}
	if writer, ok := command.Target.Addr().Interface().(FolderWriter); ok {
		p.inFolder = writer.Outputs()
	}
	return p
}

// pathsIn lists the paths of a flag, once it has put the home folder in place of a tilde.
func pathsIn(field reflect.Value) []string {
	if field.Kind() == reflect.String && field.Len() > 0 {
		// A shell leaves a tilde as it is after an equals sign.
		if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(field.String(), "~/") {
			field.SetString(home + field.String()[1:])
		}
		return []string{field.String()}
	}
	paths, _ := field.Interface().([]string)
	return paths
}

func (e *Env) isStdout(path string) bool {
	stdout, ok := e.Stdout.(*os.File)
	if !ok || path == os.DevNull {
		return false
	}
	named, _ := os.Stat(path)
	open, _ := stdout.Stat()
	return os.SameFile(named, open)
}
