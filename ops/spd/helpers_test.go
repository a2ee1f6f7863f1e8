package spd

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

var (
	metrics = []Metric{AffineInvariant, LogEuclidean, Stein, BuresWasserstein, Euclidean}
	// Two matrices that do not commute.
	matrixA, matrixB = sym(2, 1, 1, 2), diag(3, 1)
)

// sym keeps both triangles as they are given.
func sym(entries ...float64) *mat.SymDense {
	return mat.NewSymDense(int(math.Sqrt(float64(len(entries)))), entries)
}

func diag(entries ...float64) *mat.SymDense { return symOf(mat.NewDiagDense(len(entries), entries)) }

func symOf(m mat.Matrix) *mat.SymDense {
	d, _ := m.Dims()
	s := mat.NewSymDense(d, nil)
	for i := range d {
		for j := range d {
			s.RawSymmetric().Data[i*d+j] = m.At(i, j)/2 + m.At(j, i)/2
		}
	}
	return s
}

func times(factors ...mat.Matrix) *mat.Dense {
	var p mat.Dense
	p.Product(factors...)
	return &p
}

func moved(g, x mat.Matrix) *mat.SymDense { return symOf(times(g, x, g.T())) }

func blend(a float64, x mat.Matrix, b float64, y mat.Matrix) *mat.SymDense {
	var sum mat.Dense
	sum.Apply(func(i, j int, v float64) float64 { return a*v + b*y.At(i, j) }, x)
	return symOf(&sum)
}

func scaled(c float64, x mat.Matrix) *mat.SymDense { return blend(c, x, 0, x) }

// apply is a matrix function by gonum alone, and so independent of the code under test.
func apply(f func(float64) float64, x mat.Symmetric) *mat.SymDense {
	var e mat.EigenSym
	var vectors mat.Dense
	e.Factorize(x, true)
	e.VectorsTo(&vectors)
	values := e.Values(nil)
	for i, v := range values {
		values[i] = f(v)
	}
	return moved(&vectors, diag(values...))
}

func power(x mat.Symmetric, p float64) *mat.SymDense {
	return apply(func(v float64) float64 { return math.Pow(v, p) }, x)
}

func logDet(x mat.Symmetric) float64 { return mat.Trace(apply(math.Log, x)) }

// A source draws matrices of one size.
type source struct {
	*rand.Rand
	d int
}

// forAll checks a property at several sizes, with seeded draws.
func forAll(property func(s source)) {
	for _, d := range []int{1, 2, 3, 5, 8, 13} {
		for seed := range uint64(4) {
			property(source{rand.New(rand.NewPCG(seed, uint64(d))), d})
		}
	}
}

func (s source) gaussian() *mat.Dense {
	g := mat.NewDense(s.d, s.d, nil)
	g.Apply(func(int, int, float64) float64 { return s.NormFloat64() }, g)
	return g
}

func (s source) rotation() *mat.Dense {
	var qr mat.QR
	var q mat.Dense
	qr.Factorize(s.gaussian())
	qr.QTo(&q)
	return &q
}

// spread has eigenvalues between exp(-width) and exp(width).
func (s source) spread(width float64) *mat.SymDense { return moved(s.rotation(), s.units(width)) }

func (s source) units(width float64) *mat.SymDense {
	values := make([]float64, s.d)
	for i := range values {
		values[i] = math.Exp(width * (2*s.Float64() - 1))
	}
	return diag(values...)
}

func (s source) point() *mat.SymDense   { return s.spread(2) }
func (s source) tangent() *mat.SymDense { return scaled(0.1, symOf(s.gaussian())) }
func (s source) mixing() *mat.Dense     { return times(s.point(), s.rotation()) }

func (s source) points(n int, width float64) []mat.Matrix {
	points := make([]mat.Matrix, n)
	for i := range points {
		points[i] = s.spread(width)
	}
	return points
}

func each(points []mat.Matrix, f func(x *mat.SymDense) *mat.SymDense) (images []mat.Matrix) {
	for _, x := range points {
		images = append(images, f(symOf(x)))
	}
	return images
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func stack(matrices ...mat.Matrix) batch.Matrices { return must(Stack(matrices...)) }

func converged(t *testing.T, points []mat.Matrix, o MeanOptions) MeanResult {
	t.Helper()
	r, err := Mean(t.Context(), stack(points...), o)
	require.NoError(t, err, o.Metric)
	require.True(t, r.Converged, "%v: residual %g after %d steps", o.Metric, r.Residual, r.Steps)
	return r
}

// near compares in the Frobenius norm, relative to want.
func near(t *testing.T, want, got mat.Matrix, tolerance float64, context ...any) {
	t.Helper()
	var gap mat.Dense
	gap.Sub(want, got)
	assert.LessOrEqual(t, mat.Norm(&gap, 2), tolerance*mat.Norm(want, 2), context...)
}

func refused(t *testing.T, err error, words ...string) {
	t.Helper()
	require.ErrorIs(t, err, fault.ErrInput)
	for _, w := range words {
		assert.ErrorContains(t, err, w)
	}
}
