package graph

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops"
	"github.com/spdopt/spdopt/ops/alg"
)

// A Retraction is a way to find the factor that a step in the frame leads to. All are the exponential map of the
// affine-invariant metric, with the frame carried along in parallel. They differ in their arithmetic alone, so an
// optimizer trained with one runs with any. The zero value is Frame.
type Retraction string

const (
	// Frame is A·expm(S/2), by matrix products alone. It is the fastest.
	Frame Retraction = "frame"

	// Spectral is Eq. 17 of the paper as printed, M^½ expm(M^-½ ξ M^-½) M^½ for ξ = ASA', from the matrix functions of
	// package ops.
	Spectral Retraction = "spectral"

	// Eigen is Eq. 17 from the values and vectors of ops.SymEig alone, differentiated through the paper's Proposition
	// 1. Its meta-gradient is that of the others only where eigenvalues are distinct.
	Eigen Retraction = "eigen"
)

// Apply builds the factor that the step leads to. It panics with an error if there is no such retraction.
func (r Retraction) Apply(factor, step *G.Node) *G.Node {
	switch r {
	case "", Frame:
		return alg.Mul(factor, alg.Expm(alg.Scale(0.5, step)))
	case Spectral:
		return equation17(factor, step, must(ops.Sqrtm), must(ops.InvSqrtm), must(ops.Expm))
	case Eigen:
		return equation17(factor, step, bySymEig(power(0.5)), bySymEig(power(-0.5)), bySymEig(alg.Exp))
	}
	panic(fault.Inputf("there is no retraction %q; choose %s, %s or %s", string(r), Frame, Spectral, Eigen))
}

func must(f func(*G.Node) (*G.Node, error)) matrixFunction {
	return func(x *G.Node) *G.Node { return G.Must(f(x)) }
}

func power(p float64) func(values *G.Node) *G.Node {
	return func(values *G.Node) *G.Node { return alg.Exp(alg.Scale(p, alg.Log(values))) }
}

// bySymEig is U·f(Λ)·U'.
func bySymEig(f func(values *G.Node) *G.Node) matrixFunction {
	return func(x *G.Node) *G.Node {
		values, vectors, err := ops.SymEig(x)
		if err != nil {
			panic(err)
		}
		return alg.Sym(alg.Mul(vectors, alg.ScaleEach(f(values), alg.Transpose(vectors))))
	}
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
