package alg

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/ops/op"
)

// The ops of this file cut a node into equal blocks, such as its matrices, and have one number for each.

// blockwise describes a result that has one number of factors applied to each block of x.
func blockwise(name string, factors, x *G.Node, others ...*G.Node) op.Result {
	mustFit(size(x)%size(factors) == 0, name, factors, x)
	r := op.Like(x, others...)
	r.Symmetric = r.Symmetric && layoutOf(name, x).n%size(factors) == 0
	return r
}

// ScaleEach cuts x into as many equal blocks as there are factors, such as one for each matrix,
// and multiplies each block by its factor.
func ScaleEach(factors, x *G.Node) *G.Node {
	return simple{
		name: "scale each", result: blockwise("scale each", factors, x),
		run:  func(out []float64, in [][]float64) { kernel.ScaleEach(out, in[0], in[1]) },
		emit: func(in []emit.Matrix) emit.Matrix { return emit.ScaleEach(in[0], in[1]) },
		back: func(_, grad *G.Node) []*G.Node {
			return nodes(dots(grad, x, factors.Shape()), ScaleEach(factors, grad))
		},
	}.of(factors, x)
}

// Mix is a linear combination with its own coefficients for each matrix. Its operands come in pairs of
// factors and matrices, as [ScaleEach] takes them.
func Mix(pairs ...*G.Node) *G.Node {
	mustFit(len(pairs) > 0 && len(pairs)%2 == 0, "mix", pairs...)
	l, r := layoutOf("mix", pairs[1]), op.Like(pairs[1])
	for pair := range slices.Chunk(pairs, 2) {
		mustFit(size(pair[0]) == l.n && size(pair[1]) == l.size(), "mix", pairs...)
		r.Symmetric = r.Symmetric && op.Symmetric(pair[1])
	}

	return simple{
		name: "mix", result: r,
		run: func(out []float64, in [][]float64) {
			kernel.ScaleEach(out, in[0], in[1])
			for k := 2; k < len(in); k += 2 {
				kernel.AxpyEach(out, in[k], in[k+1])
			}
		},
		emit: func(in []emit.Matrix) emit.Matrix {
			var terms []emit.Matrix
			for pair := range slices.Chunk(in, 2) {
				terms = append(terms, emit.ScaleEach(pair[0], pair[1]))
			}
			return emit.Add(emit.ShapedAlike(terms...)...)
		},
		back: func(_, grad *G.Node) (grads []*G.Node) {
			for pair := range slices.Chunk(pairs, 2) {
				grads = append(grads, dots(grad, pair[1], pair[0].Shape()), ScaleEach(pair[0], grad))
			}
			return grads
		},
	}.of(pairs...)
}

// Choose is each block of a where its flag is positive, that of b where it is zero, and zeros where it is negative. Nil
// stands for zeros too. What is not chosen has no effect, even if it is not finite, and no gradient reaches the flags.
func Choose(flags, a, b *G.Node) *G.Node {
	operands := slices.DeleteFunc(nodes(a, b), func(x *G.Node) bool { return x == nil })
	like, last := operands[0], len(operands)
	mustFit(size(operands[last-1]) == size(like), "choose", operands...)
	block := size(like) / size(flags)

	return simple{
		name: "choose", result: blockwise("choose", flags, like, operands...),
		run: func(out []float64, in [][]float64) {
			for k, flag := range in[0] {
				switch to := out[k*block:][:block]; {
				case flag > 0 && a != nil:
					copy(to, in[1][k*block:])
				case flag == 0 && b != nil:
					copy(to, in[last][k*block:])
				default:
					clear(to)
				}
			}
		},
		emit: func(in []emit.Matrix) emit.Matrix {
			var terms []emit.Matrix
			if a != nil {
				positive := emit.Less(in[0].Builder().Number(0), in[0])
				terms = append(terms, emit.Blockwise(emit.Gate, positive, in[1]))
			}
			if b != nil {
				terms = append(terms, emit.Blockwise(emit.Gate, emit.Not(in[0]), in[last]))
			}
			return emit.Add(emit.ShapedAlike(terms...)...)
		},
		back: func(_, grad *G.Node) []*G.Node {
			grads := make([]*G.Node, 1+last)
			if a != nil {
				grads[1] = Choose(flags, grad, nil)
			}
			if b != nil {
				grads[last] = Choose(flags, nil, grad)
			}
			return grads
		},
	}.of(append(nodes(flags), operands...)...)
}

