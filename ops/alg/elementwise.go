package alg

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/ops/op"
)

// Add sums nodes of one size.
func Add(first *G.Node, rest ...*G.Node) *G.Node { return op.Add(first, rest...) }

// Sub is a − b.
func Sub(a, b *G.Node) *G.Node { return Add(a, Scale(-1, b)) }

// Reshape gives x another shape of the same size.
func Reshape(x *G.Node, shape ...int) *G.Node {
	if slices.Equal(x.Shape(), shape) {
		return x
	}
	y := op.View(x, 0, op.Result{Shape: shape})
	mustFit(size(x) == size(y), "reshape", x, y)
	return y
}

// Index is x[i], along the first axis.
func Index(x *G.Node, i int) *G.Node {
	s := x.Shape()
	return op.View(x, i*size(x)/s[0], op.Result{Shape: s[1:], Symmetric: len(s) > 2 && op.Symmetric(x)})
}

// Scale is alpha x.
func Scale(alpha float64, x *G.Node) *G.Node {
	result := op.Like(x)
	result.Radius = math.Abs(alpha) * op.Radius(x)

	return simple{
		name: "scale", result: result,
		run:  func(out []float64, in [][]float64) { kernel.Scale(out, alpha, in[0]) },
		emit: func(in []emit.Matrix) emit.Matrix { return in[0].Scale(alpha) },
		back: func(_, grad *G.Node) []*G.Node { return nodes(Scale(alpha, grad)) },
	}.of(x)
}

// Shift adds c to every entry of x.
func Shift(c float64, x *G.Node) *G.Node {
	return simple{
		name: "shift", result: op.Like(x),
		run: func(out []float64, in [][]float64) {
			for i, v := range in[0] {
				out[i] = v + c
			}
		},
		emit: func(in []emit.Matrix) emit.Matrix { return in[0].Shift(c) },
		back: func(_, grad *G.Node) []*G.Node { return nodes(grad) },
	}.of(x)
}

// Hadamard is the elementwise product.
func Hadamard(a, b *G.Node) *G.Node {
	mustFit(size(a) == size(b), "hadamard", a, b)
	return simple{
		name: "hadamard", result: op.Like(a, b),
		run:  func(out []float64, in [][]float64) { kernel.Hadamard(out, in[0], in[1]) },
		emit: entrywise(emit.Mul),
		back: func(_, grad *G.Node) []*G.Node { return nodes(Hadamard(grad, b), Hadamard(grad, a)) },
	}.of(a, b)
}

// Divide is the elementwise quotient.
func Divide(a, b *G.Node) *G.Node {
	mustFit(size(a) == size(b), "divide", a, b)
	return simple{
		name: "divide", result: op.Like(a, b),
		run:  func(out []float64, in [][]float64) { floats.DivTo(out, in[0], in[1]) },
		emit: entrywise(emit.Div),
		back: func(y, grad *G.Node) []*G.Node {
			da := Divide(grad, b)
			return nodes(da, Scale(-1, Hadamard(da, y)))
		},
	}.of(a, b)
}

// entrywise applies f to two operands of one size, whose shapes may differ.
func entrywise(f func(a, b emit.Matrix) emit.Matrix) func([]emit.Matrix) emit.Matrix {
	return func(in []emit.Matrix) emit.Matrix {
		in = emit.ShapedAlike(in...)
		return f(in[0], in[1])
	}
}

// Exp is the exponential of every entry.
func Exp(x *G.Node) *G.Node {
	return function{"exp", kernel.Exp, emit.Exp}.of(x, func(y, grad *G.Node) *G.Node { return Hadamard(grad, y) })
}

// Log is the logarithm of every entry.
func Log(x *G.Node) *G.Node {
	return function{"log", kernel.Log, emit.Log}.of(x, func(_, grad *G.Node) *G.Node { return Divide(grad, x) })
}

// Tanh is the hyperbolic tangent of every entry.
func Tanh(x *G.Node) *G.Node {
	return function{"tanh", kernel.Tanh, emit.Tanh}.of(x, tanhSlope.times)
}

// Sigmoid is the logistic function of every entry.
func Sigmoid(x *G.Node) *G.Node {
	return function{"sigmoid", kernel.Sigmoid, emit.Sigmoid}.of(x, sigmoidSlope.times)
}

// A function of one number, in its two forms.
type function struct {
	name string
	run  func(y, x []float64)
	emit func(emit.Matrix) emit.Matrix
}

// of applies f to every entry. chain gives the gradient of x from the result y and its gradient.
func (f function) of(x *G.Node, chain func(y, grad *G.Node) *G.Node) *G.Node {
	return simple{
		name: f.name, result: op.Like(x),
		run:  func(out []float64, in [][]float64) { f.run(out, in[0]) },
		emit: func(in []emit.Matrix) emit.Matrix { return f.emit(in[0]) },
		back: func(y, grad *G.Node) []*G.Node { return nodes(chain(y, grad)) },
	}.of(x)
}

// A slope is c + (b − y)·y at a function's value y, so that the chain rule is one op.
type slope struct{ c, b float64 }

var tanhSlope, sigmoidSlope = slope{c: 1}, slope{b: 1}

func (s slope) times(y, grad *G.Node) *G.Node {
	return simple{
		name: "times slope", result: op.Like(y, grad),
		run: func(out []float64, in [][]float64) {
			for i, y := range in[0] {
				out[i] = in[1][i] * (s.c + (s.b-y)*y)
			}
		},
		emit: entrywise(s.emit),
		back: func(_, outer *G.Node) []*G.Node {
			return nodes(Hadamard(Hadamard(outer, grad), Shift(s.b, Scale(-2, y))), s.times(y, outer))
		},
	}.of(y, grad)
}

func (s slope) emit(y, grad emit.Matrix) emit.Matrix {
	return emit.Mul(grad, emit.Mul(y.Scale(-1).Shift(s.b), y).Shift(s.c))
}
