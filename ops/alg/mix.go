package alg

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/ops/op"
)

// Mix is a linear combination with its own coefficients for each matrix. Its operands come in pairs of
// factors and matrices, as [ScaleEach] takes them.
func Mix(pairs ...*G.Node) *G.Node {
	mustFit(len(pairs) > 0 && len(pairs)%2 == 0, "mix", pairs...)
	l, r := layoutOf("mix", pairs[1]), op.Like(pairs[1])
	for k := 0; k < len(pairs); k += 2 {
		mustFit(size(pairs[k]) == l.n && size(pairs[k+1]) == l.size(), "mix", pairs...)
		r.Symmetric = r.Symmetric && op.Symmetric(pairs[k+1])
	}
	return single("mix", r,
		func(out []float64, in [][]float64) {
			kernel.ScaleEach(out, in[0], in[1])
			for k := 2; k < len(in); k += 2 {
				for i, factor := range in[k] {
					n := l.rows * l.cols
					kernel.Axpy(out[i*n:][:n], factor, in[k+1][i*n:][:n])
				}
			}
		},
		func(_, grad *G.Node) (grads []*G.Node) {
			for k := 0; k < len(pairs); k += 2 {
				grads = append(grads, dots(grad, pairs[k+1], pairs[k].Shape()), ScaleEach(pairs[k], grad))
			}
			return grads
		}, pairs...)
}

// Trace is the trace of each matrix, with shape [n].
func Trace(x *G.Node) *G.Node {
	l := squareLayout("trace", x)
	return single("trace", op.Result{Shape: []int{l.n}},
		func(out []float64, in [][]float64) {
			for k := range out {
				out[k] = trace(l.of(in[0]).At(k), l.rows)
			}
		},
		func(_, grad *G.Node) []*G.Node { return []*G.Node{ScaleEach(grad, identity(x))} }, x)
}

// ScaleTrace multiplies each matrix's component along I, (tr x/d)·I, by its factor, and keeps the rest.
func ScaleTrace(factors, x *G.Node) *G.Node {
	l := squareLayout("scale trace", x)
	mustFit(size(factors) == l.n, "scale trace", factors, x)
	d := l.rows
	return single("scale trace", op.Like(x),
		func(out []float64, in [][]float64) {
			copy(out, in[1])
			for k, factor := range in[0] {
				m := out[k*d*d:][:d*d]
				shift := (factor - 1) * trace(m, d) / float64(d)
				for i := range d {
					m[i*d+i] += shift
				}
			}
		},
		func(_, grad *G.Node) []*G.Node {
			return []*G.Node{Scale(1/float64(d), Hadamard(Trace(grad), Trace(x))), ScaleTrace(factors, grad)}
		}, factors, x)
}

func trace(m []float64, d int) (sum float64) {
	for i := range d {
		sum += m[i*d+i]
	}
	return sum
}

// identity is a constant I in the place of each matrix of x.
func identity(x *G.Node) *G.Node {
	l := layoutOf("", x)
	return op.Apply(op.Def{
		Name: "identity", Results: []op.Result{{Shape: x.Shape(), Symmetric: true}}, Constant: true,
		Run: func(out, _ [][]float64) error {
			clear(out[0])
			for row := range l.n * l.rows {
				out[0][row*l.rows+row%l.rows] = 1
			}
			return nil
		},
	}, x)[0]
}

// ClipGradient is x, but each slice of its gradient along the first axis is cut back to the given norm.
func ClipGradient(x *G.Node, limit float64) *G.Node {
	clip := func(out []float64, in [][]float64) {
		copy(out, in[0])
		for slice := range slices.Chunk(out, size(x)/x.Shape()[0]) {
			if norm := math.Sqrt(kernel.Dot(slice, slice)); norm > limit {
				kernel.Scale(slice, limit/norm, slice)
			}
		}
	}
	return single("clip gradient", op.Like(x),
		func(out []float64, in [][]float64) { copy(out, in[0]) },
		func(_, grad *G.Node) []*G.Node { return []*G.Node{single("clip", op.Like(grad), clip, nil, grad)} }, x)
}
