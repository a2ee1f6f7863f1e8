package op

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/tape/emit"
)

// role marks the structural ops that differentiation and lowering see through.
type role int

const (
	computes role = iota
	views
	pads
	adds
	isZero
)

func structural(r role, part span, def Def, operands ...*G.Node) *G.Node {
	o := &instance{Def: def, role: r, part: part}
	o.nodes = []*G.Node{o.apply(operands)}
	return o.nodes[0]
}

// View reads x from a flat offset as the result r: a slice and a reshape in one. It copies in a
// plain graph, where Gorgonia's own Reshape can corrupt its operand, and is free once lowered.
func View(x *G.Node, offset int, r Result) *G.Node {
	return view(x, offset, r, false)
}

// Stop is x as a constant: no gradient passes through it.
func Stop(x *G.Node) *G.Node {
	return view(x, 0, Like(x), true)
}

func view(x *G.Node, offset int, r Result, constant bool) *G.Node {
	part := span{offset, num.Count(r.Shape)}
	if offset < 0 || offset+part.size > num.Count(x.Shape()) {
		panic(fmt.Errorf("view: shape %v at offset %d does not fit in %v", r.Shape, offset, x.Shape()))
	}

	return structural(views, part, Def{
		Name: "view", Results: []Result{r}, Constant: constant,
		Run: func(out, in [][]float64) error {
			copy(out[0], part.of(in[0]))
			return nil
		},
		Back: func(_, grad []*G.Node) []*G.Node { return []*G.Node{pad(grad[0], part, x.Shape())} },
	}, x)
}

// pad places x in a tensor of zeros.
func pad(x *G.Node, part span, shape []int) *G.Node {
	if part.size == num.Count(shape) {
		if slices.Equal(shape, x.Shape()) {
			return x
		}
		return View(x, 0, Result{Shape: shape})
	}

	return structural(pads, part, Def{
		Name: "pad", Results: []Result{{Shape: shape}},
		Run: func(out, in [][]float64) error {
			clear(out[0])
			copy(part.of(out[0]), in[0])
			return nil
		},
		Emit: func(in []emit.Matrix) []emit.Matrix {
			zero := in[0].Builder().Number(0)
			after := num.Count(shape) - part.from - part.size
			parts := []emit.Matrix{zero.Repeat(1, part.from), in[0].Flat(), zero.Repeat(1, after)}
			parts = slices.DeleteFunc(parts, func(m emit.Matrix) bool { return m.Cols == 0 })
			return []emit.Matrix{emit.Beside(parts...)}
		},
		Back: func(_, grad []*G.Node) []*G.Node {
			return []*G.Node{View(grad[0], part.from, Result{Shape: x.Shape()})}
		},
	}, x)
}

// Fill is a constant with the shape of x and every entry equal to v.
func Fill(x *G.Node, v float64) *G.Node {
	r := computes
	if v == 0 {
		r = isZero
	}

	return structural(r, span{}, Def{
		Name: "fill", Results: []Result{Like(x)}, Constant: true,
		Run: func(out, _ [][]float64) error {
			for i := range out[0] {
				out[0][i] = v
			}
			return nil
		},
		Emit: func(in []emit.Matrix) []emit.Matrix {
			return []emit.Matrix{in[0].Builder().Number(v).Repeat(in[0].Rows, in[0].Cols)}
		},
	}, x)
}

// Zero reports whether x was made by Fill(_, 0), as the gradients that vanish are.
func Zero(x *G.Node) bool { return roleOf(x) == isZero }

func roleOf(x *G.Node) role {
	if o := ours(x); o != nil {
		return o.role
	}
	return computes
}

// Add sums nodes of one size, in order.
func Add(first *G.Node, rest ...*G.Node) *G.Node {
	if len(rest) == 0 {
		return first
	}

	terms := append([]*G.Node{first}, rest...)
	for _, x := range rest {
		if num.Count(x.Shape()) != num.Count(first.Shape()) {
			panic(fmt.Errorf("add: shapes %v and %v differ", first.Shape(), x.Shape()))
		}
	}

	return structural(adds, span{}, Def{
		Name: "add", Results: []Result{Like(first, rest...)},
		Run: func(out, in [][]float64) error {
			kernel.Add(out[0], in[0], in[1])
			for _, x := range in[2:] {
				kernel.Add(out[0], out[0], x)
			}
			return nil
		},
		Emit: func(in []emit.Matrix) []emit.Matrix { return []emit.Matrix{emit.Add(emit.ShapedAlike(in...)...)} },
		Back: func(_, grad []*G.Node) []*G.Node {
			grads := make([]*G.Node, len(terms))
			for i, x := range terms {
				grads[i] = pad(grad[0], span{0, num.Count(x.Shape())}, x.Shape())
			}
			return grads
		},
	}, terms...)
}

// split gives each result's share of the gradient of the node's value, or nil if all are zero.
// The gradient of a packed value is a sum of its results' gradients, each padded with zeros. Taking
// those from before the padding means that neither the padding nor the sum is ever computed.
func (o *instance) split(grad *G.Node) []*G.Node {
	if Zero(grad) {
		return nil
	}
	if len(o.Results) == 1 {
		return []*G.Node{grad}
	}

	terms := []*G.Node{grad}
	if roleOf(grad) == adds {
		terms = Operands(grad)
	}

	parts := make([]*G.Node, len(o.Results))
	for i, r := range o.Results {
		var shares []*G.Node
		for _, term := range terms {
			if roleOf(term) != pads {
				shares = append(shares, View(term, o.results[i].from, Result{Shape: r.Shape}))
			} else if ours(term).part == o.results[i] {
				shares = append(shares, Operands(term)[0])
			}
		}
		if len(shares) > 0 {
			parts[i] = Add(shares[0], shares[1:]...)
		}
	}
	return parts
}
