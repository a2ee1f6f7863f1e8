package paper

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/internal/splitmix"
)

// Clustering is the mean squared distance from each member's matrix to the samples of its class: to all of them if
// drawn is 0, or else to that many.
// A class's draw depends on the key and the class alone, so it is made only where it is needed.
type Clustering struct {
	all     batch.Matrices
	classes []batch.Matrices // the parts of all
	drawn   int
	key     uint64
}

// NewClustering copies the matrices in order of class, and returns the loss on all of them.
func NewClustering(x batch.Matrices, class []int) Clustering {
	order := num.Sequence(0, x.N)
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(class[i], class[j]) })
	c := Clustering{all: x.Take(order)}

	counts := make([]int, slices.Max(class)+1)
	for _, k := range class {
		counts[k]++
	}

	first := 0
	for _, n := range counts {
		c.classes = append(c.classes, c.all.Slice(first, first+n))
		first += n
	}
	return c
}

// Draw returns the loss on the mini-batch of a key, which has so many samples from each class.
func (c Clustering) Draw(each int, key uint64) Clustering {
	return Clustering{c.all, c.classes, each, key}
}

// Shares returns each class's of the samples.
func (c Clustering) Shares() (shares []float64) {
	for _, samples := range c.classes {
		shares = append(shares, float64(samples.N)/float64(c.all.N))
	}
	return shares
}

// draws returns the stream that picks the samples of class k, from its j-th on.
func (c Clustering) draws(k, j int) splitmix.Stream {
	return splitmix.Stream(splitmix.Key(c.key, uint64(k))).Skip(j)
}

// pick returns the place in class k of its j-th sample in the batch.
func (c Clustering) pick(k, j int) int {
	if c.drawn == 0 {
		return j
	}
	random := c.draws(k, j)
	return random.Below(c.classes[k].N)
}

// count returns the number of samples that class k has in the batch.
func (c Clustering) count(k int) int {
	if k >= len(c.classes) {
		return 0
	}
	return cmp.Or(c.drawn, c.classes[k].N)
}

// samples returns the batch's samples from up to to of class k, in buffer if they must be gathered.
func (c Clustering) samples(buffer batch.Matrices, k, from, to int) batch.Matrices {
	all := c.classes[k]
	if c.drawn == 0 {
		return all.Slice(from, to)
	}

	size := all.Rows * all.Cols
	random := c.draws(k, from)
	for i := range to - from {
		j := random.Below(all.N)
		copy(buffer.Data[i*size:], all.Data[j*size:(j+1)*size])
	}
	return buffer.Slice(0, to-from)
}

// Losses whitens each sample by its centre M = LL'. With W = L⁻¹XL⁻ᵀ the loss is the mean of
// ‖logm W‖² and the gradient is −2 L⁻ᵀ mean(logm W) L⁻¹, so a sample costs one eigenproblem.
func (c Clustering) Losses(loss []float64, grad, m batch.Matrices, members []int) {
	s := work.Borrow()
	defer s.Release()

	d := m.Rows
	inverse, mean := matricesFrom(s, m.N, d, d), matricesFrom(s, m.N, d, d)
	_ = batch.Cholesky(mean, m) // a failure leaves NaN in that factor, and so in that loss
	batch.InvertLower(inverse, mean)
	if grad.Data == nil {
		mean.Data = nil
	}

	c.meanLogs(loss, mean, inverse, members)
	if grad.Data != nil {
		batch.Congruence(grad, mean, inverse)
		floats.Scale(-2, grad.Data)
	}
	for i := range members {
		if !(loss[i] <= math.MaxFloat64) {
			setUndefined(loss, grad, i)
		}
	}
}

// meanLogs sets each member's mean of ‖logm W‖² and, unless mean has no data, of logm W, for W = ZXZ'.
func (c Clustering) meanLogs(squares []float64, mean, z batch.Matrices, members []int) {
	s := work.Borrow()
	defer s.Release()

	sum := matricesFrom(s, 1, z.Rows, z.Rows)
	clear(squares[:z.N])
	clear(mean.Data)
	c.spectra(z, members, mean.Data != nil, func(i int, _, logs []float64, vectors batch.Matrices) {
		share := 1 / float64(c.count(members[i]))
		squares[i] += share * floats.Dot(logs, logs)
		if mean.Data != nil {
			batch.Spectral(sum, vectors, logs)
			floats.AddScaled(mean.At(i), share, sum.Data)
		}
	})
}

// A visitor is shown the spectra of some samples of member i.
type visitor func(i int, values, logs []float64, vectors batch.Matrices)

// spectra visits the eigenvalues of W = ZXZ', their logarithms and, if wanted, the eigenvectors, for some samples
// of members[i] at a time. It queues the samples of several members, so that the eigensolver's vector lanes are full
// however few a member has.
func (c Clustering) spectra(z batch.Matrices, members []int, wantVectors bool, visit visitor) {
	s := work.Borrow()
	defer s.Release()

	d := z.Rows
	room := max(1, 2*cacheFloats/(d*d))
	if d <= 64 { // where the eigensolver takes matrices side by side
		room = (room + 15) &^ 15
	}
	gathered, whitened := matricesFrom(s, room, d, d), matricesFrom(s, room, d, d)
	values, logs := s.Floats(room*d), s.Floats(room*d)
	vectors := func(from, to int) (none batch.Matrices) { // they take the place of the gathered samples
		if wantVectors {
			return gathered.Slice(from, to)
		}
		return none
	}

	type run struct{ member, from, to int }
	runs, queued := make([]run, 0, 32), 0
	flush := func() {
		if queued > 0 {
			// a failure leaves NaN for that sample
			_ = batch.SymEig(values[:queued*d], vectors(0, queued), whitened.Slice(0, queued))
			batch.Log(logs[:queued*d], values[:queued*d])
		}
		for _, r := range runs {
			visit(r.member, values[r.from*d:r.to*d], logs[r.from*d:r.to*d], vectors(r.from, r.to))
		}
		runs, queued = runs[:0], 0
	}

	for i, k := range members {
		for from, all := 0, c.count(k); from < all; from += room {
			n := min(room, all-from)
			if queued+n > room || len(runs) == cap(runs) {
				flush()
			}
			samples := c.samples(gathered, k, from, from+n)
			batch.Congruence(whitened.Slice(queued, queued+n), samples, z.Slice(i, i+1).T())
			runs = append(runs, run{i, queued, queued + n})
			queued += n
		}
	}
	flush()
}

// Start returns the arithmetic mean of each class.
func (c Clustering) Start() batch.Matrices {
	d := c.classes[0].Rows
	start := batch.New(len(c.classes), d, d)
	for k, samples := range c.classes {
		for i := range samples.N {
			floats.AddScaled(start.At(k), 1/float64(samples.N), samples.At(i))
		}
	}
	batch.Symmetrize(start, start)
	return start
}

// Optimum returns the mean squared distance of all samples to their class's exact mean, or NaN if the
// samples are too ill-conditioned for a mean to be found.
func (c Clustering) Optimum() float64 {
	total, n := 0.0, 0
	for _, samples := range c.classes {
		mean, err := spd.Mean(context.Background(), samples, spd.MeanOptions{})
		if err != nil {
			return math.NaN()
		}
		total += mean.Variance * float64(samples.N)
		n += samples.N
	}
	return total / float64(n)
}
