package graph

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops"
	"github.com/spdopt/spdopt/ops/alg"
)

// A Retraction builds the factor that a step in the frame leads to. All of this package's are the
// exponential map of the affine-invariant metric, with the frame carried along in parallel. They differ
// in their arithmetic alone, so an optimizer trained with one runs with any.
type Retraction func(factor, step *G.Node) *G.Node

// Frame is A·expm(S/2), by matrix products alone. It is the fastest.
func Frame(factor, step *G.Node) *G.Node {
	return alg.Mul(factor, alg.Expm(alg.Scale(0.5, step)))
}

// Spectral is Eq. 17 of the paper as printed, M^½ expm(M^-½ ξ M^-½) M^½ for ξ = ASA', from the matrix
// functions of package ops.
func Spectral(factor, step *G.Node) *G.Node {
	from := func(f func(*G.Node) (*G.Node, error)) matrixFunction {
		return func(x *G.Node) *G.Node {
			y, err := f(x)
			if err != nil {
				panic(err)
			}
			return y
		}
	}
	return equation17(factor, step, from(ops.Sqrtm), from(ops.InvSqrtm), from(ops.Expm))
}

// Eigen is Eq. 17 from the values and vectors of ops.SymEig alone, differentiated through the paper's
// Proposition 1. Its meta-gradient is that of the others only where eigenvalues are distinct.
func Eigen(factor, step *G.Node) *G.Node {
	from := func(f matrixFunction) matrixFunction {
		return func(x *G.Node) *G.Node {
			values, vectors, err := ops.SymEig(x)
			if err != nil {
				panic(err)
			}
			return alg.Sym(alg.Mul(vectors, alg.ScaleEach(f(values), alg.Transpose(vectors))))
		}
	}
	power := func(p float64) matrixFunction {
		return from(func(values *G.Node) *G.Node { return alg.Exp(alg.Scale(p, alg.Log(values))) })
	}
	return equation17(factor, step, power(0.5), power(-0.5), from(alg.Exp))
}

type matrixFunction func(*G.Node) *G.Node

func equation17(a, s *G.Node, sqrtm, invSqrtm, expm matrixFunction) *G.Node {
	m, xi := alg.Gram(a), alg.Congruence(s, alg.Transpose(a))
	root, invRoot := sqrtm(m), invSqrtm(m)
	next := alg.Congruence(expm(alg.Congruence(xi, invRoot)), root)

	// Of the factors of the new point, A·(A⁻¹ next A⁻ᵀ)^½ is the one parallel to A.
	inverseT := alg.Mul(invRoot, alg.Mul(invRoot, a))
	return alg.Mul(a, sqrtm(alg.Congruence(next, inverseT)))
}
