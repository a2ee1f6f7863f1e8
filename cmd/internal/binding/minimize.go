package binding

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

type minimization struct {
	Tuning             []string // the names of the array of that name, since JSON has no infinity
	Watch, WatchLoss   bool
	Steps, Calls       int
	Samples, Batch     int
	Tolerance, Seconds float64
	Seed               uint64
}

func minimize(c *call) error {
	var o minimization
	start := c.realStack("x0")
	c.settings(&o)
	solver, err := c.solver(o.Tuning)
	if err = cmp.Or(c.err, err); err != nil {
		return err
	}
	p := tasks.Problem{Name: "function", Dim: start.Rows, Matrices: start.N, Samples: max(1, o.Samples), Full: c.loss(nil)}
	if o.Batch > 0 {
		p.Batch, p.Draw = o.Batch, func(key uint64) tasks.Loss { return c.loss(&key) }
	}
	options := train.Options{
		Optimizer: solver, Steps: o.Steps, Calls: o.Calls, Tolerance: o.Tolerance, Seed: o.Seed, Start: tasks.Point{Matrices: start},
		TimeLimit: time.Duration(o.Seconds * float64(time.Second)),
	}
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	if o.Watch {
		options.OnStep = func(it *model.Iterate) {
			arrays := []array{arrayOf("x", it.Point().Matrices)}
			if o.WatchLoss {
				arrays = []array{arrayOf("x", it.Answer().Matrices), {Name: "loss", Shape: []int{}, data: []float64{it.Loss()}}}
			}
			if c.ask(arrays, map[string]any{"step": it.Steps()}, batch.Matrices{}) != 0 {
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
	c.putReal("x", r.Point.Matrices)
	c.putReal("gradient", r.Gradient.Matrices)
	c.put("loss", []float64{r.Loss})
	return nil
}

// solver returns the one that the request's path names, with its settings.
func (c *call) solver(names []string) (model.Optimizer, error) {
	solver, err := model.Find(string(c.Path))
	if err != nil {
		return nil, err
	}
	given := model.Settings{}
	for i, name := range names {
		given[name] = c.array("tuning").data[i]
	}
	solver, notes, err := model.Configure(solver, given)
	c.tell(notes...)
	return solver, err
}

// loss is the caller's, on the mini-batch of a key or else on all the data.
func (c *call) loss(key *uint64) tasks.Loss {
	return func(x, grad tasks.Point) float64 {
		return c.ask([]array{arrayOf("x", x.Matrices)}, map[string]any{"key": key, "gradient": !grad.IsZero()}, grad.Matrices)
	}
}

// ask shows the caller a point, and waits for the answer. Once the job is stopped, that is NaN.
func (c *call) ask(arrays []array, values map[string]any, gradient batch.Matrices) float64 {
	answered := make(chan float64, 1)
	question := message{Values: values, Arrays: arrays, Asks: true}
	question.answer = func(loss float64, given []float64) {
		if gradient.Data != nil {
			batch.Symmetrize(gradient, batch.Of(given, gradient.N, gradient.Rows, gradient.Cols))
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
