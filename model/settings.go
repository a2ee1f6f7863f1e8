package model

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
)

// Settings are an optimizer's settings by name: its fields, in lower case.
type Settings map[string]float64

// String lists the settings that are not zero, as in "rate 0.25, bound 2, decay 0.1".
func (s Settings) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if s[name] == 0 {
			continue
		}
		at := len(parts)
		if name == "rate" {
			at = 0
		}
		parts = slices.Insert(parts, at, fmt.Sprintf("%s %.4g", name, s[name]))
	}
	return strings.Join(parts, ", ")
}

// A Tunable is an optimizer with a step size, the setting "rate". Package train finds the rate where it
// is zero, and in a comparison also searches "decay", "bound", "momentum", "epoch" and "restart".
type Tunable interface {
	Optimizer
	// Settings returns a new map of all the optimizer's settings.
	Settings() Settings
	// With returns an optimizer of the same kind that has these settings.
	With(Settings) Tunable
}

const defaultMomentum = 0.9

// NoMomentum is the Momentum of [RSGDM] or [RAdam] that means none, since zero means the default.
const NoMomentum = math.SmallestNonzeroFloat64

// momentumOf turns a momentum given by name into the field, and momentumIn turns it back.
func momentumOf(s Settings) float64 {
	if momentum, named := s["momentum"]; named {
		return cmp.Or(momentum, NoMomentum)
	}
	return 0
}

func momentumIn(field float64) float64 {
	if field == NoMomentum {
		return 0
	}
	return cmp.Or(field, defaultMomentum)
}

// Configure returns o with the named settings, among which "average", unless it is zero, makes it [Averaged]. It notes
// any value that stands for another.
func Configure(o Optimizer, given Settings) (_ Optimizer, notes []fault.Note, err error) {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if name == "average" {
			continue
		}
		tunable, err := withSetting(o, name, given[name])
		if err != nil {
			return nil, nil, err
		}

		o = tunable
		notes = append(notes, notesOnSetting(name, given[name], tunable.Settings()[name])...)
	}

	if _, averages := o.(RSubgradient); averages || given["average"] == 0 {
		return o, notes, nil
	}
	switch o.(type) {
	case Auto, RGD, RCG, RLBFGS, RTR:
		notes = append(notes, fault.Notef(fault.Warning,
			"averaging is for solvers on mini-batches, and can only hold %s back", o.Name()))
	}
	return Averaged(o), notes, nil
}

func withSetting(o Optimizer, name string, value float64) (Tunable, error) {
	var settings Settings
	tunable, ok := o.(Tunable)
	if ok {
		settings = tunable.Settings()
	}
	if _, has := settings[name]; !has {
		return nil, fault.UnknownSetting{Solver: o.Name(), Name: name, Known: slices.Sorted(maps.Keys(settings))}
	}

	settings[name] = value
	return tunable.With(settings), nil
}

// notesOnSetting warns if the solver has taken a value for another.
func notesOnSetting(name string, given, taken float64) []fault.Note {
	switch {
	case taken == 0 && (name == "rate" || name == "epoch"):
		return []fault.Note{fault.Notef(fault.Warning,
			"the %s of %g is taken as none given, so the solver chooses one", name, given)}
	case taken != given && num.Finite(given):
		return []fault.Note{fault.Notef(fault.Warning, "the %s of %g is taken as %g", name, given, taken)}
	}
	return nil
}
