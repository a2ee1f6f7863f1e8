package ops

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/op"
)

// Expm is the exponential of each symmetric matrix.
func Expm(x *G.Node) (*G.Node, error) {
	return spectral{"Expm", math.Exp, math.Exp, func(low, high float64) float64 {
		if low == high {
			return math.Exp(high)
		}
		return math.Exp(high) * math.Expm1(low-high) / (low - high)
	}}.apply(x)
}

// Logm is the logarithm of each positive definite matrix.
func Logm(x *G.Node) (*G.Node, error) {
	return spectral{"Logm", math.Log, func(v float64) float64 { return -1 / (v * v) }, func(low, high float64) float64 {
		if low == high {
			return 1 / low
		}
		return math.Log1p((high-low)/low) / (high - low)
	}}.apply(x)
}

// Sqrtm is the square root of each positive definite matrix.
func Sqrtm(x *G.Node) (*G.Node, error) {
	return spectral{"Sqrtm", math.Sqrt, power(0.5).second, func(low, high float64) float64 {
		return 1 / (math.Sqrt(low) + math.Sqrt(high))
	}}.apply(x)
}

// InvSqrtm is the inverse square root of each positive definite matrix.
func InvSqrtm(x *G.Node) (*G.Node, error) {
	f := func(v float64) float64 { return 1 / math.Sqrt(v) }
	return spectral{"InvSqrtm", f, power(-0.5).second, func(low, high float64) float64 {
		a, b := math.Sqrt(low), math.Sqrt(high)
		return -1 / (a * b * (a + b))
	}}.apply(x)
}

// Powm is each positive definite matrix to a real power.
func Powm(x *G.Node, p float64) (*G.Node, error) { return power(p).apply(x) }

func power(p float64) spectral {
	return spectral{
		name:   "Powm",
		value:  func(v float64) float64 { return math.Exp(p * math.Log(v)) },
		second: func(v float64) float64 { return p * (p - 1) * math.Pow(v, p-2) },
		slope: func(low, high float64) float64 {
			if low == high {
				return p * math.Pow(low, p-1)
			}
			return math.Pow(low, p) * math.Expm1(p*math.Log1p((high-low)/low)) / (high - low)
		},
	}
}

// A Function is a function of one number with its derivatives, for [Funm].
type Function struct {
	Name              string
	Value, Derivative func(float64) float64
	Second            func(float64) float64 // needed only to differentiate twice
}

// Funm applies a function of your own to the eigenvalues of each symmetric matrix.
func Funm(x *G.Node, f Function) (*G.Node, error) {
	if f.Value == nil || f.Derivative == nil {
		return nil, fault.Inputf("the function %q needs a Value and a Derivative", f.Name)
	}
	return spectral{f.Name, f.Value, f.Second, func(low, high float64) float64 {
		a, b := f.Value(low), f.Value(high)
		simpson := (f.Derivative(low) + 4*f.Derivative((low+high)/2) + f.Derivative(high)) / 6
		return steadier(b-a, high-low, 4*epsilon*(math.Abs(a)+math.Abs(b)), simpson)
	}}.apply(x)
}

// steadier returns rise/run, or its limit for a short run if rounding in the rise can explain how they differ.
func steadier(rise, run, rounding, limit float64) float64 {
	if run == 0 || math.Abs(limit*run-rise) <= rounding {
		return limit
	}
	return rise / run
}

// spectral is a function of the eigenvalues. Its slope is the divided difference between two of them, written
// without cancellation, and the derivative where they are equal.
type spectral struct {
	name          string
	value, second func(float64) float64
	slope         func(low, high float64) float64
}

func (f spectral) apply(x *G.Node) (_ *G.Node, err error) {
	defer op.Recover(&err)
	s := spectrum{f, decompose(f.name, x), x}
	return op.Apply(op.Def{
		Name: f.name, Results: s.result(), Run: s.forward,
		Back: func(_, grad []*G.Node) []*G.Node { return []*G.Node{s.derivative(grad[0])} },
	}, x, s.values, s.rows)[0], nil
}
