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

func entries(d int, f func(i, j int) float64) []float64 {
	x := make([]float64, d*d)
	for at := range x {
		x[at] = f(at/d, at%d)
	}
	mirrorGo(x, 1, d)
	return x
}

// hardMatrices are the kinds that eigensolvers get wrong.
func hardMatrices(r *rand.Rand, d int) map[string][]float64 {
	q := orthogonal(r, d)
	spectrum := func(f func(i float64) float64) []float64 {
		values := make([]float64, d)
		for i := range values {
			values[i] = f(float64(i))
		}
		return withSpectrum(q, values, nil)
	}
	banded := func(diagonal, off func(i float64) float64) []float64 {
		return entries(d, func(i, j int) float64 {
			return map[int]float64{0: diagonal(float64(i)), 1: off(float64(j))}[i-j]
		})
	}
	graded := func(ratio float64) []float64 {
		top := max(0, math.Log(ratio)*float64(2*d-2))
		return entries(d, func(i, j int) float64 {
			return r.NormFloat64() * math.Exp(math.Log(ratio)*float64(i+j)-top)
		})
	}
	one, zero := func(float64) float64 { return 1 }, func(float64) float64 { return 0 }
	return map[string][]float64{
		"random":          symmetric(r, 1, d),
		"zero":            make([]float64, d*d),
		"identity":        banded(one, zero),
		"nearly identity": spectrum(func(i float64) float64 { return 1 + i*1e-15 }),
		"two values":      spectrum(func(i float64) float64 { return 1 - 2*math.Mod(i, 2) }),
		"ill-conditioned": spectrum(func(i float64) float64 { return math.Pow(1e-18, i/float64(d)) }),
		"ones":            entries(d, func(int, int) float64 { return 1 }),
		"hilbert":         entries(d, func(i, j int) float64 { return 1 / float64(i+j+1) }),
		"hollow":          banded(zero, one),
		"wilkinson":       banded(func(i float64) float64 { return math.Abs(i - float64(d/2)) }, one),
		"weakly coupled":  banded(zero, func(i float64) float64 { return math.Pow(1e-55, math.Mod(i, 4)) }),
		"graded down":     graded(1e-4),
		"graded up":       graded(1e4),
		"steeply graded":  graded(1e-40),
		"sparse":          entries(d, func(int, int) float64 { return float64(r.IntN(d+1) / d) }),
		"wild": entries(d, func(int, int) float64 {
			return r.NormFloat64() * math.Pow(1e-200, r.Float64())
		}),
	}
}

func checkSpectrum(t *testing.T, a, values, vectors []float64, about ...any) {
	t.Helper()
	d := len(values)
	require.True(t, slices.IsSorted(values), about)
	v, identity := mat.NewDense(d, d, vectors), make([]float64, d*d)
	setIdentity(identity, d)
	var gram mat.Dense
	gram.Mul(v, v.T())
	tolerance := epsilon * float64(16+2*d)
	near(t, identity, gram.RawMatrix().Data, tolerance, about...)
	near(t, a, withSpectrum(mat.DenseCopyOf(v.T()), values, nil), tolerance*largest(values), about...)
}

func TestSymEigOnHardMatricesAtAnyScale(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, d := range sizes(26, 32, 33, 65) {
			for kind, unit := range hardMatrices(r, d) {
				for _, scale := range []float64{1, 1e-300, 1e300} {
					a := floats.ScaleTo(make([]float64, d*d), scale/max(largest(unit), 1e-8), unit)
					values := junk(t, d)
					alone := junk(t, d)
					vectors := junk(t, d*d)
					SymEig(values, vectors, a, 1, d)
					checkSpectrum(t, a, values, vectors, kind, d, scale)
					SymEig(alone, nil, a, 1, d)
					near(t, values, alone, 0, kind, d, scale)
				}
			}
		}
		a := symmetric(r, 1, 150)
		values, vectors := junk(t, 150), slices.Clone(a)
		SymEig(values, vectors, vectors, 1, 150)
		checkSpectrum(t, a, values, vectors, "in place")
	})
}

// Sensors in different units give such matrices. The determinant is that of the scales, squared.
func TestSymEigKeepsTheSmallValuesOfBadlyScaledMatrices(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, d := range sizes(jacobiLimit) {
			scales, values := normal(r, d), make([]float64, d)
			unit := withSpectrum(orthogonal(r, d), scales, func(v float64) float64 {
				return math.Exp(v - floats.Sum(scales)/float64(d))
			})
			SymEig(values, nil, entries(d, func(i, j int) float64 {
				return unit[i*d+j] * math.Exp(10*(scales[i]+scales[j]))
			}), 1, d)
			Log(values, values)
			require.InDelta(t, 20*floats.Sum(scales), floats.Sum(values), 1e-11, d)
		}
	})
}

func TestCholeskyAndItsInverse(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, d := range sizes(40, 70, 150) {
			for _, scale := range []float64{1, 1e-290, 1e300} {
				a := withSpectrum(orthogonal(r, d), normal(r, d), func(float64) float64 { return scale })
				if scale == 1 {
					values := make([]float64, d+1)
					a = withSpectrum(orthogonal(r, d), floats.LogSpan(values, 1, 1e-12)[:d], nil)
				}
				l, w := junk(t, d*d), junk(t, d*d)
				require.Equal(t, -1, Cholesky(l, a, 1, d))
				InvertLower(w, l, 1, d)
				lower, identity := mat.NewDense(d, d, l), make([]float64, d*d)
				setIdentity(identity, d)
				var product mat.Dense
				product.Mul(mat.NewTriDense(d, mat.Lower, l), lower.T())
				near(t, a, product.RawMatrix().Data, 16*epsilon*scale, d, scale)
				product.Mul(lower, mat.NewDense(d, d, w))
				near(t, identity, product.RawMatrix().Data, 16*epsilon*largest(l)*largest(w), d, scale)

				a[d*d-1] = -scale
				require.Equal(t, 0, Cholesky(l, a, 1, d))
				require.True(t, math.IsNaN(l[0]))
			}
		}
	})
}
