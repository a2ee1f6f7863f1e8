package ops

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/ops/op"
)

// Expm is the exponential of each symmetric matrix.
func Expm(x *G.Node) (*G.Node, error) {
	return spectral{
		name: "Expm", value: math.Exp, second: math.Exp,
		slope: func(low, high float64) float64 {
			if low == high {
				return math.Exp(high)
			}
			return math.Exp(high) * math.Expm1(low-high) / (low - high)
		},
		emitValue: emit.Exp,
		emitSlopes: func(v emit.Matrix) emit.Matrix {
			return emit.Mul(pairMeans(emit.Exp(v)), emit.TanhRatio(pairHalfGaps(v)))
		},
	}.apply(x)
}

// Logm is the logarithm of each positive definite matrix.
func Logm(x *G.Node) (*G.Node, error) {
	return spectral{
		name: "Logm", value: math.Log,
		second: func(v float64) float64 { return -1 / (v * v) },
		slope: func(low, high float64) float64 {
			if low == high {
				return 1 / low
			}
			return math.Log1p((high-low)/low) / (high - low)
		},
		emitValue:  emit.Log,
		emitSlopes: logSlopes,
	}.apply(x)
}

// Sqrtm is the square root of each positive definite matrix.
func Sqrtm(x *G.Node) (*G.Node, error) {
	f := power(0.5)
	f.name, f.value = "Sqrtm", math.Sqrt
	f.slope = func(low, high float64) float64 { return 1 / (math.Sqrt(low) + math.Sqrt(high)) }
	return f.apply(x)
}

// InvSqrtm is the inverse square root of each positive definite matrix.
func InvSqrtm(x *G.Node) (*G.Node, error) {
	f := power(-0.5)
	f.name = "InvSqrtm"
	f.value = func(v float64) float64 { return 1 / math.Sqrt(v) }
	f.slope = func(low, high float64) float64 {
		a, b := math.Sqrt(low), math.Sqrt(high)
		return -1 / (a * b * (a + b))
	}
	return f.apply(x)
}

// Powm is each positive definite matrix to a real power.
func Powm(x *G.Node, p float64) (*G.Node, error) { return power(p).apply(x) }

func power(p float64) spectral {
	emitValue := func(v emit.Matrix) emit.Matrix { return emit.Exp(emit.Log(v).Scale(p)) }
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
		emitValue: emitValue,
		emitSlopes: func(v emit.Matrix) emit.Matrix { // by the chain rule, through the logarithm
			ofExp := emit.Mul(pairMeans(emitValue(v)), emit.TanhRatio(pairHalfGaps(emit.Log(v).Scale(p))))
			return emit.Mul(ofExp, logSlopes(v)).Scale(p)
		},
	}
}

// On a tape every slope comes from eᵃ − eᵇ = (eᵃ + eᵇ)·tanh((a − b)/2), which needs no branch to avoid cancellation.

func pairMeans(v emit.Matrix) emit.Matrix    { return emit.Add(v, v.T()).Scale(0.5) }
func pairHalfGaps(v emit.Matrix) emit.Matrix { return emit.Sub(v, v.T()).Scale(0.5) }

func logSlopes(v emit.Matrix) emit.Matrix {
	return emit.Inverse(emit.Mul(pairMeans(v), emit.TanhRatio(pairHalfGaps(emit.Log(v)))))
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

	slope := func(low, high float64) float64 {
		a, b := f.Value(low), f.Value(high)
		simpson := (f.Derivative(low) + 4*f.Derivative((low+high)/2) + f.Derivative(high)) / 6
		return steadier(b-a, high-low, 4*epsilon*(math.Abs(a)+math.Abs(b)), simpson)
	}
	return spectral{name: f.Name, value: f.Value, second: f.Second, slope: slope}.apply(x)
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

	// These take a column of eigenvalues, and give that of the values and the matrix of the slopes. A user's function
	// has neither.
	emitValue, emitSlopes func(emit.Matrix) emit.Matrix
}

func (f spectral) apply(x *G.Node) (_ *G.Node, err error) {
	defer op.Recover(&err)
	s := spectrum{f, decompose(f.name, x), x}
	def := op.Def{
		Name: f.name, Results: s.result(), Run: s.forward,
		Back: func(_, grad []*G.Node) []*G.Node { return []*G.Node{s.derivative(grad[0])} },
	}
	if f.emitValue != nil {
		def.Emit = s.emitEach(func(in []emit.Matrix) emit.Matrix {
			return emit.Spectral(in[2].T(), f.emitValue(in[1]))
		})
	}
	return op.Apply(def, x, s.values, s.rows)[0], nil
}
