package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMarginMatchesItsFormula(t *testing.T) {
	for _, name := range Paths() {
		t.Run(name, func(t *testing.T) {
			defer Use(name)()
			random := rand.New(rand.NewPCG(1, 1))
			numbers := func(n int) (x []float64) {
				for range n {
					x = append(x, random.Float64())
				}
				return x
			}
			for cols := 1; cols < 40; cols++ {
				rows, along := 1+cols%5, cols%2 == 0
				tile := numbers(2 * rows * cols)
				across := numbers(2 * cols)
				down := numbers(2 * rows)
				sums := make([]float64, 4*cols)
				want, wantSums := slices.Clone(tile), slices.Concat(make([]float64, 2*cols),
					slices.Repeat([]float64{1}, cols))
				for k := range rows * cols {
					j, i := k/cols, k%cols
					tile[k] = (down[2*j] + across[i] - 2*tile[k]) / 2
					s := down[2*j] + across[i] - 2*tile[k]
					gap := max(0, 1-math.Sqrt(s))
					want[k], wantSums[2*cols+i] = -3*gap/math.Sqrt(s), min(wantSums[2*cols+i], s-1e-6*down[2*j])
					if along && gap > 0 {
						want[k], gap = 1.5*(down[2*j+1]+across[cols+i]-2*tile[rows*cols+k])/math.Pow(s,
							1.5), math.Sqrt(0.5)
					}
					wantSums[i], wantSums[cols+i] = wantSums[i]+want[k], wantSums[cols+i]+gap*gap
				}
				Margin(tile, sums, across, down, 3, along)
				got := append(tile, sums[:3*cols]...)
				for k, v := range append(want, wantSums...) {
					assert.InDelta(t, v, got[k], 1e-14*(3+math.Abs(v)), cols)
					if v == 0 {
						assert.Zero(t, got[k])
					}
				}
			}
		})
	}
}
