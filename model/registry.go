package model

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/internal/fault"
)

// registry has a line for each optimizer that can be asked for by name.
var registry = map[string]func() (Optimizer, error){
	"auto":         plain(Auto{}),
	"rsubgradient": plain(RSubgradient{}),
	"rtr":          plain(RTR{}),
	"rsgd":         plain(RSGD{}),
	"rsgdm":        plain(RSGDM{}),
	"radam":        plain(RAdam{}),
	"rsvrg":        plain(RSVRG{}),
	"rsrg":         plain(RSRG{}),
	"rgd":          plain(RGD{}),
	"rcg":          plain(RCG{}),
	"rlbfgs":       plain(RLBFGS{}),
	General:        func() (Optimizer, error) { return Pretrained() },
}

func plain(o Optimizer) func() (Optimizer, error) {
	return func() (Optimizer, error) { return o, nil }
}

// New returns the optimizer of that name, in any case, with its default settings.
func New(name string) (Optimizer, error) {
	build, ok := registry[strings.ToLower(name)]
	if !ok {
		return nil, fault.Inputf("there is no solver %q; choose one of %s", name, strings.Join(Names(), ", "))
	}
	return build()
}

// Names lists, in alphabetical order, the names that [New] knows.
func Names() []string { return slices.Sorted(maps.Keys(registry)) }

// Find returns the optimizer of a name, as [New] does, or else of a file, as [Load] does. No name is [Auto].
func Find(nameOrPath string) (Optimizer, error) {
	if nameOrPath == "" {
		return Auto{}, nil
	}

	solver, err := New(nameOrPath)
	if err == nil || !isPath(nameOrPath) {
		return solver, err
	}
	return Load(nameOrPath)
}

// isPath tells a file, even a missing one, from a misspelt name.
func isPath(s string) bool {
	_, err := os.Stat(s)
	return err == nil || filepath.Base(s) != s || filepath.Ext(s) != ""
}
