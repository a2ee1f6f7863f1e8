package alg

import (
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/ops/op"
)

// Add sums nodes of one size.
func Add(first *G.Node, rest ...*G.Node) *G.Node { return op.Add(first, rest...) }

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
	return single("scale", op.Like(x),
		func(out []float64, in [][]float64) { kernel.Scale(out, alpha, in[0]) },
		func(_, grad *G.Node) []*G.Node { return []*G.Node{Scale(alpha, grad)} }, x)
}

// Shift adds c to every entry of x.
func Shift(c float64, x *G.Node) *G.Node {
	return single("shift", op.Like(x),
		func(out []float64, in [][]float64) {
			for i, v := range in[0] {
				out[i] = v + c
			}
		},
		func(_, grad *G.Node) []*G.Node { return []*G.Node{grad} }, x)
}

// Hadamard is the elementwise product.
func Hadamard(a, b *G.Node) *G.Node {
	mustFit(size(a) == size(b), "hadamard", a, b)
	return single("hadamard", op.Like(a, b),
		func(out []float64, in [][]float64) { kernel.Hadamard(out, in[0], in[1]) },
		func(_, grad *G.Node) []*G.Node { return []*G.Node{Hadamard(grad, b), Hadamard(grad, a)} }, a, b)
}

// Divide is the elementwise quotient.
func Divide(a, b *G.Node) *G.Node {
	mustFit(size(a) == size(b), "divide", a, b)
	return single("divide", op.Like(a, b),
		func(out []float64, in [][]float64) { floats.DivTo(out, in[0], in[1]) },
		func(y, grad *G.Node) []*G.Node {
			da := Divide(grad, b)
			return []*G.Node{da, Scale(-1, Hadamard(da, y))}
		}, a, b)
}

// ScaleEach cuts x into as many equal blocks as there are factors, such as one for each matrix,
// and multiplies each block by its factor.
func ScaleEach(factors, x *G.Node) *G.Node {
	mustFit(size(x)%size(factors) == 0, "scale each", factors, x)
	r := op.Like(x)
	r.Symmetric = r.Symmetric && layoutOf("scale each", x).n%size(factors) == 0
	return single("scale each", r,
		func(out []float64, in [][]float64) { kernel.ScaleEach(out, in[0], in[1]) },
		func(_, grad *G.Node) []*G.Node {
			return []*G.Node{dots(grad, x, factors.Shape()), ScaleEach(factors, grad)}
		}, factors, x)
}

// Dot is the Frobenius product of each pair of matrices, with shape [n].
func Dot(a, b *G.Node) *G.Node {
	mustFit(size(a) == size(b), "dot", a, b)
	return dots(a, b, []int{layoutOf("dot", a).n})
}

// Sum adds up every entry of x, as a scalar.
func Sum(x *G.Node) *G.Node { return dots(x, op.Fill(x, 1), nil) }

func dots(a, b *G.Node, shape []int) *G.Node {
	return single("dot", op.Result{Shape: shape},
		func(out []float64, in [][]float64) { kernel.DotEach(out, in[0], in[1]) },
		func(_, grad *G.Node) []*G.Node { return []*G.Node{ScaleEach(grad, b), ScaleEach(grad, a)} }, a, b)
}

// Mean is the mean of every entry of x, as a scalar.
func Mean(x *G.Node) *G.Node { return Scale(1/float64(size(x)), Sum(x)) }

// Exp is the exponential of every entry.
func Exp(x *G.Node) *G.Node {
	return unary("exp", x, kernel.Exp, func(y, grad *G.Node) *G.Node { return Hadamard(grad, y) })
}

// Log is the logarithm of every entry.
func Log(x *G.Node) *G.Node {
	return unary("log", x, kernel.Log, func(_, grad *G.Node) *G.Node { return Divide(grad, x) })
}

// Tanh is the hyperbolic tangent of every entry.
func Tanh(x *G.Node) *G.Node {
	return gate("tanh", x, kernel.Tanh, 0, func(dx, grad, y []float64) {
		for i := range dx {
			dx[i] = grad[i] * (1 - y[i]*y[i])
		}
	})
}

// Sigmoid is the logistic function of every entry.
func Sigmoid(x *G.Node) *G.Node {
	return gate("sigmoid", x, kernel.Sigmoid, 1, func(dx, grad, y []float64) {
		for i := range dx {
			dx[i] = grad[i] * y[i] * (1 - y[i])
		}
	})
}

// gate is a function whose slope is c + b·y − y² at its value y, and whose chain rule is therefore one op.
func gate(name string, x *G.Node, f func(y, x []float64), b float64, chain func(dx, grad, y []float64)) *G.Node {
	var gradient func(y, grad *G.Node) *G.Node
	gradient = func(y, grad *G.Node) *G.Node {
		return single(name+" gradient", op.Like(y, grad), func(out []float64, in [][]float64) { chain(out, in[0], in[1]) },
			func(_, outer *G.Node) []*G.Node {
				return []*G.Node{gradient(y, outer), Hadamard(Hadamard(outer, grad), Shift(b, Scale(-2, y)))}
			}, grad, y)
	}
	return unary(name, x, f, gradient)
}

// unary applies f to every entry.
func unary(name string, x *G.Node, f func(y, x []float64), chain func(y, grad *G.Node) *G.Node) *G.Node {
	return single(name, op.Like(x),
		func(out []float64, in [][]float64) { f(out, in[0]) },
		func(y, grad *G.Node) []*G.Node { return []*G.Node{chain(y, grad)} }, x)
}
