package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

const epsilon = 0x1p-52

// onEachPath runs a test once for each implementation, with the same random numbers.
func onEachPath(t *testing.T, test func(t *testing.T, r *rand.Rand)) {
	t.Helper()
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			if !slices.Contains(Paths(), name) {
				t.Skip("this processor or build lacks", name)
			}
			defer Use(name)()
			test(t, rand.New(rand.NewPCG(1, 2)))
		})
	}
}

// sizes counts from 1 to last, and goes on with more.
func sizes(last int, more ...int) (all []int) {
	for d := range last {
		all = append(all, d+1)
	}
	return append(all, more...)
}

func normal(r *rand.Rand, n int) []float64 {
	x := make([]float64, n)
	for i := range x {
		x[i] = r.NormFloat64()
	}
	return x
}

// junk returns n NaNs, and checks when the test ends that nothing was written next to them.
func junk(t *testing.T, n int) []float64 {
	t.Helper()
	const margin, mark = 9, 12345.0
	x := make([]float64, n+2*margin)
	floats.AddConst(mark, x)
	floats.AddConst(math.NaN(), x[margin:][:n])
	t.Cleanup(func() {
		for i := range margin {
			if x[i] != mark || x[margin+n+i] != mark {
				t.Errorf("a kernel wrote outside its %d values", n)
			}
		}
	})
	return x[margin : margin+n : margin+n]
}

// near requires that no entry differs by more than tolerance. A NaN always differs.
func near(t *testing.T, want, got []float64, tolerance float64, about ...any) {
	t.Helper()
	require.Len(t, got, len(want))
	for i := range want {
		if !(math.Abs(want[i]-got[i]) <= tolerance) {
			t.Fatalf("%+v: entry %d is %g, not %g: off by %g", about, i, got[i], want[i], got[i]-want[i])
		}
	}
}

func largest(x []float64) float64 { return floats.Norm(x, math.Inf(1)) }

func orthogonal(r *rand.Rand, d int) *mat.Dense {
	var (
		qr mat.QR
		q  mat.Dense
	)
	qr.Factorize(mat.NewDense(d, d, normal(r, d*d)))
	qr.QTo(&q)
	return &q
}

// withSpectrum is Q diag(f(values)) Qᵀ, symmetric to the last bit. A nil f changes nothing.
func withSpectrum(q *mat.Dense, values []float64, f func(float64) float64) []float64 {
	var scaled, m mat.Dense
	scaled.Apply(func(_, j int, v float64) float64 {
		if f != nil {
			return v * f(values[j])
		}
		return v * values[j]
	}, q)
	m.Mul(&scaled, q.T())
	mirrorGo(m.RawMatrix().Data, 1, len(values))
	return m.RawMatrix().Data
}

func symmetric(r *rand.Rand, n, d int) []float64 {
	x := normal(r, n*d*d)
	mirrorGo(x, n, d)
	return x
}
