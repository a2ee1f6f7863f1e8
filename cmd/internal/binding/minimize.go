package binding

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

type minimization struct {
	Solver             string
	Tuning             model.Settings
	Average, Watch     bool
	Steps              int
	Samples, Batch     int
	Tolerance, Seconds float64
	Seed               uint64
}

func minimize(c *call) error {
	var o minimization
	start := c.realStack("x0")
	c.settings(&o)
	solver, err := o.solver()
	if err = cmp.Or(c.err, err); err != nil {
		return err
	}
	p := tasks.Problem{Name: "function", Dim: start.Rows, Matrices: start.N, Samples: max(1, o.Samples), Full: c.loss(nil)}
	if o.Batch > 0 {
		p.Batch, p.Draw = o.Batch, func(key uint64) tasks.Loss { return c.loss(&key) }
	}
	options := train.Options{
		Optimizer: solver, Steps: o.Steps, Tolerance: o.Tolerance, Seed: o.Seed, Start: tasks.Point{Matrices: start},
		TimeLimit: time.Duration(o.Seconds * float64(time.Second)),
	}
	if o.Watch {
		options.OnStep = func(it *model.Iterate) { c.ask(it.Point().Matrices, map[string]any{"step": true}, batch.Matrices{}) }
	}
	if c.afford(train.RunMemory(p)); c.err != nil {
		return c.err
	}
	r, err := train.Minimize(c.ctx, p, options)
	if err != nil {
		return err
	}
	c.out.Values = map[string]any{"stop": r.Stop, "steps": r.Steps, "singular": r.Singular}
	c.putStack("x", r.Point.Matrices, false)
	c.put("loss", []float64{r.Loss})
	c.put("remaining", []float64{r.Remaining})
	return nil
}

func (o minimization) solver() (model.Optimizer, error) {
	solver, err := model.Find(o.Solver)
	if err != nil {
		return nil, err
	}
	var settings model.Settings
	tunable, ok := solver.(model.Tunable)
	if ok {
		settings = tunable.Settings()
	}
	for _, name := range slices.Sorted(maps.Keys(o.Tuning)) {
		if _, has := settings[name]; !has {
			return nil, spd.Inputf("%s has no option %q; its own are %v", solver.Name(), name, slices.Sorted(maps.Keys(settings)))
		}
		settings[name] = o.Tuning[name]
		solver = tunable.With(settings)
	}
	if o.Average {
		solver = model.Averaged(solver)
	}
	return solver, nil
}

// loss is the caller's, on the mini-batch of a key or else on all the data.
func (c *call) loss(key *uint64) tasks.Loss {
	return func(x, grad tasks.Point) float64 {
		return c.ask(x.Matrices, map[string]any{"key": key, "gradient": !grad.IsZero()}, grad.Matrices)
	}
}

// ask shows the caller a point, and waits for the answer. Once the job is stopped, that is NaN.
func (c *call) ask(x batch.Matrices, values map[string]any, gradient batch.Matrices) float64 {
	answered := make(chan float64, 1)
	question := message{Values: values, Arrays: []array{{Name: "x", Shape: []int{x.N, x.Rows, x.Cols}, data: x.Data}}, Asks: true}
	question.answer = func(loss float64, given []float64) {
		if gradient.Data != nil {
			batch.Symmetrize(gradient, batch.Of(given, x.N, x.Rows, x.Cols))
		}
		answered <- loss
	}
	c.send(question)
	select {
	case loss := <-answered:
		return loss
	case <-c.ctx.Done():
		return math.NaN()
	}
}
