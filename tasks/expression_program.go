package tasks

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// programs compiles a formula as often as there are goroutines that evaluate it.
type programs struct {
	shape       Problem
	loss        func(Terms) (*G.Node, error)
	rows, stack batch.Matrices
	batch       int // zero for all the samples

	lock sync.Mutex
	idle [3][]*program // by the order of the derivative
}

// A program gives the loss and then, unless its order is zero, the gradient or the Hessian times a direction.
type program struct {
	*graph.Program
	point, direction [][]float64 // for each part
	rows, stack      batch.Matrices
	loss, slope      *G.Node // the slope is along the direction
	parts            []*G.Node
}

func (all *programs) compile(order int) (p *program, err error) {
	p = &program{rows: all.rows, stack: all.stack}
	if all.batch > 0 {
		p.rows, p.stack = batch.New(all.batch, 1, all.rows.Cols), batch.New(all.batch, all.stack.Rows, all.stack.Cols)
	}

	p.Program, err = graph.Compile(func(g *G.ExprGraph) []*G.Node {
		p.loss = G.Must(all.loss(p.terms(g, all.shape)))
		if p.loss.Shape().TotalSize() > 1 {
			panic(fault.Inputf("the loss has shape %v; sum it to one number", p.loss.Shape()))
		}
		outputs := []*G.Node{p.loss}
		if order == 0 {
			return outputs
		}

		derivatives := graph.Grad(p.loss, p.parts...)
		if order == 2 {
			for i, gradient := range derivatives {
				p.direction = append(p.direction, slices.Clone(p.point[i]))
				derivatives[i] = alg.Sum(alg.Hadamard(gradient, op.Input(g, p.direction[i], gradient.Shape()...)))
			}
			p.slope = alg.Add(derivatives[0], derivatives[1:]...)
			derivatives = graph.Grad(p.slope, p.parts...)
		}
		for i, part := range all.shape.Space().Parts() {
			if part.Kind == geometry.Definite {
				derivatives[i] = alg.Sym(derivatives[i])
			}
		}
		return append(outputs, derivatives...)
	})
	return p, err
}

func (p *program) terms(g *G.ExprGraph, shape Problem) (t Terms) {
	for i, part := range shape.Space().Parts() {
		dims := []int{part.N, part.Rows, part.Cols}
		if i == 1 && shape.Dim > 0 {
			dims = []int{shape.Vector}
		} else if part.N == 1 {
			dims = dims[1:]
		}
		p.point = append(p.point, make([]float64, part.Size()))
		p.parts = append(p.parts, op.Input(g, p.point[i], dims...))
	}

	t.Matrices = p.parts[0]
	if shape.Dim == 0 {
		t.Parts = slices.Clone(p.parts)
	} else if shape.Vector > 0 {
		t.Vector = p.parts[1]
	}

	if len(p.rows.Data) > 0 {
		t.Rows = op.Input(g, p.rows.Data, p.rows.N, p.rows.Cols)
	}
	if len(p.stack.Data) > 0 {
		t.Stack = op.Input(g, p.stack.Data, p.stack.N, p.stack.Rows, p.stack.Cols)
	}
	return t
}

// audit compiles the gradient, and checks the ops in it that are Gorgonia's.
func (all *programs) audit() error {
	p, err := all.compile(1)
	if err != nil {
		return err
	}
	all.idle[1] = append(all.idle[1], p)
	return graph.Audit(p.loss, p.parts...)
}

// run evaluates the derivative of an order at x into result, on the listed samples or else all of them.
func (all *programs) run(order int, x, direction, result Point, index []int) float64 {
	p, err := all.borrow(order)
	if err != nil {
		return undefined(result)
	}
	defer func() {
		all.lock.Lock()
		defer all.lock.Unlock()
		all.idle[order] = append(all.idle[order], p)
	}()

	for to, from := range index {
		copy(p.rows.At(to), all.rows.At(from))
		copy(p.stack.At(to), all.stack.At(from))
	}
	copyPieces(p.point, x.pieces())
	if order == 2 {
		copyPieces(p.direction, direction.pieces())
	}

	out, err := p.Run()
	if err != nil {
		return undefined(result)
	}
	copyPieces(result.pieces(), out[1:])
	return out[0][0]
}

func copyPieces(dst, src [][]float64) {
	for i := range min(len(dst), len(src)) {
		copy(dst[i], src[i])
	}
}

func (all *programs) borrow(order int) (*program, error) {
	all.lock.Lock()
	defer all.lock.Unlock()
	idle := all.idle[order]
	if len(idle) == 0 {
		return all.compile(order)
	}
	all.idle[order] = idle[:len(idle)-1]
	return idle[len(idle)-1], nil
}

func (all *programs) evaluate(x, grad Point, index []int) float64 {
	if grad.IsZero() {
		return all.run(0, x, Point{}, grad, index)
	}
	return all.run(1, x, Point{}, grad, index)
}

// hessian returns nil if an op has no second derivative, or Gorgonia's is wrong.
func (all *programs) hessian() func(x, direction, product Point) {
	p, err := all.compile(2)
	if err != nil || graph.Audit(p.slope, p.parts...) != nil {
		return nil
	}
	return func(x, direction, product Point) { all.run(2, x, direction, product, nil) }
}

func undefined(grad Point) float64 {
	for _, piece := range grad.pieces() {
		floats.Scale(math.NaN(), piece)
	}
	return math.NaN()
}
