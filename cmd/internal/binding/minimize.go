package binding

import (
	"cmp"
	"context"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
)

func minimize(c *call) error {
	var o struct {
		posing
		Tuning             []string
		Watch, WatchLoss   bool
		Steps, Calls       int
		Tolerance, Seconds float64
		Constraints        []bounded
	}
	c.settings(&o)
	solver, unknown := c.solver(o.Tuning)
	g, start, err := c.anySpace(o.Space)
	if err = cmp.Or(unknown, err); err != nil {
		return err
	}
	p := c.problem(o.posing, g, start, 0)
	options := train.Options{
		Optimizer: solver, Steps: o.Steps, Calls: o.Calls, Tolerance: o.Tolerance, Seed: o.Seed, Start: p.Start(),
		TimeLimit: time.Duration(o.Seconds * float64(time.Second)), Constraints: c.constraints(o.Constraints, g), L1: c.l1(p),
	}
	if c.err != nil {
		return c.err
	}
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	if o.Watch {
		steps := 0
		options.OnStep = func(it *model.Iterate) {
			arrays := []array{c.shown("x", it.Point())}
			if steps++; o.WatchLoss {
				arrays = []array{c.shown("x", it.Answer()), flat("loss", []float64{it.Loss()})}
			}
			if c.ask(map[string]any{"step": steps}, arrays, nil) != 0 {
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
	if c.hermitian > 0 {
		floats.Scale(2, r.Gradient.Matrices.Data) // undoes RealGradient
	}
	c.out.Arrays = []array{
		c.shown("x", r.Point), c.shown("gradient", r.Gradient), flat("loss", []float64{r.Loss}),
		flat("violation", []float64{r.Violation}), flat("multipliers", slices.Concat(r.Multipliers...)),
	}
	return nil
}

// A bounded describes one of the caller's constraints. The arrays "lower" and "upper" have the bounds of all.
type bounded struct {
	Size      int
	Gradients bool
}

func (c *call) constraints(all []bounded, g geometry.Geometry) (constraints []train.Constraint) {
	lower, upper := c.array("lower").data, c.array("upper").data
	for k, b := range all {
		ask := func(x tasks.Point, gradient bool, take func([]float64)) {
			c.ask(map[string]any{"constraint": k, "gradient": gradient}, []array{c.shown("x", x)}, take)
		}
		next := train.Constraint{Lower: lower[:b.Size], Upper: upper[:b.Size], Values: func(x tasks.Point, values []float64) {
			ask(x, false, func(given []float64) { copy(values, given) })
		}}
		if b.Gradients {
			next.Gradients = func(x tasks.Point, gradients []tasks.Point) {
				ask(x, true, func(given []float64) {
					for i, grad := range gradients {
						n := len(given) / b.Size
						c.takeGradient(g, grad, given[i*n:][:n])
					}
				})
			}
		}
		constraints, lower, upper = append(constraints, next), lower[b.Size:], upper[b.Size:]
	}
	return constraints
}

// l1 reads one weight, or one for each entry.
func (c *call) l1(p tasks.Problem) tasks.Point {
	switch a := c.array("l1"); {
	case a.Name == "":
		return tasks.Point{}
	case c.hermitian > 0 || a.Complex:
		c.refuse("l1 is not supported with complex numbers")
		return tasks.Point{}
	case len(a.Shape) == 0:
		return train.L1(p, a.data[0])
	default:
		return p.View(a.data)
	}
}

func checkGradient(c *call) error {
	var o posing
	c.settings(&o)
	g, start, err := c.anySpace(o.Space)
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
		c.tellGain(r.Gain)
	}
	return err
}

func (c *call) tellGain(g *train.Gain) {
	if g == nil { // the run was interrupted
		return
	}

	c.out.Values["gain"], c.out.Values["verdict"] = []float64{g.Early, g.Late}, g.String()
	if !g.Kept {
		c.tell(fault.Notef(fault.Warning, "%v", g))
	}
}

func (c *call) keepOptimizer(o *model.Learned) {
	c.hold(o)
	c.out.Values["name"], c.out.Values["dim"] = o.Name(), o.Architecture().Dim
}
