package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

func TestArithmeticMatchesGonum(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for n := range 80 {
			a := normal(r, n)
			b := normal(r, n)
			want := make([]float64, n)
			got := junk(t, n)
			Add(got, a, b)
			near(t, floats.AddTo(want, a, b), got, 0, n)
			Hadamard(got, a, b)
			near(t, floats.MulTo(want, a, b), got, 0, n)
			Scale(got, 3, a)
			near(t, floats.ScaleTo(want, 3, a), got, 0, n)
			Axpy(got, -2, b)
			near(t, floats.AddScaledTo(want, want, -2, b), got, 0, n)
			near(t, []float64{floats.Dot(a, b)}, []float64{Dot(a, b)}, 1e-13, n)
		}
	})
}

func TestBlockwiseArithmetic(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, size := range sizes(70) {
			for _, n := range []int{1, 2, 11} {
				a := normal(r, n*size)
				b := normal(r, n*size)
				factors := normal(r, n)
				scaled, dots := junk(t, n*size), junk(t, n)
				ScaleEach(scaled, factors, a)
				DotEach(dots, a, b)
				for i, f := range factors {
					block := a[i*size:][:size]
					near(t, []float64{floats.Dot(block, b[i*size:][:size])}, dots[i:i+1], 1e-13, size)
					floats.Scale(f, block)
				}
				near(t, a, scaled, 0, size)
			}
		}
	})
}

func logistic(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func TestFunctionsAreWithinAFewUnitsInTheLastPlace(t *testing.T) {
	functions := []struct {
		name   string
		kernel func(dst, x []float64)
		want   func(float64) float64
		floor  float64
	}{
		// The standard library's Exp and Log are wrong at the ends of the range on amd64.
		{"exp", Exp, func(x float64) float64 { return math.Exp(x/2) * math.Exp(x/2) }, 1e-323},
		{"log", Log, func(x float64) float64 {
			if x < 1e-300 {
				return 2 * math.Log(math.Sqrt(x))
			}
			return math.Log(x)
		}, 0},
		{"sigmoid", Sigmoid, logistic, 1e-307},
		{"tanh", Tanh, math.Tanh, 1e-323},
	}
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		x := []float64{0, 1, math.NaN(), math.Inf(1), math.MaxFloat64, 5e-324, 1e-310, 708, 709.7, 709.9, 745, 746, 19,
			37}
		for range 4000 {
			x = append(x, 750*r.Float64(), 3*r.Float64(), 1+1e-3*r.NormFloat64(), math.Exp2(2000*r.Float64()-1000))
		}
		for _, v := range x {
			x = append(x, -v)
		}
		for _, f := range functions {
			got := junk(t, len(x))
			f.kernel(got, x)
			for i, v := range x {
				want := f.want(v)
				same := want == got[i] || math.IsNaN(want) && math.IsNaN(got[i])
				if !same && (math.IsInf(want, 0) || !(math.Abs(want-got[i]) <= 4*epsilon*math.Abs(want)+f.floor)) {
					t.Fatalf("%s(%g) is %g, not %g", f.name, v, got[i], want)
				}
			}
			for n := range 50 {
				part := junk(t, n)
				f.kernel(part, x[100+n:][:n])
				if !floats.Same(got[100+n:][:n], part) {
					t.Fatalf("%s depends on the position of a value among %d", f.name, n)
				}
			}
		}
	})
}

func TestLSTMMatchesItsFormulaAndFiniteDifferences(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, n := range sizes(45) {
			zx := normal(r, 4*n)
			zh := normal(r, 4*n)
			cPrev := normal(r, n)
			formula := func(j int, shift [5]float64) (c, h float64) {
				z := func(k int) float64 { return zx[k*n+j] + zh[k*n+j] + shift[k] }
				c = logistic(z(0))*(cPrev[j]+shift[4]) + logistic(z(1))*math.Tanh(z(3))
				return c, logistic(z(2)) * math.Tanh(c)
			}
			gates := junk(t, 4*n)
			c := junk(t, n)
			h := junk(t, n)
			tanhC := junk(t, n)
			LSTM(gates, c, h, tanhC, zx, zh, cPrev)
			for j := range n {
				wantC, wantH := formula(j, [5]float64{})
				near(t, []float64{wantC, wantH}, []float64{c[j], h[j]}, 1e-14, n)
			}

			for _, seeds := range [][2][]float64{
				{normal(r, n), normal(r, n)}, {nil, normal(r, n)}, {normal(r, n), nil},
			} {
				dz := junk(t, 4*n)
				dcPrev := junk(t, n)
				want := make([]float64, 5*n)
				LSTMBackward(dz, dcPrev, seeds[0], seeds[1], gates, tanhC, cPrev)
				dc, dh := append(seeds[0], make([]float64, n)...), append(seeds[1], make([]float64, n)...)
				for at := range want {
					var ahead, behind [5]float64
					ahead[at/n], behind[at/n] = 1e-5, -1e-5
					c1, h1 := formula(at%n, ahead)
					c0, h0 := formula(at%n, behind)
					want[at] = (dc[at%n]*(c1-c0) + dh[at%n]*(h1-h0)) / 2e-5
				}
				near(t, want, slices.Concat(dz, dcPrev), 1e-9, n)
			}
		}
	})
}
