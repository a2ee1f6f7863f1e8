package binding

import (
	"cmp"
	"maps"
	"math"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A posing describes the caller's loss. Its points are flat, and the first is the array x0.
type posing struct {
	Space               []geometry.Request
	Stochastic, Hessian bool
	Samples, Batch      int
	Seed                uint64
}

// space returns the geometry of the array x0, and that.
func (c *call) space(requests []geometry.Request) (geometry.Geometry, []float64, error) {
	if c.array("x0").Complex {
		c.refuse("x0 is complex, but here it must be real")
	}
	start := c.array("x0").data
	for i, rest := 0, start; i < len(requests) && c.err == nil; i++ {
		n := 0
		for _, shape := range requests[i].Shapes {
			n += array{Shape: shape}.length()
		}
		requests[i].Start, rest = rest[:n], rest[n:]
	}
	if c.err != nil {
		return nil, nil, c.err
	}
	g, err := geometry.Named(requests...)
	return g, start, err
}

// problem poses one of the caller's losses in g, from start.
func (c *call) problem(o posing, g geometry.Geometry, start []float64, member int) tasks.Problem {
	p := tasks.Problem{Name: "function", Geometry: g, Samples: max(1, o.Samples), Batch: o.Batch}
	p.Start = func() tasks.Point { return p.View(start).Clone() }
	evaluate := func(question map[string]any, grad tasks.Point, points ...tasks.Point) float64 {
		var arrays []array
		for i, x := range points {
			arrays = append(arrays, flat([]string{"x", "direction"}[i], x.Flat()))
		}
		maps.Copy(question, map[string]any{"member": member, "gradient": !grad.IsZero()})
		return c.ask(question, arrays, func(gradient []float64) {
			grad.SetFlat(gradient)
			for i, part := range grad.Parts {
				if g.Parts()[i].Kind == geometry.Definite {
					batch.Symmetrize(part, part)
				}
			}
		})
	}
	if !o.Stochastic {
		p.Full = func(x, grad tasks.Point) float64 { return evaluate(map[string]any{}, grad, x) }
	}
	if o.Stochastic || o.Batch > 0 {
		p.Draw = func(key uint64) tasks.Loss {
			return func(x, grad tasks.Point) float64 { return evaluate(map[string]any{"key": key}, grad, x) }
		}
	}
	if o.Hessian {
		p.Hessian = func(x, direction, product tasks.Point) { evaluate(map[string]any{}, product, x, direction) }
	}
	return p
}

// ask shows the caller some values, and waits for a number and an array, which goes to take. Once the job is stopped, the number is NaN.
func (c *call) ask(values map[string]any, arrays []array, take func([]float64)) float64 {
	answered := make(chan float64, 1)
	c.send(message{Values: values, Arrays: arrays, Asks: true, answer: func(number float64, given []float64) {
		if take != nil {
			take(given)
		}
		answered <- number
	}})
	select {
	case number := <-answered:
		return number
	case <-c.ctx.Done():
		return math.NaN()
	}
}

// solver returns the one that the request holds or names, with the settings of the array "tuning", since JSON has no infinity.
func (c *call) solver(names []string) (model.Optimizer, error) {
	solver, held := Held.Get(c.Model).(model.Optimizer)
	var err error
	if !held {
		solver, err = model.Find(string(c.Path))
	}
	if err = cmp.Or(c.err, err); err != nil {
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
