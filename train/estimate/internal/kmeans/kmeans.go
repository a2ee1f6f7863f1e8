// Package kmeans clusters matrices by Lloyd's iteration: it puts each with its nearest centre, and moves each centre to
// the mean of its own, until none changes its cluster.
package kmeans

import (
	"cmp"
	"context"
	"hash/maphash"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/pieces"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/means"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// Options are those of estimate.KMeans.
type Options struct {
	Clusters           int
	Metric             spd.Metric
	Restarts, MaxSteps int
	Seed               uint64
}

// A Partition is the state of one start.
type Partition struct {
	Centres   batch.Matrices
	Cluster   []int
	Gaps      []float64 // from each matrix to its centre
	Steps     int
	Converged bool
}

// Memory estimates the work on n forms of size d.
func (o Options) Memory(n, d int) float64 {
	return pieces.CopyMemory(n, d) + means.Memory(n, d) + memory.Table(n, 6+min(o.Clusters, n))
}

// Fit returns the best of the starts, with the clusters in the order of their first matrices.
func (o Options) Fit(ctx context.Context, x spd.Matrices) (Partition, error) {
	const tie = 1 - 1e-9 // rounding must not choose among equal partitions
	if err := o.check(ctx, x); err != nil {
		return Partition{}, err
	}

	var best Partition
	for start := range cmp.Or(o.Restarts, 5) {
		p, err := o.lloyd(ctx, x, rand.New(rand.NewPCG(o.Seed, uint64(start))))
		if err != nil {
			return Partition{}, err
		}
		if start == 0 || floats.Norm(p.Gaps, 2) < tie*floats.Norm(best.Gaps, 2) {
			best = p
		}
	}
	best.renumber()
	return best, nil
}

func (o Options) check(ctx context.Context, x spd.Matrices) error {
	distinct, err := countDistinct(ctx, x, o.Clusters)
	switch {
	case err != nil:
		return err
	case o.Restarts < 0 || o.MaxSteps < 0:
		return fault.Inputf("the restarts (%d) and the step limit (%d) must not be negative", o.Restarts, o.MaxSteps)
	case o.Clusters < 1 || o.Clusters > distinct:
		return fault.Inputf("cannot make %d clusters of %d different matrices; ask for 1 to %[2]d",
			o.Clusters, distinct)
	}
	return nil
}

// countDistinct may stop once it has found enough, if that is any.
func countDistinct(ctx context.Context, x spd.Matrices, enough int) (int, error) {
	seen, seed := map[uint64]bool{}, maphash.MakeSeed()
	err := x.Pieces(ctx, func(_ int, piece batch.Matrices) error {
		for i := 0; i < piece.N && (len(seen) < enough || enough < 1); i++ {
			var h maphash.Hash
			h.SetSeed(seed)
			for _, v := range piece.At(i) {
				maphash.WriteComparable(&h, v)
			}
			seen[h.Sum64()] = true
		}
		return nil
	})
	return len(seen), err
}

// seed returns the first centres, by k-means++.
func (o Options) seed(ctx context.Context, x spd.Matrices, random *rand.Rand) (batch.Matrices, error) {
	const tries = 3 // for each seed
	n := x.Len()
	draw := func(_ int, nearest []float64) (candidates []int) {
		if nearest == nil {
			return []int{random.IntN(n)}
		}
		totals := floats.CumSum(make([]float64, n), nearest)
		for range tries {
			i, _ := slices.BinarySearch(totals, random.Float64()*totals[n-1])
			candidates = append(candidates, min(i, n-1))
		}
		return candidates
	}

	var unit float64 // which keeps the squares in range
	squares := func(to int) ([]float64, error) {
		distances, _, err := x.Distances(ctx, o.Metric, x.Select([]int{to}))
		if err != nil {
			return nil, err
		}
		gaps := distances.RawMatrix().Data
		unit = cmp.Or(unit, floats.Max(gaps), 1)
		floats.Scale(1/unit, gaps)
		return floats.MulTo(gaps, gaps, gaps), nil
	}

	seeds, err := pick.Seeds(ctx, o.Clusters, draw, squares)
	if err != nil {
		return batch.Matrices{}, err
	}
	centres, err := x.Select(seeds).Whole(ctx)
	return centres.Forms(), err
}

func (o Options) lloyd(ctx context.Context, x spd.Matrices, random *rand.Rand) (p Partition, err error) {
	if p.Centres, err = o.seed(ctx, x, random); err != nil {
		return p, err
	}

	previous := make([][]int, o.Clusters)
	for ; ; p.Steps++ {
		distances, _, err := x.Distances(ctx, o.Metric, x.With(p.Centres))
		if err != nil {
			return p, err
		}
		p.assign(distances)
		members := pick.Members(p.Cluster, o.Clusters)
		p.Converged = slices.EqualFunc(members, previous, slices.Equal)
		if p.Converged || p.Steps == cmp.Or(o.MaxSteps, 300) {
			return p, nil
		}

		err = means.Each(ctx, x, o.Clusters, func(k int) error {
			if slices.Equal(members[k], previous[k]) {
				return nil
			}
			return o.move(ctx, p.Centres.Slice(k, k+1), x.Select(members[k]))
		})
		if err != nil {
			return p, err
		}
		previous = members
	}
}

// move takes a centre to the mean of its members, which is sought from where it stands unless that is singular.
func (o Options) move(ctx context.Context, centre batch.Matrices, members spd.Matrices) error {
	from := spd.MeanOptions{Metric: o.Metric}
	if !o.Metric.AllowsSingular() || spd.Validate(centre) == nil {
		from.Start = centre.Sym(0)
	}
	mean, err := means.Of(ctx, members, from)
	copy(centre.Data, mean.Data)
	return err
}

// assign puts each matrix with its nearest centre. A cluster left empty takes the worst-placed matrix that
// another can spare.
func (p *Partition) assign(distances *mat.Dense) {
	n, k := distances.Dims()
	p.Cluster, p.Gaps = make([]int, n), make([]float64, n)
	size := make([]int, k)
	place := func(i, cluster int) {
		p.Cluster[i], p.Gaps[i] = cluster, distances.At(i, cluster)
		size[cluster]++
	}
	for i := range n {
		place(i, floats.MinIdx(distances.RawRowView(i)))
	}

	for cluster := range k {
		if size[cluster] > 0 {
			continue
		}
		worst := -1
		for i, own := range p.Cluster {
			if size[own] > 1 && (worst < 0 || p.Gaps[i] > p.Gaps[worst]) {
				worst = i
			}
		}
		size[p.Cluster[worst]]--
		place(worst, cluster)
	}
}

func (p *Partition) renumber() {
	var order []int
	for i, cluster := range p.Cluster {
		if !slices.Contains(order, cluster) {
			order = append(order, cluster)
		}
		p.Cluster[i] = slices.Index(order, cluster)
	}
	p.Centres = p.Centres.Take(order)
}
