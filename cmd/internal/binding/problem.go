package binding

import (
	"cmp"
	"maps"
	"math"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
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

// space returns the geometry of the array x0, and that array's numbers.
func (c *call) space(requests []geometry.Request) (geometry.Geometry, []float64, error) {
	if c.array("x0").Complex {
		c.refuse("x0 is complex, but here it must be real")
	}
	return c.spaceOf(requests, c.array("x0").data)
}

// spaceOf gives each request its share of the start.
func (c *call) spaceOf(requests []geometry.Request, start []float64) (geometry.Geometry, []float64, error) {
	if c.err != nil {
		return nil, nil, c.err
	}

	rest := start
	for i, request := range requests {
		n := 0
		for _, shape := range request.Shapes {
			n += num.Count(shape)
		}
		requests[i].Start, rest = rest[:n], rest[n:]
	}

	g, err := geometry.Named(requests...)
	return g, start, err
}

// anySpace is space for an x0 that may be complex. The geometry is then that of its real form.
func (c *call) anySpace(requests []geometry.Request) (geometry.Geometry, []float64, error) {
	x0 := c.array("x0")
	if !x0.Complex || c.err != nil {
		return c.space(requests)
	}

	if len(requests) != 1 || len(requests[0].Shapes) != 1 {
		return nil, nil, fault.Inputf(
			"x0 is complex, which it may be neither in a product of geometries nor in the gaussian one")
	}
	shape := requests[0].Shapes[0]
	last := len(shape) - 1
	if last < 1 || shape[last] != shape[last-1] || len(x0.data) == 0 {
		return nil, nil, fault.Inputf(
			"x0 is complex, so it must be a Hermitian matrix or a stack of them, and not of shape %v", shape)
	}

	c.hermitian = shape[last]
	start, err := c.complexOf(x0.data).Real()
	if err != nil {
		return nil, nil, err
	}

	requests[0].Complex = true
	shape[last-1], shape[last] = 2*c.hermitian, 2*c.hermitian
	return c.spaceOf(requests, start.Data)
}

func (c *call) complexOf(data []float64) spd.Hermitian {
	return spd.Hermitian{N: len(data) / (2 * c.hermitian * c.hermitian), Dim: c.hermitian, Data: asComplex(data)}
}

// shown returns a point as the caller has it.
func (c *call) shown(name string, x tasks.Point) array {
	if c.hermitian == 0 {
		return flat(name, x.Flat())
	}
	return flat(name, asFloats(spd.HermitianOf(x.Matrices).Data))
}

// takeGradient sets grad from the caller's.
func (c *call) takeGradient(g geometry.Geometry, grad tasks.Point, given []float64) {
	if c.hermitian > 0 {
		given = c.complexOf(given).RealGradient().Data
	}
	grad.SetFlat(given)

	for i, symmetric := range geometry.Symmetric(g) {
		if symmetric {
			batch.Symmetrize(grad.Parts[i], grad.Parts[i])
		}
	}
}

// problem poses one of the caller's losses in g, from start.
func (c *call) problem(o posing, g geometry.Geometry, start []float64, member int) tasks.Problem {
	p := tasks.Problem{Name: "function", Geometry: g, Samples: max(1, o.Samples), Batch: o.Batch}
	p.Start = func() tasks.Point { return p.View(start).Clone() }

	evaluate := func(question map[string]any, grad tasks.Point, points ...tasks.Point) float64 {
		var arrays []array
		for i, x := range points {
			arrays = append(arrays, c.shown([]string{"x", "direction"}[i], x))
		}

		maps.Copy(question, map[string]any{"member": member, "gradient": !grad.IsZero()})
		return c.ask(question, arrays, func(gradient []float64) {
			if !grad.IsZero() {
				c.takeGradient(g, grad, gradient)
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

// ask shows the caller some values, and waits for a number and an array, which goes to take. Once the job is stopped,
// the number is NaN.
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

// solver returns the one that the request holds or names, with those settings. Their values come in the array "tuning",
// since JSON has no infinity.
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
