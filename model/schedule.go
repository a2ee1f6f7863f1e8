package model

import (
	"cmp"
	"maps"
	"math"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/rules"
	"github.com/spdopt/spdopt/tasks/geometry"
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
		{"rate", "positive and finite", s["rate"] > 0 && num.Finite(s["rate"])},
		{"decay", "finite and not negative", s["decay"] >= 0 && num.Finite(s["decay"])},
		{"bound", "positive, or infinite for no bound", s["bound"] > 0},
		{"momentum", "between 0 and 1", s["momentum"] >= 0 && s["momentum"] < 1},
		{"epoch", "a positive number of steps", s["epoch"] >= 0},
		{"restart", "between 0 and 1", s["restart"] >= 0 && s["restart"] < 1},
	} {
		if !rule.ok {
			return schedule{}, fault.Inputf("%s: the %s is %g, but must be %s",
				o.Name(), rule.name, s[rule.name], rule.want)
		}
	}
	return schedule{s["rate"], s["decay"], s["bound"]}, nil
}

func scheduleSettings(rate, decay, bound float64, more Settings) Settings {
	s := Settings{"rate": rate, "decay": decay, "bound": cmp.Or(bound, rules.DefaultBound)}
	maps.Copy(s, more)
	return s
}

// at returns the step size of the current step.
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
