package tasks

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// Clustering returns a problem for each class of the SPD matrices x: to find the centre M with the
// least mean squared affine-invariant distance ‖logm(X^-½ M X^-½)‖² to the samples X of the class.
// The weights are the classes' shares, so the loss of [Family.Problem] is the mean over all samples.
//
// Classes are numbered from 0 without gaps. A mini-batch draws batchSize / classes samples, and at
// least one, from each class with replacement; the family's Batch is the number drawn.
func Clustering(x batch.Matrices, class []int, batchSize int) (Family, error) {
	if x.N == 0 {
		return Family{}, fault.Inputf("there are no matrices to cluster")
	}
	if err := cmp.Or(validateDim(x.Rows), validateClasses(class, x.N, "matrices"), validateBatch(batchSize, 1, maxBatch)); err != nil {
		return Family{}, err
	}
	for k, c := range slices.Compact(slices.Sorted(slices.Values(class))) {
		if c != k {
			return Family{}, fault.Inputf("no matrix has class %d; number the classes from 0 without gaps", k)
		}
	}
	if err := spd.Validate(x); err != nil {
		return Family{}, err
	}

	full := groupByClass(x, class)
	each := max(1, batchSize/len(full.classes))
	f := Family{
		Name: "clustering", Dim: x.Rows, Members: len(full.classes), Samples: x.N, Batch: each * len(full.classes),
		Fingerprint: fingerprint(x.Data, "clustering", class, each),
		Start:       full.start,
		Optimum:     sync.OnceValue(full.optimum),
		Full:        func() Sample { return full },
		Draw:        func(key uint64) Sample { return clustering{full.all, full.classes, each, key} },
	}
	for _, samples := range full.classes {
		f.Weights = append(f.Weights, float64(samples.N)/float64(x.N))
	}
	return f, nil
}

// groupByClass copies the matrices in order of class, and returns the loss on all of them.
func groupByClass(x batch.Matrices, class []int) clustering {
	order := num.Sequence(0, x.N)
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(class[i], class[j]) })
	c := clustering{all: x.Take(order)}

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

// clustering is the loss of a batch: all samples if drawn is 0, or else that many from each class.
// A class's draw depends on the key and the class alone, so it is made only where it is needed.
type clustering struct {
	all     batch.Matrices
	classes []batch.Matrices // the parts of all
	drawn   int
	key     uint64
}

// draws returns the stream that picks the samples of class k, from its j-th on.
func (c clustering) draws(k, j int) stream { return stream(Key(c.key, uint64(k)) + uint64(j)*golden) }

// pick returns the place in class k of its j-th sample in the batch.
func (c clustering) pick(k, j int) int {
	if c.drawn == 0 {
		return j
	}
	random := c.draws(k, j)
	return random.below(c.classes[k].N)
}

// count returns the number of samples that class k has in the batch.
func (c clustering) count(k int) int {
	if k >= len(c.classes) {
		return 0
	}
	return cmp.Or(c.drawn, c.classes[k].N)
}

// samples returns the batch's samples from up to to of class k, in buffer if they must be gathered.
func (c clustering) samples(buffer batch.Matrices, k, from, to int) batch.Matrices {
	all := c.classes[k]
	if c.drawn == 0 {
		return all.Slice(from, to)
	}
	size := all.Rows * all.Cols
	random := c.draws(k, from)
	for i := range to - from {
		j := random.below(all.N)
		copy(buffer.Data[i*size:], all.Data[j*size:(j+1)*size])
	}
	return buffer.Slice(0, to-from)
}

// Losses whitens each sample by its centre M = LL'. With W = L⁻¹XL⁻ᵀ the loss is the mean of
// ‖logm W‖² and the gradient is −2 L⁻ᵀ mean(logm W) L⁻¹, so a sample costs one eigenproblem.
func (c clustering) Losses(loss []float64, gradient, x Point, members []int) {
	grad, m := gradient.Matrices, x.Matrices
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
func (c clustering) meanLogs(squares []float64, mean, z batch.Matrices, members []int) {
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

// spectra visits the eigenvalues of W = ZXZ', their logarithms and, if wanted, the eigenvectors, for some samples
// of members[i] at a time. It queues the samples of several members, so that the eigensolver's vector lanes are full
// however few a member has.
func (c clustering) spectra(z batch.Matrices, members []int, wantVectors bool, visit func(i int, values, logs []float64, vectors batch.Matrices)) {
	s := work.Borrow()
	defer s.Release()
	d := z.Rows
	room := max(1, 2*cacheFloats/(d*d))
	if d <= 64 {
		room = (room + 15) &^ 15
	}
	gathered, whitened, values, logs := matricesFrom(s, room, d, d), matricesFrom(s, room, d, d), s.Floats(room*d), s.Floats(room*d)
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
			_ = batch.SymEig(values[:queued*d], vectors(0, queued), whitened.Slice(0, queued)) // a failure leaves NaN for that sample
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
			batch.Congruence(whitened.Slice(queued, queued+n), c.samples(gathered, k, from, from+n), z.Slice(i, i+1).T())
			runs, queued = append(runs, run{i, queued, queued + n}), queued+n
		}
	}
	flush()
}

// start returns the arithmetic mean of each class.
func (c clustering) start() Point {
	d := c.classes[0].Rows
	start := batch.New(len(c.classes), d, d)
	for k, samples := range c.classes {
		for i := range samples.N {
			floats.AddScaled(start.At(k), 1/float64(samples.N), samples.At(i))
		}
	}
	batch.Symmetrize(start, start)
	return Point{Matrices: start}
}

// optimum returns the mean squared distance of all samples to their class's exact mean, or NaN if the
// samples are too ill-conditioned for a mean to be found.
func (c clustering) optimum() float64 {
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
