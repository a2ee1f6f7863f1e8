package vi

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A sample stands for a Gaussian q, by importance sampling with a defensive mixture (Hesterberg, 1995). Draws of q
// alone will not do: a steep wall four deviations away can rule the bound, and yet meets one draw in 30,000. So in q's
// coordinates a sample has n₀ draws of N(0, I), a few of wider Gaussians, which scout for walls, and some around each
// wall that is known. With nₖ draws of each ρₖ, the weight of a draw is
//
//	w(z) ∝ N(z; 0, I) / Σ nₖ ρₖ(z).
type sample struct {
	comparison // its draws 2i and 2i+1 are a pair, whose errors do not add up as independent ones do
	q          Gaussian
	weights    []float64 // they add up to 1
}

// scoutScales are the standard deviations of the scouts. The last must reach the wall of a density such as
// exp(−eˣ − x²/2e4), which the best Gaussian keeps 12 deviations away.
var scoutScales = []float64{1.5, 2.5, 4, 7, 12}

const (
	pairsPerScout = 4  // pairs of q's own draws, for each pair of scouts
	mostScouts    = 32 // pairs in a sample; in many dimensions they have no weight, and more would be wasted
)

// A plan is the number of pairs that a sample has from each source.
type plan struct {
	own, scouts, atEachWall int
	walls                   [][]float64 // their centres
}

// planFor shares out about so many calls, or more if that is needed for a pair at each wall.
func planFor(calls int, walls [][]float64) plan {
	p := plan{walls: walls, own: calls / 2}
	if len(walls) > 0 {
		p.atEachWall = max(1, p.own/2/len(walls))
		p.own /= 2
	}
	p.scouts = min(max(1, p.own/(pairsPerScout+1)), mostScouts)
	p.own = max(2, p.own-p.scouts)
	return p
}

// planWithin is planFor without the weakest walls, if there are too few calls for all.
func planWithin(calls int, walls [][]float64) plan {
	return planFor(calls, walls[:min(len(walls), calls/4)])
}

func (p plan) calls() int { return 2 * (p.own + p.scouts + p.atEachWall*len(p.walls)) }

// sample evaluates the draws of a plan, of which own are those of q itself.
func (t *target) sample(q Gaussian, p plan, own batch.Matrices, random *rand.Rand) sample {
	d := len(q.Mean)
	scouts := evenPairs(p.scouts, d, random)
	first := random.IntN(len(scoutScales))
	for i := range scouts.Rows {
		floats.Scale(scoutScales[(first+i/2)%len(scoutScales)], dense.Row(scouts, i))
	}

	rows := slices.Concat(own.Data, scouts.Data)
	for _, centre := range p.walls {
		rows = append(rows, pairsAround(centre, p.atEachWall, random).Data...)
	}

	z := batch.Of(rows, 1, len(rows)/d, d)
	return sample{comparison: t.compare(q, z), q: q, weights: p.weights(z)}
}

// weights returns w(z) for each row.
func (p plan) weights(z batch.Matrices) []float64 {
	weights := make([]float64, z.Rows)
	perScale := float64(p.scouts) / float64(len(scoutScales))
	for i := range weights {
		draw := dense.Row(z, i)
		square := floats.Dot(draw, draw)

		mixture := float64(p.own) // Σ nₖ ρₖ(z) / N(z; 0, I)
		for _, scale := range scoutScales {
			mixture += perScale * math.Exp(square*(1-1/(scale*scale))/2-float64(z.Cols)*math.Log(scale))
		}
		for _, centre := range p.walls {
			mixture += float64(p.atEachWall) * math.Exp(floats.Dot(centre, draw)-floats.Dot(centre, centre)/2)
		}
		weights[i] = 1 / mixture
	}
	floats.Scale(1/floats.Sum(weights), weights)
	return weights
}

// evenPairs returns pairs of opposite draws of N(0, I), in which the skew of p cancels. They are a Latin hypercube
// (McKay, Beckman and Conover, 1979): each coordinate has one draw in each of so many equally likely intervals.
func evenPairs(pairs, d int, random *rand.Rand) batch.Matrices {
	z := batch.New(1, 2*pairs, d)
	for j := range d {
		for i, interval := range random.Perm(pairs) {
			x := normalWithin(interval, 2*pairs, random)
			if random.IntN(2) == 0 {
				x = -x
			}
			dense.Row(z, 2*i)[j] = x
			dense.Row(z, 2*i+1)[j] = -x
		}
	}
	return z
}

// pairsAround returns pairs of draws of N(centre, I). Across the wall at that centre they are evenly spread. Along it
// the two of a pair are opposite, so that the wall's push does not turn q by chance.
func pairsAround(centre []float64, pairs int, random *rand.Rand) batch.Matrices {
	normal := unitVector(centre)
	z := evenPairs(pairs, len(centre), random)
	for i := range z.Rows {
		draw := dense.Row(z, i)
		across := normalWithin(i, z.Rows, random)
		floats.AddScaled(draw, across-floats.Dot(draw, normal), normal)
		floats.Add(draw, centre)
	}
	return z
}

// normalWithin returns a draw of N(0, 1) from interval i of n that are equally likely.
func normalWithin(i, n int, random *rand.Rand) float64 {
	const edge = 0x1p-53 // the quantiles of 0 and 1 are infinite
	chance := (float64(i) + random.Float64()) / float64(n)
	return mathext.NormalQuantile(min(max(chance, edge), 1-edge))
}

// median is that under q of a figure for each draw.
func (s sample) median(figures []float64) float64 {
	figures, weights := slices.Clone(figures), slices.Clone(s.weights)
	stat.SortWeighted(figures, weights)
	return stat.Quantile(0.5, stat.Empirical, figures, weights)
}
