package pick

import (
	"cmp"
	"context"

	"gonum.org/v1/gonum/floats"
)

// Seeds chooses k samples by greedy k-means++ (Arthur and Vassilvitskii, 2007). Each is the one, of a few candidates,
// that leaves the least sum of squared distances to the seeds. draw gives the candidates from those squares, which are
// nil at first, and squares gives every sample's to one.
func Seeds(
	ctx context.Context, k int, draw func(chosen int, nearest []float64) []int, squares func(to int) ([]float64, error),
) (seeds []int, err error) {
	const tie = 1 - 1e-9 // rounding must not break one
	var nearest []float64
	for len(seeds) < k {
		var best struct {
			seed    int
			nearest []float64
			total   float64
		}
		for _, candidate := range draw(len(seeds), nearest) {
			trial, err := squares(candidate)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			for i, square := range nearest {
				trial[i] = min(trial[i], square)
			}

			if total := floats.Sum(trial); best.nearest == nil || total < best.total*tie {
				best.seed = candidate
				best.nearest, best.total = trial, total
			}
		}
		seeds = append(seeds, best.seed)
		nearest = best.nearest
	}
	return seeds, nil
}
