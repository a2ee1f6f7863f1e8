package binding

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
)

// A run is a stepper that the caller holds.
type run struct {
	sync.Mutex
	*model.Stepper
	fault error // of the last step
}

func newRun(c *call) error {
	var o struct {
		Space  []geometry.Request
		Tuning []string
		Single bool
		State  []byte
	}
	c.settings(&o)
	solver, unknown := c.solver(o.Tuning)
	g, start, err := c.space(o.Space)
	if err = cmp.Or(unknown, err); err == nil {
		err = memory.Check(c.ctx, train.RunMemory(tasks.Problem{Geometry: g}), 0)
	}
	if err != nil {
		return err
	}
	s, err := model.NewStepper(solver, g, start)
	if err == nil && o.State != nil {
		err = s.UnmarshalBinary(o.State)
	}
	if err != nil {
		return err
	}
	s.Float32 = o.Single
	c.hold(&run{Stepper: s})
	c.out.Arrays = []array{flat("x", slices.Clone(s.Point()))}
	return nil
}

// Step moves a run on from x, which it overwrites. It is no job, since the hand-over would cost more than a small step. If it reports
// false, the request "run" has the reason.
func Step(handle int64, x, gradient []float64) (ok bool) {
	r := Held.Get(handle).(*run)
	r.Lock()
	defer r.Unlock()
	defer func() {
		if fault := recover(); fault != nil {
			r.fault = fmt.Errorf("a fault in spdopt: %v", fault)
		}
	}()
	if r.fault = r.Set(x); r.fault == nil {
		var next []float64
		next, r.fault = r.Step(gradient)
		copy(x, next)
	}
	return r.fault == nil
}

// askRun gives a run's last fault, its state or its result, once it knows of the caller's point x.
func askRun(c *call) (err error) {
	var o struct{ For string }
	c.settings(&o)
	r := Held.Get(c.Model).(*run)
	r.Lock()
	defer r.Unlock()
	if o.For == "fault" {
		if c.out.Values["diverged"] = fmt.Sprint(r.fault); errors.Is(r.fault, model.Diverged) {
			return nil
		}
		return r.fault
	}
	if err := r.Set(c.array("x").data); err != nil {
		return err
	}
	switch c.out.Values["steps"] = r.Steps(); o.For {
	case "state":
		c.out.Values["state"], err = r.MarshalBinary()
	case "settle":
		c.out.Arrays = []array{flat("x", slices.Clone(r.Settle()))}
	default:
		c.out.Arrays = []array{flat("x", r.Result())}
	}
	return err
}
