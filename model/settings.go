package model

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/rules"
	"github.com/spdopt/spdopt/tasks/geometry"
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

const (
	defaultBound    = rules.DefaultBound
	defaultMomentum = 0.9
)

// schedule is what the fixed-step solvers share: a decaying step size and the step bound.
type schedule struct{ rate, decay, radius float64 }

// newSchedule checks all of o's settings.
func newSchedule(o Tunable) (schedule, error) {
	s := o.Settings()
	for _, rule := range []struct {
		name, want string
		ok         bool
	}{
		{"rate", "positive and finite", s["rate"] > 0 && isFinite(s["rate"])},
		{"decay", "finite and not negative", s["decay"] >= 0 && isFinite(s["decay"])},
		{"bound", "positive, or infinite for no bound", s["bound"] > 0},
		{"momentum", "between 0 and 1", s["momentum"] >= 0 && s["momentum"] < 1},
		{"epoch", "a positive number of steps", s["epoch"] >= 0},
		{"restart", "between 0 and 1", s["restart"] >= 0 && s["restart"] < 1},
	} {
		if !rule.ok {
			return schedule{}, fault.Inputf("%s: the %s is %g, but must be %s", o.Name(), rule.name, s[rule.name], rule.want)
		}
	}
	return schedule{s["rate"], s["decay"], s["bound"]}, nil
}

func scheduleSettings(rate, decay, bound float64, more Settings) Settings {
	s := Settings{"rate": rate, "decay": decay, "bound": cmp.Or(bound, defaultBound)}
	maps.Copy(s, more)
	return s
}

func (s schedule) at(it *Iterate) float64 {
	return cmp.Or(it.scheduled.rate, s.rate) / (1 + s.decay*float64(it.steps))
}

// scheduled has what a [Stepper]'s caller has set in place of the solver's own settings, or zeros.
type scheduled struct{ rate, momentum float64 }

// move bounds step in place and takes it, or reports divergence from the point before. It carries the
// vectors that the solver keeps along.
func (s schedule) move(it *Iterate, step []float64, kept ...[]float64) error {
	if !math.IsInf(s.radius, 1) {
		geometry.Bound(it.Geometry(), it.Here(), step, s.radius)
	}
	if !it.Retract(step) {
		return it.Diverge()
	}
	it.Transport(kept...)
	return nil
}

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
		var settings Settings
		tunable, ok := o.(Tunable)
		if ok {
			settings = tunable.Settings()
		}
		if _, has := settings[name]; !has {
			return nil, nil, fault.UnknownSetting{Solver: o.Name(), Name: name, Known: slices.Sorted(maps.Keys(settings))}
		}
		settings[name] = given[name]
		o = tunable.With(settings)
		switch taken := o.(Tunable).Settings()[name]; {
		case taken == 0 && (name == "rate" || name == "epoch"):
			notes = append(notes, fault.Notef(fault.Warning, "the %s of %g is taken as none given, so the solver chooses one", name, given[name]))
		case taken != given[name] && isFinite(given[name]):
			notes = append(notes, fault.Notef(fault.Warning, "the %s of %g is taken as %g", name, given[name], taken))
		}
	}
	if _, averages := o.(RSubgradient); averages || given["average"] == 0 {
		return o, notes, nil
	}
	switch o.(type) {
	case Auto, RGD, RCG, RLBFGS, RTR:
		notes = append(notes, fault.Notef(fault.Warning, "averaging is for solvers on mini-batches, and can only hold %s back", o.Name()))
	}
	return Averaged(o), notes, nil
}
