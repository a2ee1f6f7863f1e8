package atomicfile

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spdopt/spdopt/internal/fault"
)

// CheckPaths refuses an output that would replace an input or another output. It compares the files
// that the paths name, through links and the ":key" of an input, whether or not they exist yet.
// Empty paths are passed over.
func CheckPaths(inputs, outputs []string) error {
	for i, output := range outputs {
		if output == "" || isDevice(output) {
			continue
		}
		for _, input := range inputs {
			if file, _ := SplitKey(input); input != "" && (sameFile(output, file) || sameFile(output, input)) {
				return fault.Inputf("%s: would overwrite the input %s; choose another path", output, input)
			}
		}
		for _, other := range outputs[:i] {
			if other != "" && (sameFile(output, other) || within(output, other) || within(other, output)) {
				return fault.Inputf("%s: would overwrite the other output %s; choose another path", output, other)
			}
		}
	}
	return nil
}

// SplitKey parts "file:key", unless a file has that whole name.
func SplitKey(path string) (file, key string) {
	if i := strings.LastIndexByte(path, ':'); i >= 0 && !exists(path) && exists(path[:i]) {
		return path[:i], path[i+1:]
	}
	return path, ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func sameFile(a, b string) bool {
	a, b = resolve(a), resolve(b)
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return os.SameFile(infoA, infoB)
	}
	ignoresCase := runtime.GOOS == "darwin" || runtime.GOOS == "windows"
	return a == b || ignoresCase && strings.EqualFold(a, b)
}

// within reports whether path needs folder to be a folder.
func within(path, folder string) bool {
	return strings.HasPrefix(resolve(path), resolve(folder)+string(filepath.Separator))
}

// resolve makes a path absolute and follows its links. Unlike filepath.EvalSymlinks, it also does so
// for a file or folder that is yet to be made.
func resolve(path string) string {
	links := 0
	var follow func(path string) string
	follow = func(path string) string {
		dir, name := filepath.Split(path)
		switch {
		case path == "":
			here, _ := os.Getwd()
			here, _ = filepath.EvalSymlinks(here)
			return here
		case name == "" && len(dir) <= len(filepath.VolumeName(dir))+1:
			return dir
		case name == "":
			return follow(dir[:len(dir)-1])
		}

		dir = follow(dir)
		path = filepath.Join(dir, name)
		link, err := os.Readlink(path)
		if err != nil || links > 255 {
			return path
		}
		links++
		if !filepath.IsAbs(link) {
			link = dir + string(filepath.Separator) + link // Join would drop "x/.." before x is followed
		}
		return follow(link)
	}
	return follow(path)
}
