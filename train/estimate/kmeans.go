package estimate

import (
	"cmp"
	"context"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/advice"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// KMeans fits [Clusters] by Lloyd's iteration from k-means++ starts.
type KMeans struct {
	Clusters  int // required
	Metric    spd.Metric
	Shrinkage float64 // as in [NearestMean]
	Restarts  int     // the starts, of which the best is kept; by default 5
	MaxSteps  int     // of each start; by default 300
	Seed      uint64
	Hermitian bool // as in [Classification]
}

// Clusters is the result of k-means. Its Classifier has the labels 0, 1, ..., in order of each cluster's
// first matrix.
type Clusters struct {
	*Classifier
	Labels    []string // of the matrices that were clustered
	Radius    float64  // the root mean square of the distances from those to their centres
	Inertia   float64  // the sum of those distances
	Steps     int
	Converged bool // no matrix changed its cluster in the last step
}

// A partition is the state of one start.
type partition struct {
	centres   batch.Matrices
	cluster   []int
	gaps      []float64 // from each matrix to its centre
	steps     int
	converged bool
}

// Fit clusters the matrices.
func (o KMeans) Fit(ctx context.Context, given Stack) (*Clusters, error) {
	stack := stackOf(given, o.Hermitian)
	if err := memory.Admit(ctx, o.memory(stack.Len(), stack.Forms().Rows), stack.Forms().Data); err != nil {
		return nil, err
	}
	prepared, removal, err := preparation{Shrinkage: o.Shrinkage, singular: o.Metric.AllowsSingular()}.fitted(ctx, stack, nil)
	if err != nil {
		return nil, err
	}
	x, notes, err := prepared.project(ctx, stack)
	if err != nil {
		return nil, err
	}
	switch distinct, err := countDistinct(ctx, x, o.Clusters); {
	case err != nil:
		return nil, err
	case o.Restarts < 0 || o.MaxSteps < 0:
		return nil, fault.Inputf("the restarts (%d) and the step limit (%d) must not be negative", o.Restarts, o.MaxSteps)
	case o.Clusters < 1 || o.Clusters > distinct:
		return nil, fault.Inputf("cannot make %d clusters of %d different matrices; ask for 1 to %[2]d", o.Clusters, distinct)
	}
	var best partition
	for start := range cmp.Or(o.Restarts, 5) {
		p, err := o.lloyd(ctx, x, rand.New(rand.NewPCG(o.Seed, uint64(start))))
		if err != nil {
			return nil, err
		}
		if start == 0 || floats.Norm(p.gaps, 2) < (1-1e-9)*floats.Norm(best.gaps, 2) {
			best = p
		}
	}
	return o.result(best, prepared, slices.Concat(notes, removal, advice.Settling(best.converged, best.steps))), nil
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

func (o KMeans) seed(ctx context.Context, x spd.Matrices, random *rand.Rand) (batch.Matrices, error) {
	draw := func(_ int, nearest []float64) (candidates []int) {
		if nearest == nil {
			return []int{random.IntN(x.Len())}
		}
		ends := floats.CumSum(make([]float64, x.Len()), nearest)
		for range 3 {
			i, _ := slices.BinarySearch(ends, random.Float64()*ends[x.Len()-1])
			candidates = append(candidates, min(i, x.Len()-1))
		}
		return candidates
	}
	var unit float64 // which keeps the squares in range
	seeds, err := pick.Seeds(ctx, o.Clusters, draw, func(to int) ([]float64, error) {
		distances, _, err := x.Distances(ctx, o.Metric, x.Select([]int{to}))
		if err != nil {
			return nil, err
		}
		gaps := distances.RawMatrix().Data
		unit = cmp.Or(unit, floats.Max(gaps), 1)
		floats.Scale(1/unit, gaps)
		return floats.MulTo(gaps, gaps, gaps), nil
	})
	if err == nil {
		x, err = x.Select(seeds).Whole(ctx)
	}
	return x.Forms(), err
}

func (o KMeans) lloyd(ctx context.Context, x spd.Matrices, random *rand.Rand) (p partition, err error) {
	if p.centres, err = o.seed(ctx, x, random); err != nil {
		return p, err
	}
	previous := make([][]int, o.Clusters)
	for ; ; p.steps++ {
		distances, _, err := x.Distances(ctx, o.Metric, x.With(p.centres))
		if err != nil {
			return p, err
		}
		p.assign(distances)
		members := pick.Members(p.cluster, o.Clusters)
		if p.converged = slices.EqualFunc(members, previous, slices.Equal); p.converged || p.steps == cmp.Or(o.MaxSteps, 300) {
			return p, nil
		}
		err = work.EachOn(ctx, threadsFor(x, o.Clusters), o.Clusters, func(_, k int) error {
			if slices.Equal(members[k], previous[k]) {
				return nil
			}
			from := spd.MeanOptions{Metric: o.Metric, Start: p.centres.Sym(k)}
			if o.Metric.AllowsSingular() && spd.Validate(p.centres.Slice(k, k+1)) != nil {
				from.Start = nil
			}
			mean, err := meanOf(ctx, x.Select(members[k]), from)
			copy(p.centres.At(k), mean.Data)
			return err
		})
		if err != nil {
			return p, err
		}
		previous = members
	}
}

// assign puts each matrix with its nearest centre. A cluster left empty takes the worst-placed matrix that
// another can spare.
func (p *partition) assign(distances *mat.Dense) {
	n, k := distances.Dims()
	p.cluster, p.gaps = make([]int, n), make([]float64, n)
	size := make([]int, k)
	for i := range n {
		c := floats.MinIdx(distances.RawRowView(i))
		p.cluster[i], p.gaps[i] = c, distances.At(i, c)
		size[c]++
	}
	for empty := slices.Index(size, 0); empty >= 0; empty = slices.Index(size, 0) {
		worst := -1
		for i, c := range p.cluster {
			if size[c] > 1 && (worst < 0 || p.gaps[i] > p.gaps[worst]) {
				worst = i
			}
		}
		size[p.cluster[worst]]--
		p.cluster[worst], p.gaps[worst], size[empty] = empty, distances.At(worst, empty), 1
	}
}

func (o KMeans) result(p partition, prepared preparation, notes []fault.Note) *Clusters {
	var order []int
	var names []string
	labels := make([]string, len(p.cluster))
	for i, c := range p.cluster {
		if !slices.Contains(order, c) {
			order, names = append(order, c), append(names, strconv.Itoa(len(names)))
		}
		labels[i] = names[slices.Index(order, c)]
	}
	settings, centres := classifierSettings{Metric: o.Metric, Classes: names, preparation: prepared}, prepared.of(p.centres.Take(order))
	return &Clusters{
		Classifier: &Classifier{method: ClassNearestMean, settings: settings, rule: nearest{centres, o.Metric}, notes: notes},
		Labels:     labels, Radius: floats.Norm(p.gaps, 2) / math.Sqrt(float64(len(labels))),
		Inertia: floats.Sum(p.gaps), Steps: p.steps, Converged: p.converged,
	}
}
