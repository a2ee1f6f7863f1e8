package ops

import (
	"math"

	"gonum.org/v1/gonum/blas/blas64"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// SymEig decomposes each symmetric matrix as U diag(λ) U'. The values ascend, with shape [..., d].
// The vectors are the columns of U, each with its largest entry positive.
//
// The backward pass is dM = U (sym(R' ⊙ U'dU) + diag(dλ)) U', with R[i,j] = 1/(λi - λj).
// Eigenvectors have no derivative where eigenvalues are equal to rounding. There R is taken as
// zero, so the gradient is finite but leaves out rotation within that eigenspace, and no second
// derivative holds. A function of the whole matrix needs that part: use [Expm], [Logm], [Sqrtm] or
// [InvSqrtm], which are exact.
func SymEig(x *G.Node) (values, vectors *G.Node, err error) {
	defer op.Recover(&err)
	e := decompose("SymEig", x)

	results := op.Apply(op.Def{
		Name:    "SymEig",
		Results: []op.Result{op.Like(e.values), op.Like(e.rows)},
		Run: func(out, in [][]float64) error {
			copy(out[0], in[1])
			for k := range e.n * e.d {
				row := in[2][k*e.d:][:e.d]
				sign := math.Copysign(1, row[blas64.Iamax(blas64.Vector{N: e.d, Inc: 1, Data: row})])
				u := e.of(out[1]).At(k / e.d)
				for i, v := range row {
					u[i*e.d+k%e.d] = sign * v
				}
			}
			return nil
		},
		Emit: func(in []emit.Matrix) []emit.Matrix { return append(in[1:2], e.emitEach(emitSigned)(in[2:])...) },
		Back: func(out, grad []*G.Node) []*G.Node {
			u := out[1]
			var terms []*G.Node
			if grad[0] != nil {
				terms = append(terms, alg.ScaleEach(grad[0], alg.Transpose(u)))
			}
			if grad[1] != nil {
				turn := alg.Sym(alg.Hadamard(e.inverseGaps(out[0]), alg.Mul(alg.Transpose(u), grad[1])))
				terms = append(terms, alg.Mul(turn, alg.Transpose(u)))
			}
			return []*G.Node{alg.Sym(alg.Mul(u, alg.Add(terms[0], terms[1:]...)))}
		},
	}, x, e.values, e.rows)
	return results[0], results[1], nil
}

// emitSigned turns eigenvectors from rows into columns whose largest entry is positive.
func emitSigned(in []emit.Matrix) emit.Matrix {
	u := in[0].T()
	negative := emit.Less(emit.ColMax(u), emit.ColMax(u.Scale(-1)))
	return emit.Mul(u, negative.Scale(-2).Shift(1))
}

// inverseGaps has the entries 1/(λj − λi), and zeros where eigenvalues are equal to rounding.
func (e eigensystem) inverseGaps(values *G.Node) *G.Node {
	d := e.d
	return op.Apply(op.Def{
		Name: "inverse gaps", Results: []op.Result{{Shape: e.rows.Shape()}},
		Run: func(out, in [][]float64) error {
			clear(out[0])
			for k := range e.n {
				values, m := in[0][k*d:][:d], e.of(out[0]).At(k)
				tie := 8 * float64(d) * epsilon * max(-values[0], values[d-1])
				for i := range m {
					if gap := values[i%d] - values[i/d]; math.Abs(gap) > tie {
						m[i] = 1 / gap
					}
				}
			}
			return nil
		},
		Emit: e.emitEach(func(in []emit.Matrix) emit.Matrix {
			values := in[0]
			tie := emit.Max(values.Row(0).Scale(-1), values.Row(d-1)).Scale(8 * float64(d) * epsilon)
			gaps := emit.Sub(values.T(), values)
			return emit.Gate(emit.Less(tie, emit.Abs(gaps)), emit.Inverse(gaps))
		}),
		Back: func(out, grad []*G.Node) []*G.Node {
			weighted := alg.Hadamard(grad[0], alg.Hadamard(out[0], out[0]))
			rows := alg.Reshape(alg.Add(weighted, alg.Scale(-1, alg.Transpose(weighted))), e.n*d, 1, d)
			return []*G.Node{alg.Dot(rows, op.Fill(rows, 1))}
		},
	}, values)[0]
}
