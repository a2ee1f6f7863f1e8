package kernel

import (
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
)

// batched is every kernel that maps n d×d matrices x to as many results.
func batched(d int, shared []float64) map[string]func(dst, x []float64, n int) {
	product := func(p Product) func(dst, x []float64, n int) {
		p.Rows = d
		p.Cols = d
		p.Inner = d
		return func(dst, x []float64, n int) {
			p.N = n
			if p.SharedB {
				p.Mul(dst, x, shared)
			} else {
				p.Mul(dst, x, x)
			}
		}
	}
	values := make([]float64, 64*d)
	return map[string]func(dst, x []float64, n int){
		"mul":            product(Product{}),
		"mul shared":     product(Product{SharedB: true}),
		"mul transposed": product(Product{TransB: true, Symmetric: true}),
		"congruence": func(dst, x []float64, n int) {
			p := Product{N: n, Rows: d, Cols: d, Inner: d, SharedA: true, TransA: true}
			p.Congruence(dst, x, shared)
		},
		"dot": func(dst, x []float64, n int) {
			p := Product{N: n, Rows: 1, Cols: 1, Inner: d * d, SharedA: true, SharedB: n == 1, SharedC: n == 1}
			p.Mul(values, shared, x)
			ScaleEach(dst, values[:n], x)
		},
		"symmetrize":      func(dst, x []float64, n int) { Symmetrize(dst, x, n, d) },
		"expm":            func(dst, x []float64, n int) { Expm(dst, x, n, d) },
		"expm derivative": func(dst, x []float64, n int) { ExpmDerivative(dst, x, x, n, d) },
		"bound":           func(dst, x []float64, n int) { copy(dst, x); Bound(dst, n, d, 2) },
		"cholesky":        func(dst, x []float64, n int) { Cholesky(dst, x, n, d) },
		"invert":          func(dst, x []float64, n int) { InvertLower(dst, x, n, d) },
		"vectors":         func(dst, x []float64, n int) { SymEig(values, dst, x, n, d) },
		"spectral": func(dst, x []float64, n int) {
			SymEig(values, nil, x, n, d)
			Spectral(dst, x, values, n, d, d, false)
		},
	}
}

func TestAResultDoesNotDependOnItsNeighbours(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, d := range sizes(14, 22, 33) {
			const n = 37
			size, x := d*d, symmetric(r, n, d)
			for i := range n {
				m := x[i*size:][:size]
				for j := range d {
					m[j*d+j] += float64(i % 3 * d)
				}
				floats.Scale([]float64{1, 1e-3, 0.1, 0, 1e200}[i%5], m)
			}
			x[2*size], x[18*size-d] = math.NaN(), math.Inf(1)
			for name, kernel := range batched(d, normal(r, size)) {
				together, alone := junk(t, n*size), junk(t, size)
				kernel(together, x, n)
				for i := range n {
					kernel(alone, x[i*size:][:size], 1)
					require.True(t, floats.Same(alone, together[i*size:][:size]), "%s, size %d, matrix %d", name, d, i)
				}
				require.True(t, floats.HasNaN(together[2*size:][:size]), "%s, size %d", name, d)
			}
		}
	})
}

func TestNothingIsAllocatedOnceWarm(t *testing.T) {
	info, ok := debug.ReadBuildInfo()
	if ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector empties pools at random")
	}
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, d := range []int{2, 5, 22, 50} {
			x, dst := symmetric(r, 3, d), make([]float64, 3*d*d)
			for name, kernel := range batched(d, x) {
				require.Zero(t, testing.AllocsPerRun(20, func() { kernel(dst, x, 3) }), "%s, size %d", name, d)
			}
		}
	})
}