// Dot is the Frobenius product of each pair of matrices, with shape [n].
func Dot(a, b *G.Node) *G.Node {
	mustFit(size(a) == size(b), "dot", a, b)
	return dots(a, b, []int{layoutOf("dot", a).n})
}

// Sum adds up every entry of x, as a scalar.
func Sum(x *G.Node) *G.Node { return dots(x, op.Fill(x, 1), nil) }

// Mean is the mean of every entry of x, as a scalar.
func Mean(x *G.Node) *G.Node { return Scale(1/float64(size(x)), Sum(x)) }

func dots(a, b *G.Node, shape []int) *G.Node {
	return simple{
		name: "dot", result: op.Result{Shape: shape},
		run:  func(out []float64, in [][]float64) { kernel.DotEach(out, in[0], in[1]) },
		emit: func(in []emit.Matrix) emit.Matrix { return emit.Dots(num.Count(shape), in[0], in[1]) },
		back: func(_, grad *G.Node) []*G.Node { return nodes(ScaleEach(grad, b), ScaleEach(grad, a)) },
	}.of(a, b)
}

// Norm is the Frobenius norm of each matrix, with shape [n]. It is right even where the squares would overflow or
// underflow. It has no derivative at a matrix of zeros.
func Norm(x *G.Node) *G.Node {
	l := layoutOf("norm", x)
	return simple{
		name: "norm", result: op.Result{Shape: []int{l.n}},
		run:  func(out []float64, in [][]float64) { norms(out, in[0]) },
		emit: func(in []emit.Matrix) emit.Matrix { return emit.Norms(l.n, in[0]) },
		back: func(y, grad *G.Node) []*G.Node { return nodes(ScaleEach(Divide(grad, y), x)) },
	}.of(x)
}

// norms takes the slow, scaled sum only where the plain one is out of range.
func norms(dst, x []float64) {
	block := len(x) / len(dst)
	kernel.DotEach(dst, x, x)
	for k, square := range dst {
		if square > 1e-200 && square < 1e200 {
			dst[k] = math.Sqrt(square)
		} else {
			dst[k] = floats.Norm(x[k*block:][:block], 2)
		}
	}
}

// ClipGradient is x, but each slice of its gradient along the first axis is cut back to the given norm.
func ClipGradient(x *G.Node, limit float64) *G.Node {
	n := x.Shape()[0]
	clip := simple{
		name: "clip",
		run: func(out []float64, in [][]float64) {
			copy(out, in[0])
			for slice := range slices.Chunk(out, size(x)/n) {
				if norm := math.Sqrt(kernel.Dot(slice, slice)); norm > limit {
					kernel.Scale(slice, limit/norm, slice)
				}
			}
		},
		emit: func(in []emit.Matrix) emit.Matrix {
			most := in[0].Builder().Number(limit)
			return emit.ScaleEach(emit.Div(most, emit.Max(emit.Sqrt(emit.Dots(n, in[0], in[0])), most)), in[0])
		},
	}

	return simple{
		name: "clip gradient", result: op.Like(x), run: copyFirst, emit: first,
		back: func(_, grad *G.Node) []*G.Node {
			clip.result = op.Like(grad)
			return nodes(clip.of(grad))
		},
	}.of(x)
}

// WithGradient is value, which has one number for each matrix of m, told that its gradient with respect to that
// matrix is grad. Where the gradient is needed anyway, that saves the backward pass through value.
func WithGradient(value, m, grad *G.Node) *G.Node {
	const name = "with gradient"
	mustFit(size(value) == squareLayout(name, m).n && size(grad) == size(m), name, value, m, grad)
	return simple{
		name: name, result: op.Like(value), run: copyFirst, emit: first,
		back: func(_, outer *G.Node) []*G.Node { return nodes(nil, ScaleEach(outer, grad)) },
	}.of(op.Stop(value), m)
}

// Take is the slices of a table, along its first axis, that have the given numbers. It is a constant.
func Take(table, numbers *G.Node) *G.Node {
	count := table.Shape()[0]
	block := size(table) / count

	return simple{
		name: "take", constant: true,
		result: op.Result{Shape: append([]int{size(numbers)}, table.Shape()[1:]...)},
		run: func(out []float64, in [][]float64) {
			for to, from := range in[1] {
				copy(out[to*block:], in[0][int(from)*block:][:block])
			}
		},
		emit: func(in []emit.Matrix) emit.Matrix {
			return emit.Gather(in[0].Reshape(count, block), in[1].Reshape(size(numbers), 1))
		},
	}.of(table, numbers)
}
