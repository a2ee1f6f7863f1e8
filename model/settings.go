package model

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/model/internal/rules"
	"github.com/spdopt/spdopt/ops/spd"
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
			return schedule{}, spd.Inputf("%s: the %s is %g, but must be %s", o.Name(), rule.name, s[rule.name], rule.want)
		}
	}
	return schedule{s["rate"], s["decay"], s["bound"]}, nil
}

func scheduleSettings(rate, decay, bound float64, more Settings) Settings {
	s := Settings{"rate": rate, "decay": decay, "bound": cmp.Or(bound, defaultBound)}
	maps.Copy(s, more)
	return s
}

func (s schedule) at(step int) float64 { return s.rate / (1 + s.decay*float64(step)) }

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
