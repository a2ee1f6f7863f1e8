package ops

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/ops/spd"
)

// Expm is the exponential of each symmetric matrix.
func Expm(x *G.Node) (*G.Node, error) {
	return spectral(x, "Expm", math.Exp, func(low, high float64) float64 {
		if low == high {
			return math.Exp(high)
		}
		return math.Exp(high) * math.Expm1(low-high) / (low - high)
	})
}

// Logm is the logarithm of each positive definite matrix.
func Logm(x *G.Node) (*G.Node, error) {
	return spectral(x, "Logm", math.Log, func(low, high float64) float64 {
		if low == high {
			return 1 / low
		}
		return math.Log1p((high-low)/low) / (high - low)
	})
}

// Sqrtm is the square root of each positive definite matrix.
func Sqrtm(x *G.Node) (*G.Node, error) {
	return spectral(x, "Sqrtm", math.Sqrt, func(low, high float64) float64 {
		return 1 / (math.Sqrt(low) + math.Sqrt(high))
	})
}

// InvSqrtm is the inverse square root of each positive definite matrix.
func InvSqrtm(x *G.Node) (*G.Node, error) {
	f := func(v float64) float64 { return 1 / math.Sqrt(v) }
	return spectral(x, "InvSqrtm", f, func(low, high float64) float64 {
		a, b := math.Sqrt(low), math.Sqrt(high)
		return -1 / (a * b * (a + b))
	})
}

// spectral applies f to the eigenvalues. slope is the divided difference of f between two of
// them, written without cancellation, and the derivative where they are equal.
func spectral(x *G.Node, name string, f func(float64) float64, slope func(low, high float64) float64) (_ *G.Node, err error) {
	defer op.Recover(&err)
	e := decompose(name, x)
	result := []op.Result{{Shape: x.Shape(), Symmetric: true}}

	// check tests one number derived from an eigenvalue of matrix k.
	check := func(v float64, what string, k int, eigenvalue float64) error {
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return spd.Inputf("%s has no finite %s at matrix %d, which has the eigenvalue %.3g", name, what, k+1, eigenvalue)
		}
		return nil
	}
	mapped := make([]float64, e.n*e.d)
	forward := func(out, in [][]float64) error {
		for i, v := range in[1] {
			mapped[i] = f(v)
			if err := check(mapped[i], "value", i/e.d, v); err != nil {
				return err
			}
		}
		batch.Spectral(e.of(out[0]), e.of(in[2]), mapped)
		return nil
	}
	back := func(_, grad []*G.Node) []*G.Node {
		inner := batch.New(e.n, e.d, e.d)
		backward := func(out, in [][]float64) error {
			rows := e.of(in[1])
			batch.Congruence(inner, e.of(in[2]), rows.T())
			for k := range e.n {
				values, m := in[0][k*e.d:][:e.d], inner.At(k)
				for i, high := range values {
					for j, low := range values[:i+1] {
						s := slope(low, high)
						if err := check(s, "derivative", k, low); err != nil {
							return err
						}
						m[i*e.d+j] *= s
						m[j*e.d+i] = m[i*e.d+j]
					}
				}
			}
			batch.Congruence(e.of(out[0]), inner, rows)
			return nil
		}
		return op.Apply(op.Def{Name: name + " gradient", Results: result, Run: backward}, e.values, e.rows, alg.Sym(grad[0]))
	}
	return op.Apply(op.Def{Name: name, Results: result, Run: forward, Back: back}, x, e.values, e.rows)[0], nil
}
