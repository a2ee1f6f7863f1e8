package gmm

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/sampleuv"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

const (
	lloydSteps = 10
	// smallTable is the most rows that are not worth sampling.
	smallTable = 8192
	// startPenalty keeps a component alive while it has few rows: at its start, and on a sample.
	startPenalty = 0.01
)

// sampleRows is how many rows are enough to find a start, and to tell a good one from a poor one.
func sampleRows(n, d, k int) int {
	least := k * (d + 1) // for covariances of full rank
	return min(n, max(smallTable, 4*least, min(40*least, n/8)))
}

// sample returns that many random rows of x, or x itself.
func sample(x *mat.Dense, rows int, random *rand.Rand) *mat.Dense {
	n, d := x.Dims()
	if rows == n {
		return x
	}
	part := mat.NewDense(rows, d, nil)
	for i := 0; rows > 0; i++ {
		if random.IntN(n-i) < rows {
			rows--
			part.SetRow(rows, x.RawRowView(i))
		}
	}
	return part
}

// start fits a Gaussian to each cluster that k-means finds among the rows of o. Whitened rows give the same
// clusters however the data are turned. In many columns they also hide clusters that standardised ones show.
func (s *survey) start(ctx context.Context, o *objective, k int, whitened bool, random *rand.Rand) (Model, error) {
	rows := s.standardised(o.x, whitened)
	centres, err := seeds(ctx, rows, k, random)
	if err != nil {
		return Model{}, err
	}
	cluster := make([]int, rows.N)
	for range lloydSteps {
		if ctx.Err() != nil || !lloyd(cluster, centres, rows) {
			break
		}
	}
	return s.fitClusters(ctx, o, pick.Members(cluster, k))
}

// seeds chooses k rows by greedy k-means++.
func seeds(ctx context.Context, rows batch.Matrices, k int, random *rand.Rand) (batch.Matrices, error) {
	n, norms := rows.N, batch.New(rows.N, 1, 1)
	batch.Mul(norms, rows, rows.T())
	draw := func(chosen int, nearest []float64) (candidates []int) {
		if nearest == nil {
			nearest = slices.Repeat([]float64{1}, n)
		}
		weighted := sampleuv.NewWeighted(nearest, random)
		for range min(chosen+1, 2+int(math.Log(float64(k)))) {
			at, ok := weighted.Take()
			if !ok {
				at = random.IntN(n) // every row is a seed already
			}
			candidates = append(candidates, at)
		}
		return candidates
	}

	chosen, err := pick.Seeds(ctx, k, draw, func(to int) ([]float64, error) {
		squares := dense.Product(batch.Of(rows.Data, 1, n, rows.Cols), rows.Slice(to, to+1).T(), batch.Mul).Data
		for i, product := range squares {
			squares[i] = max(0, norms.Data[i]+norms.Data[to]-2*product)
		}
		return squares, nil
	})
	return rows.Take(chosen), err
}

// standardised returns each row as a matrix of its own. It takes off the mean, since distances are then taken from
// inner products.
func (s *survey) standardised(x *mat.Dense, whitened bool) batch.Matrices {
	n, d := x.Dims()
	means, root := s.bulk.Gaussians()
	rows := batch.New(n, 1, d)
	for i := range n {
		floats.Div(floats.SubTo(rows.At(i), x.RawRowView(i), means.RawRowView(0)), s.spread)
	}
	if !whitened {
		return rows
	}

	for j, spread := range s.spread {
		floats.Scale(1/spread, dense.Row(root, j))
	}
	inverse, table := root.Clone(), batch.Of(rows.Data, 1, n, d)
	batch.InvertLower(inverse, root)
	batch.Mul(table, table.Clone(), inverse.T())
	return rows
}

// fitClusters is a step of EM from copies of the bulk's Gaussian, in which each has only the rows of its cluster.
func (s *survey) fitClusters(ctx context.Context, o *objective, members [][]int) (Model, error) {
	k, d := len(members), len(s.spread)
	moments := batch.New(k, d+1, d+1)
	for c, index := range members {
		if index == nil {
			continue
		}
		rows := mat.NewDense(len(index), d, nil)
		for to, from := range index {
			rows.SetRow(to, o.x.RawRowView(from))
		}
		_, moment, err := newPass(s.bulk, rows).sums(ctx, true)
		if err != nil {
			return Model{}, err
		}
		copy(moments.At(c), moment.Data)
	}

	copies := Model{
		Centre:  s.bulk.Centre,
		Weights: slices.Repeat([]float64{1 / float64(k)}, k),
		Factors: batch.Of(slices.Repeat(s.bulk.Factors.Data, k), k, d+1, d+1),
	}
	return o.penalise(copies, newPass(copies, o.x).inverse, 0, moments).maximise(), nil
}

// lloyd gives each row to its nearest centre and moves the centres. It reports whether any row changed.
func lloyd(cluster []int, centres, rows batch.Matrices) (changed bool) {
	const tie = 1e-12 // which rounding must not break
	k, d := centres.N, centres.Cols
	products, norms := batch.New(1, rows.N, k), batch.New(k, 1, 1)
	batch.Mul(products, batch.Of(rows.Data, 1, rows.N, d), batch.Of(centres.Data, 1, k, d).T())
	batch.Mul(norms, centres, centres.T())

	sums, counts := batch.New(k, 1, d), make([]float64, k)
	for i := range cluster {
		least, nearest := math.Inf(1), 0
		for c, norm := range norms.Data {
			// This is the squared distance less the row's own square, which is the same for every centre.
			if distance := norm - 2*products.Data[i*k+c]; distance < least-tie {
				least, nearest = distance, c
			}
		}
		changed = changed || cluster[i] != nearest
		cluster[i] = nearest
		floats.Add(sums.At(nearest), rows.At(i))
		counts[nearest]++
	}

	for c, count := range counts {
		if count > 0 {
			floats.ScaleTo(centres.At(c), 1/count, sums.At(c))
		}
	}
	return changed
}
