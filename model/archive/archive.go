// Package archive is the container of everything that this module saves: optimizers, checkpoints
// and fitted models. An archive is a safetensors file of float64 arrays whose metadata holds a kind,
// a format version, settings in JSON and a checksum. Equal content gives equal bytes.
package archive

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// File is the content of an archive. Its arrays may hold non-finite values.
type File struct {
	Kind     string          // what the file holds, such as "optimizer"
	Version  int             // of that kind's format, counted from 1
	Settings json.RawMessage // whatever is not an array
	Arrays   map[string]dataset.Array

	path string // for messages; empty unless the file came from Read
}

// New starts an archive whose settings are the JSON form of the given value.
func New(kind string, version int, settings any) (*File, error) {
	text, err := json.Marshal(settings)
	if err != nil {
		return nil, fmt.Errorf("cannot save the settings of the %s: %w", kind, err)
	}
	return &File{Kind: kind, Version: version, Settings: text}, nil
}

// Put adds an array, without copying its data. With no shape it is a list.
func (f *File) Put(name string, data []float64, shape ...int) {
	if len(shape) == 0 {
		shape = []int{len(data)}
	}
	if f.Arrays == nil {
		f.Arrays = map[string]dataset.Array{}
	}
	f.Arrays[name] = dataset.Array{Shape: slices.Clone(shape), Data: data}
}

// Get gives the data of an array, without copying it. The array must have the given shape, in which
// -1 matches any length; with no shape, any will do.
func (f *File) Get(name string, shape ...int) ([]float64, error) {
	a, ok := f.Arrays[name]
	switch {
	case !ok:
		return nil, f.Errorf("has no array %q", name)
	case len(shape) > 0 && !slices.EqualFunc(shape, a.Shape, func(want, n int) bool { return want == -1 || want == n }):
		return nil, f.Errorf("has an array %q of shape %v where %v is needed", name, a.Shape, shape)
	}
	return a.Data, nil
}

// Decode fills in settings, which is a pointer or nil. It refuses a file of another kind, and one
// whose format is newer than the caller knows.
func (f *File) Decode(kind string, newestVersion int, settings any) error {
	switch {
	case f.Kind != kind:
		return f.Errorf("is a file of kind %.40q where one of kind %q is needed", f.Kind, kind)
	case f.Version > newestVersion:
		return f.Errorf("is in %s format %d, and this program reads up to format %d; upgrade spdopt",
			kind, f.Version, newestVersion)
	case settings == nil:
		return nil
	}
	if err := json.Unmarshal(f.Settings, settings); err != nil {
		return f.Errorf("has settings that do not fit its kind: %w", err)
	}
	return nil
}

// Errorf makes an input error whose subject is the file: the format goes on from its name, as in
// "has a weight that is not finite".
func (f *File) Errorf(format string, args ...any) error {
	name := "the archive"
	if f.path != "" {
		name = f.path + ":"
	}
	return fault.Inputf("%s %w", name, fmt.Errorf(format, args...))
}
