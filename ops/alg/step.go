package alg

import (
	"errors"
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// Bound shrinks each symmetric matrix S to S / sqrt(1 + |S²|_F / radius²). A small S is hardly
// changed, and no eigenvalue of the result reaches the radius.
func Bound(s *G.Node, radius float64) *G.Node {
	b := bound{squareLayout("bound", s), radius}
	s = Sym(s)
	result := op.Like(s)
	result.Radius = radius

	return simple{
		name: "bound", result: result,
		run: func(out []float64, in [][]float64) {
			copy(out, in[0])
			batch.Bound(b.of(out), radius)
		},
		emit: func(in []emit.Matrix) emit.Matrix {
			_, _, phi := b.emitParts(in[0])
			return emit.ScaleEach(phi, in[0])
		},
		back: func(y, grad *G.Node) []*G.Node {
			gradient := simple{name: "bound gradient", result: op.Like(s), run: b.backward, emit: b.emitBackward}
			return nodes(gradient.of(s, y, Sym(grad)))
		},
	}.of(s)
}

// A bound is Y = φS. The gradient of S is φ·(dY − ⟨dY, Y⟩·Y³ / (radius²·|Y²|)).
type bound struct {
	layout
	radius float64
}

func (b bound) backward(out []float64, in [][]float64) {
	s, y := in[0], in[1]
	dy := in[2]
	scratch := work.Borrow()
	defer scratch.Release()

	square, cube := b.of(scratch.Floats(b.size())), b.of(scratch.Floats(b.size()))
	batch.MulSym(square, b.of(y), b.of(y))
	batch.MulSym(cube, square, b.of(y))

	dots := func(u, v []float64) []float64 {
		each := scratch.Floats(b.n)
		kernel.DotEach(each, u, v)
		return each
	}
	along, quartic := dots(dy, y), dots(square.Data, square.Data)
	phi, ys := dots(y, y), dots(y, s)
	for i := range b.n {
		if quartic[i] == 0 {
			along[i], phi[i] = 0, 1
			continue
		}
		along[i] /= -b.radius * b.radius * math.Sqrt(quartic[i])
		phi[i] /= ys[i]
	}

	kernel.ScaleEach(out, along, cube.Data)
	kernel.Add(cube.Data, out, dy)
	kernel.ScaleEach(out, phi, cube.Data)
}

// emitParts gives the square of S/|S|, the norm of that, and φ. Dividing first keeps a long S from overflowing.
func (b bound) emitParts(s emit.Matrix) (square, peak, phi emit.Matrix) {
	one := s.Builder().Number(1)
	length := emit.Max(emit.Norms(b.n, s), one.Scale(1e-300))
	direction := emit.ScaleEach(emit.Inverse(length), s).Batch(b.n)
	square = direction.Times(direction).Tall()
	peak = emit.Sqrt(emit.Dots(b.n, square, square))

	reach := emit.Mul(length, emit.Sqrt(peak)).Scale(1 / b.radius)
	return square, peak, emit.Inverse(emit.Norms(b.n, emit.Beside(reach, one.Repeat(b.n, 1))))
}

func (b bound) emitBackward(in []emit.Matrix) emit.Matrix {
	y, dy := in[1], in[2]
	square, peak, phi := b.emitParts(in[0])

	along := emit.Gate(peak, emit.Div(emit.Dots(b.n, dy, y), peak)).Scale(-1 / (b.radius * b.radius))
	cube := square.Batch(b.n).Times(y.Batch(b.n)).Tall()
	return emit.ScaleEach(phi, emit.Add(dy, emit.ScaleEach(along, cube)))
}

var errUnbounded = errors.New("the length of its series must be known beforehand; limit the step with alg.Bound")

// Expm is the exponential of each symmetric matrix by matrix products alone, forward and backward.
// For matrices of small norm, such as bounded steps, it is much faster than ops.Expm.
func Expm(x *G.Node) *G.Node {
	l := squareLayout("expm", x)
	x = Sym(x)
	radius := func() float64 {
		if op.Radius(x) == 0 || math.IsInf(op.Radius(x), 0) {
			panic(errUnbounded)
		}
		return op.Radius(x)
	}

	// At a symmetric matrix the derivative is its own adjoint.
	gradient := simple{
		name: "expm gradient", result: op.Like(x),
		run:  func(out []float64, in [][]float64) { kernel.ExpmDerivative(out, in[0], in[1], l.n, l.rows) },
		emit: func(in []emit.Matrix) emit.Matrix { return emit.ExpmDerivative(in[0], in[1], radius()) },
	}
	return simple{
		name: "expm", result: op.Like(x),
		run:  func(out []float64, in [][]float64) { batch.Expm(l.of(out), l.of(in[0])) },
		emit: func(in []emit.Matrix) emit.Matrix { return emit.Expm(in[0], radius()) },
		back: func(_, grad *G.Node) []*G.Node { return nodes(gradient.of(x, Sym(grad))) },
	}.of(x)
}

// Whitening is the inverse of the Cholesky factor of each symmetric matrix, as a constant. Where ops.Cholesky would
// stop the run, it gives NaN for that matrix alone.
func Whitening(x *G.Node) *G.Node {
	l := squareLayout("whitening", x)
	return simple{
		name: "whitening", result: op.Result{Shape: x.Shape()}, constant: true,
		run: func(out []float64, in [][]float64) {
			scratch := work.Borrow()
			defer scratch.Release()

			factor := l.of(scratch.Floats(l.size()))
			_ = batch.Cholesky(factor, l.of(in[0])) // a failure leaves NaN
			batch.InvertLower(l.of(out), factor)
		},
		emit: func(in []emit.Matrix) emit.Matrix {
			return emit.Map(l.n, func(k int) emit.Matrix {
				return emit.InvertLower(emit.Cholesky(in[0].Batch(l.n).At(k)))
			})
		},
	}.of(x)
}
