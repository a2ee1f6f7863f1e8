package model

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/internal/fault"
)

// Default names the optimizer that [Auto] runs where passes over the data are dear.
const Default = General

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
	solver, unknown := New(nameOrPath)
	if _, err := os.Stat(nameOrPath); unknown == nil || err != nil && filepath.Base(nameOrPath) == nameOrPath && filepath.Ext(nameOrPath) == "" {
		return solver, unknown
	}
	return Load(nameOrPath)
}
