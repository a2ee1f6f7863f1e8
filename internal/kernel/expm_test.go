package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// expmDerivative is the Daleckii–Krein formula.
func expmDerivative(q *mat.Dense, values, e []float64) []float64 {
	var m, out mat.Dense
	m.Product(q.T(), mat.NewDense(len(values), len(values), e), q)
	m.Apply(func(i, j int, v float64) float64 {
		top, gap := max(values[i], values[j]), -math.Abs(values[i]-values[j])
		if gap == 0 {
			return v * math.Exp(top)
		}
		return v * math.Exp(top) * math.Expm1(gap) / gap
	}, &m)
	out.Product(q, &m, q.T())
	return out.RawMatrix().Data
}

func TestExpmAndItsDerivativeMatchTheSpectrum(t *testing.T) {
	radii := []float64{0, 1e-200, 1e-9, 0.037, 0.1, 0.235, 0.7, 1.08, 1.1, 2, 9, 100}
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, d := range sizes(20, 32, 45) {
			n := len(radii)
			size := d * d
			q := orthogonal(r, d)
			var x, want, wantSlope []float64
			e := symmetric(r, n, d)
			for i, radius := range radii {
				values := normal(r, d)
				values[0] *= 30 * float64(d%2) // one eigenvalue far out makes the norm bound tight
				floats.Scale(radius/max(largest(values), 1e-9), values)
				x = append(x, withSpectrum(q, values, nil)...)
				want = append(want, withSpectrum(q, values, math.Exp)...)
				wantSlope = append(wantSlope, expmDerivative(q, values, e[i*size:][:size])...)
			}
			got, slope := junk(t, n*size), junk(t, n*size)
			Expm(got, x, n, d)
			ExpmDerivative(slope, x, e, n, d)
			for i, radius := range radii {
				part := func(x []float64) []float64 { return x[i*size:][:size] }
				tolerance := 32 * epsilon * (1 + radius)
				near(t, part(want), part(got), tolerance*floats.Norm(part(want), 2), d, radius)
				near(t, part(wantSlope), part(slope), tolerance*floats.Norm(part(wantSlope), 2), d, radius)
			}
			identity := make([]float64, size)
			setIdentity(identity, d)
			near(t, identity, got[:size], 0, d)
		}
	})
}

func TestExpmOfAHugeNegativeEigenvalue(t *testing.T) {
	onEachPath(t, func(t *testing.T, _ *rand.Rand) {
		got := junk(t, 4)
		Expm(got, []float64{-1e300, 0, 0, 0}, 1, 2)
		near(t, []float64{0, 0, 0, 1}, got, 0)
	})
}

func TestBoundMatchesItsFormulaAtAnyScale(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, d := range sizes(12, 33) {
			unit := symmetric(r, 1, d)
			var square mat.Dense
			square.Mul(mat.NewDense(d, d, unit), mat.NewDense(d, d, unit))
			for _, scale := range []float64{1e-300, 1e-3, 1, 1e5, 1e90, 1e200, 1e307} {
				got, want := slices.Clone(unit), slices.Clone(unit)
				floats.Scale(scale, got)
				floats.Scale(1/math.Hypot(1/scale, math.Sqrt(mat.Norm(&square, 2))/3), want)
				Bound(got, 1, d, 3)
				near(t, want, got, 8*epsilon*largest(want), d, scale)
			}
		}
	})
}
