package binding

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/spdopt/spdopt/internal/learned"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
)

// direct is what the caller steps by plain calls. They are no jobs, since the hand-over would cost more than a small
// step. If one reports false, the request "fault" has the reason.
type direct struct {
	sync.Mutex
	fault error
}

func (d *direct) do(work func() error) (ok bool) {
	d.Lock()
	defer d.Unlock()
	defer func() {
		if cause := recover(); cause != nil {
			d.fault = fmt.Errorf("a fault in spdopt: %v", cause)
		}
	}()

	d.fault = work()
	return d.fault == nil
}

func (d *direct) last() error {
	d.Lock()
	defer d.Unlock()
	return d.fault
}

func lastFault(c *call) error {
	switch err := Held.Get(c.Model).(interface{ last() error }).last(); {
	case errors.Is(err, model.Diverged):
		c.out.Values["diverged"] = err.Error()
	case errors.Is(err, learned.ErrNotFinite):
		c.out.Values["diverged"] = fmt.Sprintf("the run has %v: %v", model.Diverged, err)
	case errors.Is(err, model.ErrAstray):
		c.out.Values["astray"] = err.Error()
	default:
		return err
	}
	return nil
}

// A run is a stepper that the caller holds.
type run struct {
	direct
	*model.Stepper
}

// loopSettings are those of a run, and of a stack.
type loopSettings struct {
	Space  []geometry.Request
	Tuning []string
	Single bool
	State  []byte
}

// loop reads the solver and the space of a run in the caller's loop.
func (c *call) loop(o *loopSettings) (solver model.Optimizer, g geometry.Geometry, start []float64, err error) {
	c.settings(o)
	solver, unknown := c.solver(o.Tuning)
	g, start, err = c.space(o.Space)
	return solver, g, start, cmp.Or(unknown, err)
}

func newRun(c *call) error {
	var o loopSettings
	solver, g, start, err := c.loop(&o)
	if err == nil {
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

// Step moves a run on from x, which it overwrites. The rate and the momentum are as in [model.Stepper].
func Step(handle int64, x, gradient []float64, rate, momentum float64) (ok bool) {
	r := Held.Get(handle).(*run)
	return r.do(func() error {
		if err := r.Set(x); err != nil {
			return err
		}

		r.Rate, r.Momentum = rate, momentum
		next, err := r.Step(gradient)
		copy(x, next)
		return err
	})
}

// askRun gives a run's state or its result, once it knows of the caller's point x.
func askRun(c *call) (err error) {
	var o struct{ For string }
	c.settings(&o)
	r := Held.Get(c.Model).(*run)
	r.Lock()
	defer r.Unlock()

	if err := r.Set(c.array("x").data); err != nil {
		return err
	}

	c.out.Values["steps"] = r.Steps()
	switch o.For {
	case "state":
		c.out.Values["state"], err = r.MarshalBinary()
	case "settle":
		c.out.Arrays = []array{flat("x", slices.Clone(r.Settle()))}
	default:
		c.out.Arrays = []array{flat("x", r.Result())}
	}
	return err
}
