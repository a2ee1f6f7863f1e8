package spd

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/mat"
)

func TestGeodesicMatchesItsDefinitionAndHasConstantSpeed(t *testing.T) {
	forAll(func(s source) {
		x, y := s.point(), s.point()
		for _, at := range []float64{-0.5, 0, 0.3, 1, 1.5} {
			z := must(Geodesic(x, y, at))
			near(t, moved(power(x, 0.5), power(moved(power(x, -0.5), y), at)), z, 1e-11)
			near(t, z, must(Geodesic(y, x, 1-at)), 1e-11)
			near(t, z, must(Exp(x, scaled(at, must(Log(x, y))))), 1e-11)
			assert.InDelta(t, math.Abs(at)*must(Distance(AffineInvariant, x, y)), must(Distance(AffineInvariant, x, z)),
				1e-9)
		}
	})
}

func TestLogInvertsExp(t *testing.T) {
	forAll(func(s source) {
		x, v := s.point(), s.tangent()
		y := must(Exp(x, v))
		near(t, v, must(Log(x, y)), 1e-11)
		assert.InEpsilon(t, must(Distance(AffineInvariant, x, y)), math.Sqrt(must(Inner(x, v, v))), 1e-11)
	})
}

func TestTransportIsParallel(t *testing.T) {
	forAll(func(s source) {
		x := s.point()
		y := s.point()
		u := s.tangent()
		v := s.tangent()
		tu, tv := must(Transport(x, y, u)), must(Transport(x, y, v))
		near(t, moved(times(power(x, 0.5), power(moved(power(x, -0.5), y), 0.5), power(x, -0.5)), u), tu, 1e-10)
		assert.InDelta(t, must(Inner(x, u, v)), must(Inner(y, tu, tv)), 1e-10)
		near(t, u, must(Transport(y, x, tu)), 1e-10)
		near(t, scaled(-1, must(Log(y, x))), must(Transport(x, y, must(Log(x, y)))), 1e-10)
	})
}

// permanent expands along the first of the rows left.
func permanent(m mat.Matrix, row int, used uint) (sum float64) {
	d, _ := m.Dims()
	if row == d {
		return 1
	}
	for j := range d {
		if used&(1<<j) == 0 {
			sum += m.At(row, j) * permanent(m, row+1, used|1<<j)
		}
	}
	return sum
}

// The examples are those of Sra's "Geometric Optimization" (NIPS 2016 workshop).
func TestExamplesAreGeodesicallyConvex(t *testing.T) {
	forAll(func(s source) {
		a1 := s.gaussian()
		a2 := s.gaussian()
		b := s.point()
		c := s.point()
		affine := func(x *mat.SymDense) *mat.SymDense { return blend(1, b, 1, blend(1, moved(a1, x), 1, moved(a2, x))) }
		examples := map[string]func(x *mat.SymDense) float64{
			"log det":          func(x *mat.SymDense) float64 { return logDet(x) },
			"log tr":           func(x *mat.SymDense) float64 { return math.Log(mat.Trace(x)) },
			"tr of a power":    func(x *mat.SymDense) float64 { return mat.Trace(power(x, 1.7)) },
			"tr of a root":     func(x *mat.SymDense) float64 { return mat.Trace(power(x, 0.3)) },
			"norm of a power":  func(x *mat.SymDense) float64 { return mat.Norm(power(x, 1.7), 2) },
			"log det of a sum": func(x *mat.SymDense) float64 { return logDet(affine(x)) },
			"GMML": func(x *mat.SymDense) float64 {
				return mat.Trace(times(x, b)) + mat.Trace(times(power(x, -1), c))
			},
			"Gaussian": func(x *mat.SymDense) float64 { return logDet(x) + mat.Trace(times(power(x, -1), c)) },
		}
		if s.d <= 5 {
			examples["log per of a sum"] = func(x *mat.SymDense) float64 { return math.Log(permanent(affine(x), 0, 0)) }
		}
		x := s.point()
		y := s.point()
		at := s.Float64()
		z := must(Geodesic(x, y, at))
		for name, f := range examples {
			assert.LessOrEqual(t, f(z), (1-at)*f(x)+at*f(y)+1e-11, name)
		}
		for _, metric := range []Metric{AffineInvariant, Stein} { // jointly, in both arguments
			f := func(p, q *mat.SymDense) float64 { return math.Pow(must(Distance(metric, p, q)), 2) }
			assert.LessOrEqual(t, f(z, must(Geodesic(b, c, at))), (1-at)*f(x, b)+at*f(y, c)+1e-11, metric)
		}
	})
}

func TestStepsOutOfRangeAreRefused(t *testing.T) {
	for _, size := range []float64{1e4, -1e4, 1e300} {
		_, err := Exp(matrixA, scaled(size, matrixB))
		refused(t, err, "range")
		_, err = Geodesic(matrixA, matrixB, size)
		refused(t, err, "range")
	}
	_, err := Geodesic(matrixA, matrixB, math.NaN())
	refused(t, err, "finite")
	_, err = Exp(matrixA, diag(1, 1, 1))
	refused(t, err, "size")
}
