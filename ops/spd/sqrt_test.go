package spd

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/mat"
)

var sqrtMethods = []SqrtMethod{SqrtEigen, SqrtFixedPoint, SqrtGradient}

func TestEachMethodFindsTheRoot(t *testing.T) {
	forAll(func(s source) {
		root := s.spread(1)
		for _, method := range sqrtMethods {
			r := must(Sqrt(t.Context(), symOf(times(root, root)), SqrtOptions{Method: method}))
			assert.True(t, r.Converged, method)
			near(t, root, r.Matrix, 1e-10, method)
		}
	})
}

func TestSqrtTakesTheSameStepsInAnyUnits(t *testing.T) {
	for _, method := range sqrtMethods {
		plain := must(Sqrt(t.Context(), sym(5, 4, 4, 5), SqrtOptions{Method: method}))
		for _, c := range []float64{1e-150, 1e-13, 1e2, 1e150} {
			r := must(Sqrt(t.Context(), scaled(c*c, sym(5, 4, 4, 5)), SqrtOptions{Method: method}))
			near(t, matrixA, scaled(1/c, r.Matrix), 1e-11, method)
			assert.InDelta(t, plain.Steps, r.Steps, 1, method)
		}
	}
}

func TestSqrtIsAccurateInEveryChannel(t *testing.T) {
	forAll(func(s source) {
		a := moved(s.units(20), s.point())
		root := must(Sqrt(t.Context(), a, SqrtOptions{})).Matrix
		assert.Less(t, must(Distance(AffineInvariant, a, symOf(times(root, root)))), 1e-10)
	})
}

func TestFixedPointBeatsGradientDescentAndBothReportTruthfully(t *testing.T) {
	a := diag(1, 8, 64)
	seen := 0
	fixed := must(Sqrt(t.Context(), a, SqrtOptions{
		Method: SqrtFixedPoint, Observe: func(int, *mat.SymDense) { seen++ },
	}))
	assert.Equal(t, fixed.Steps+1, seen)
	short := must(Sqrt(t.Context(), a, SqrtOptions{Method: SqrtGradient, MaxSteps: 10 * fixed.Steps}))
	assert.False(t, short.Converged)
	assert.Equal(t, 10*fixed.Steps, short.Steps)
	_, err := Sqrt(t.Context(), a, SqrtOptions{Method: "newton"})
	refused(t, err, "fixed-point")
}
