package binding

import (
	"cmp"
	"context"
	"time"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

func minimize(c *call) error {
	var o struct {
		posing
		Tuning             []string
		Watch, WatchLoss   bool
		Steps, Calls       int
		Tolerance, Seconds float64
	}
	c.settings(&o)
	solver, unknown := c.solver(o.Tuning)
	g, start, err := c.space(o.Space)
	if err = cmp.Or(unknown, err); err != nil {
		return err
	}
	p := c.problem(o.posing, g, start, 0)
	options := train.Options{
		Optimizer: solver, Steps: o.Steps, Calls: o.Calls, Tolerance: o.Tolerance, Seed: o.Seed, Start: p.Start(),
		TimeLimit: time.Duration(o.Seconds * float64(time.Second)),
	}
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	if o.Watch {
		options.OnStep = func(it *model.Iterate) {
			arrays := []array{flat("x", it.Point().Flat())}
			if o.WatchLoss {
				arrays = []array{flat("x", it.Answer().Flat()), flat("loss", []float64{it.Loss()})}
			}
			if c.ask(map[string]any{"step": it.Steps()}, arrays, nil) != 0 {
				stop()
			}
		}
	}
	r, err := train.Minimize(ctx, p, options)
	if err != nil {
		return err
	}
	message := string(r.Stop)
	for _, n := range r.Notes {
		message += "; " + c.explain(n)
	}
	c.out.Values = map[string]any{"stop": r.Stop, "steps": r.Steps, "message": message}
	c.out.Arrays = []array{flat("x", r.Point.Flat()), flat("gradient", r.Gradient.Flat()), flat("loss", []float64{r.Loss})}
	return nil
}

func checkGradient(c *call) error {
	var o posing
	c.settings(&o)
	g, start, err := c.space(o.Space)
	if err != nil {
		return err
	}
	check, err := tasks.CheckGradient(c.problem(o, g, start, 0), tasks.CheckOptions{Seed: o.Seed})
	c.out.Values = map[string]any{"ok": check.OK, "message": check.String()}
	c.put("slope", []float64{check.Slope})
	return err
}

func metatrain(c *call) error {
	var o struct {
		posing
		Members, Iters int
	}
	c.settings(&o)
	g, start, err := c.space(o.Space)
	if err != nil {
		return err
	}
	problems := make([]tasks.Problem, o.Members)
	for k := range problems {
		problems[k] = c.problem(o.posing, g, start, k)
	}
	iters := cmp.Or(o.Iters, train.Recipe("", model.Specialist).Iters)
	r, err := train.Specialise(c.ctx, problems, train.MetaOptions{Iters: iters, Seed: o.Seed, OnStep: func(step int, _ float64) {
		c.ask(map[string]any{"step": step, "of": iters}, nil, nil)
	}})
	if err == nil {
		c.keepOptimizer(r.Optimizer)
	}
	return err
}

func (c *call) keepOptimizer(o *model.Learned) {
	c.hold(o)
	c.out.Values["name"], c.out.Values["dim"] = o.Name(), o.Architecture().Dim
}
