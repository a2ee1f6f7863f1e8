package ops

import (
	"math"

	"gonum.org/v1/gonum/blas/blas64"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// SymEig decomposes each symmetric matrix as U diag(λ) U'. The values ascend, with shape [..., d].
// The vectors are the columns of U, each with its largest entry positive.
//
// The backward pass is dM = U (sym(R' ⊙ U'dU) + diag(dλ)) U', with R[i,j] = 1/(λi - λj).
// Eigenvectors have no derivative where eigenvalues are equal to rounding. There R is taken as
// zero, so the gradient is finite but leaves out rotation within that eigenspace. A function of
// the whole matrix needs that part: use [Expm], [Logm], [Sqrtm] or [InvSqrtm], which are exact.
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
		Back: func(out, grad []*G.Node) []*G.Node {
			for i := range grad {
				if grad[i] == nil {
					grad[i] = op.Fill(out[i], 0)
				}
			}
			return op.Apply(op.Def{
				Name: "SymEig gradient", Run: e.symEigBackward(),
				Results: []op.Result{{Shape: x.Shape(), Symmetric: true}},
			}, out[0], out[1], grad[0], grad[1])
		},
	}, x, e.values, e.rows)
	return results[0], results[1], nil
}

func (e eigensystem) symEigBackward() func(out, in [][]float64) error {
	inner, d := batch.New(e.n, e.d, e.d), e.d
	return func(out, in [][]float64) error {
		u := e.of(in[1])
		batch.Mul(inner, u.T(), e.of(in[3]))
		for k := range e.n {
			values, m := in[0][k*d:][:d], inner.At(k)
			tie := 8 * float64(d) * epsilon * max(-values[0], values[d-1])
			for j := range d {
				m[j*d+j] = in[2][k*d+j]
				for i := range j {
					v := 0.0
					if gap := values[j] - values[i]; gap > tie {
						v = (m[i*d+j] - m[j*d+i]) / (2 * gap)
					}
					m[i*d+j], m[j*d+i] = v, v
				}
			}
		}
		batch.Congruence(e.of(out[0]), inner, u.T())
		return nil
	}
}
