package alg

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// Bound shrinks each symmetric matrix S to S / sqrt(1 + |S²|_F / radius²). A small S is hardly
// changed, and no eigenvalue of the result reaches the radius.
func Bound(s *G.Node, radius float64) *G.Node {
	l := squareLayout("bound", s)
	s = Sym(s)

	// With Y = φS, the gradient is φ (dY - <dY, Y> Y³ / (radius² |Y²|_F)).
	backward := func(out []float64, in [][]float64) {
		s, y, dy := in[0], in[1], in[2]
		scratch := work.Borrow()
		defer scratch.Release()
		memory := scratch.Floats(2*l.size() + 4*l.n)
		square, cube, rest := l.of(memory), l.of(memory[l.size():]), memory[2*l.size():]
		along, quartic, phi, ys := rest[:l.n], rest[l.n:2*l.n], rest[2*l.n:3*l.n], rest[3*l.n:]
		batch.MulSym(square, l.of(y), l.of(y))
		batch.MulSym(cube, square, l.of(y))
		kernel.DotEach(along, dy, y)
		kernel.DotEach(quartic, square.Data, square.Data)
		kernel.DotEach(phi, y, y)
		kernel.DotEach(ys, y, s)
		for i := range l.n {
			if quartic[i] == 0 {
				along[i], phi[i] = 0, 1
				continue
			}
			along[i] /= -radius * radius * math.Sqrt(quartic[i])
			phi[i] /= ys[i]
		}
		kernel.ScaleEach(out, along, cube.Data)
		kernel.Add(cube.Data, out, dy)
		kernel.ScaleEach(out, phi, cube.Data)
	}
	return single("bound", op.Like(s),
		func(out []float64, in [][]float64) { copy(out, in[0]); batch.Bound(l.of(out), radius) },
		func(y, grad *G.Node) []*G.Node {
			return []*G.Node{single("bound gradient", op.Like(s), backward, nil, s, y, Sym(grad))}
		}, s)
}

// Expm is the exponential of each symmetric matrix by matrix products alone, forward and backward.
// For matrices of small norm, such as bounded steps, it is much faster than ops.Expm.
func Expm(x *G.Node) *G.Node {
	l := squareLayout("expm", x)
	x = Sym(x)
	// At a symmetric matrix the derivative is its own adjoint.
	backward := func(out []float64, in [][]float64) { kernel.ExpmDerivative(out, in[0], in[1], l.n, l.rows) }
	return single("expm", op.Like(x),
		func(out []float64, in [][]float64) { batch.Expm(l.of(out), l.of(in[0])) },
		func(_, grad *G.Node) []*G.Node {
			return []*G.Node{single("expm gradient", op.Like(x), backward, nil, x, Sym(grad))}
		}, x)
}
