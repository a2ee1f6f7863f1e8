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

// minimizing has the settings of minimize.
type minimizing struct {
	posing
	Tuning             []string
	Watch, WatchLoss   bool // the caller is shown each step, and its loss
	Steps, Calls       int
	Tolerance, Seconds float64
	Constraints        []bounded
}

func minimize(c *call) error {
	var o minimizing
	c.settings(&o)
	solver, unknown := c.solver(o.Tuning)
	g, start, err := c.anySpace(o.Space)
	if err = cmp.Or(unknown, err); err != nil {
		return err
	}

	p := c.problem(o.posing, g, start, 0)
	options := train.Options{
		Optimizer:   solver,
		Steps:       o.Steps,
		Calls:       o.Calls,
		TimeLimit:   time.Duration(o.Seconds * float64(time.Second)),
		Tolerance:   o.Tolerance,
		Seed:        o.Seed,
		Start:       p.Start(),
		Constraints: c.constraints(o.Constraints, g),
		L1:          c.l1(p),
	}
	if c.err != nil {
		return c.err
	}

	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	if o.Watch {
		options.OnStep = c.watcher(o.WatchLoss, stop)
	}

	r, err := train.Minimize(ctx, p, options)
	if err != nil {
		return err
	}
	c.putResult(r)
	return nil
}

// watcher shows the caller each step, and stops the run if the answer is not zero.
func (c *call) watcher(withLoss bool, stop func()) func(*model.Iterate) {
	return func(it *model.Iterate) {
		arrays := []array{c.shown("x", it.Point())}
		if withLoss {
			arrays = []array{c.shown("x", it.Answer()), flat("loss", []float64{it.Loss()})}
		}
		if c.ask(map[string]any{"step": it.Steps()}, arrays, nil) != 0 {
			stop()
		}
	}
}

func (c *call) putResult(r train.Result) {
	message := string(r.Stop)
	for _, n := range r.Notes {
		message += "; " + c.explain(n)
	}
	c.out.Values = map[string]any{"stop": r.Stop, "steps": r.Steps, "message": message}

	if c.hermitian > 0 {
		floats.Scale(2, r.Gradient.Matrices.Data) // undoes RealGradient
	}
	c.out.Arrays = []array{
		c.shown("x", r.Point),
		c.shown("gradient", r.Gradient),
		flat("loss", []float64{r.Loss}),
		flat("violation", []float64{r.Violation}),
		flat("multipliers", slices.Concat(r.Multipliers...)),
	}
}

// A bounded describes one of the caller's constraints. The arrays "lower" and "upper" have the bounds of all.
type bounded struct {
	Size      int
	Gradients bool
}

func (c *call) constraints(all []bounded, g geometry.Geometry) (constraints []train.Constraint) {
	lower, upper := c.array("lower").data, c.array("upper").data
	for k, b := range all {
		next := train.Constraint{Lower: lower[:b.Size], Upper: upper[:b.Size], Batch: c.constraintValues(k)}
		if b.Gradients {
			next.Gradients = c.constraintGradients(k, g)
		}
		constraints = append(constraints, next)
		lower, upper = lower[b.Size:], upper[b.Size:]
	}
	return constraints
}

// constraintValues asks about all the points at once. A question takes far longer than most constraints do.
func (c *call) constraintValues(k int) func([]tasks.Point, []float64) {
	return func(points []tasks.Point, values []float64) {
		shown := make([][]float64, len(points))
		for i, x := range points {
			shown[i] = c.shown("x", x).data
		}

		question := map[string]any{"constraint": k, "gradient": false}
		c.ask(question, []array{flat("x", slices.Concat(shown...))}, func(given []float64) { copy(values, given) })
	}
}

func (c *call) constraintGradients(k int, g geometry.Geometry) func(tasks.Point, []tasks.Point) {
	return func(x tasks.Point, gradients []tasks.Point) {
		question := map[string]any{"constraint": k, "gradient": true}
		c.ask(question, []array{c.shown("x", x)}, func(given []float64) {
			n := len(given) / len(gradients)
			for i, grad := range gradients {
				c.takeGradient(g, grad, given[i*n:][:n])
			}
		})
	}
}

// l1 reads one weight, or one for each entry.
func (c *call) l1(p tasks.Problem) tasks.Point {
	a := c.array("l1")
	switch {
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
	report := func(step int, _ float64) { c.ask(map[string]any{"step": step, "of": iters}, nil, nil) }
	r, err := train.Specialise(c.ctx, problems, train.MetaOptions{Iters: iters, Seed: o.Seed, OnStep: report})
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
