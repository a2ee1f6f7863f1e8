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
// another file of the run. Outputs are the flags tagged output:"", or output:"array" if the name
// sets the format, and the files of a [FolderWriter]. Inputs are the arguments, and the other flags whose
// placeholder says FILE, WEIGHTS or MODEL.
func (e *Env) checkPaths(parsed *kong.Context) error {
	var inputs, outputs, inFolder []string
	var errName error
	for _, flag := range parsed.Flags() {
		if flag.Tag.Has("output") {
			outputs = append(outputs, pathsIn(flag.Target)...)
			if flag.Tag.Get("output") == "array" {
				errName = cmp.Or(errName, export.CheckName(flag.Target.String()))
			}
		} else if namesFile.MatchString(flag.PlaceHolder) {
			inputs = append(inputs, pathsIn(flag.Target)...)
		} else if flag.PlaceHolder == "DIR" {
			pathsIn(flag.Target)
		}
	}
	command := parsed.Selected()
	if command == nil {
		command = parsed.Model.Node
	}
	for _, argument := range command.Positional {
		inputs = append(inputs, pathsIn(argument.Target)...)
	}
	if writer, ok := command.Target.Addr().Interface().(FolderWriter); ok {
		inFolder = writer.Outputs()
	}
	if err := cmp.Or(atomicfile.CheckPaths(inputs, append(inFolder, outputs...)), errName); err != nil {
		return err
	}
	for _, path := range outputs {
		if err := atomicfile.CheckWritable(path); err != nil {
			return err
		}
		if !e.JSON && e.isStdout(path) {
			e.Stdout = e.Stderr // so that the summary does not run on from the data
		}
	}
	return nil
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
