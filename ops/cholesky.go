package ops

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// Cholesky is the lower triangular L with LL' = X, for each positive definite matrix.
func Cholesky(x *G.Node) (_ *G.Node, err error) {
	defer op.Recover(&err)
	return cholesky("Cholesky", x), nil
}

// Inverse is the inverse of each positive definite matrix.
func Inverse(x *G.Node) (_ *G.Node, err error) {
	defer op.Recover(&err)
	return inverse("Inverse", x), nil
}

// Solve is X⁻¹B for each positive definite X. Either operand may be one matrix that the batch shares.
func Solve(x, b *G.Node) (_ *G.Node, err error) {
	defer op.Recover(&err)
	w := invertLower(cholesky("Solve", x))
	return alg.Mul(alg.Transpose(w), alg.Mul(w, b)), nil
}

// LogDet is the logarithm of the determinant of each positive definite matrix. It is a scalar for one matrix.
func LogDet(x *G.Node) (_ *G.Node, err error) {
	defer op.Recover(&err)
	s := stackOf("LogDet", x)
	return op.Apply(op.Def{
		Name: "LogDet", Results: []op.Result{{Shape: x.Shape()[:x.Dims()-2]}},
		Run: func(out, in [][]float64) error {
			clear(out[0])
			for row := range s.n * s.d {
				out[0][row/s.d] += 2 * math.Log(in[1][row*s.d+row%s.d])
			}
			return nil
		},
		Emit: s.emitEach(func(in []emit.Matrix) emit.Matrix { return emit.Sum(emit.Log(in[1].Diagonal())).Scale(2) }),
		Back: func(_, grad []*G.Node) []*G.Node { return []*G.Node{alg.ScaleEach(grad[0], inverse("LogDet", x))} },
	}, x, cholesky("LogDet", x))[0], nil
}

func inverse(name string, x *G.Node) *G.Node {
	return alg.Gram(alg.Transpose(invertLower(cholesky(name, x))))
}

// cholesky is shared by all the functions of one node. A gradient G of L gives L⁻ᵀ lowerHalf(L'G) L⁻¹ for X.
func cholesky(name string, x *G.Node) *G.Node {
	s := stackOf(name, x)
	if results := op.Applied("Cholesky", x); results != nil {
		return results[0]
	}

	return op.Apply(op.Def{
		Name: "Cholesky", Results: []op.Result{{Shape: x.Shape()}},
		Run: func(out, in [][]float64) error {
			if err := s.checkFinite(in[0]); err != nil {
				return err
			}
			l := s.of(out[0])
			batch.Symmetrize(l, s.of(in[0]))
			if batch.Cholesky(l, l) == nil {
				return nil
			}

			k := 0
			for k < s.n-1 && l.At(k)[s.d*s.d-1] > 0 {
				k++
			}
			return fault.Inputf("%s needs positive definite matrices, and matrix %d is not one", name, k+1)
		},
		Emit: s.emitEach(func(in []emit.Matrix) emit.Matrix { return emit.Cholesky(emit.Sym(in[0])) }),
		Back: func(out, grad []*G.Node) []*G.Node {
			inner := lowerHalf(alg.Mul(alg.Transpose(out[0]), grad[0]))
			return []*G.Node{alg.Congruence(inner, invertLower(out[0]))}
		},
	}, x)[0]
}

func invertLower(l *G.Node) *G.Node {
	const name = "triangular inverse"
	if results := op.Applied(name, l); results != nil {
		return results[0]
	}

	s := stackOf(name, l)
	return op.Apply(op.Def{
		Name: name, Results: []op.Result{{Shape: l.Shape()}},
		Run: func(out, in [][]float64) error {
			batch.InvertLower(s.of(out[0]), s.of(in[0]))
			return nil
		},
		Emit: s.emitEach(func(in []emit.Matrix) emit.Matrix { return emit.InvertLower(in[0]) }),
		Back: func(out, grad []*G.Node) []*G.Node {
			w := alg.Transpose(out[0])
			return []*G.Node{alg.Scale(-1, alg.Mul(w, alg.Mul(grad[0], w)))}
		},
	}, l)[0]
}

// lowerHalf keeps what is below each diagonal, and half of the diagonal.
func lowerHalf(x *G.Node) *G.Node {
	s := stackOf("lower half", x)
	d := s.d
	return op.Apply(op.Def{
		Name: "lower half", Results: []op.Result{{Shape: x.Shape()}},
		Run: func(out, in [][]float64) error {
			copy(out[0], in[0])
			for row := range len(out[0]) / d {
				from := out[0][row*d+row%d : (row+1)*d]
				from[0] /= 2
				clear(from[1:])
			}
			return nil
		},
		Emit: s.emitEach(func(in []emit.Matrix) emit.Matrix {
			b := in[0].Builder()
			return emit.Mul(in[0], emit.Add(emit.Less(b.Count(d).T(), b.Count(d)), b.Identity(d).Scale(0.5)))
		}),
		Back: func(_, grad []*G.Node) []*G.Node { return []*G.Node{lowerHalf(grad[0])} },
	}, x)[0]
}
