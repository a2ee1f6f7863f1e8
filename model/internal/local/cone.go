package local

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// The squared pivots of Cholesky's method, at which a direction may have collapsed.
const (
	// smallPivot is a share of the largest pivot, or of its own entry. It counts only if the loss ignores the direction
	// too. Without it, a solver would have to shrink a direction long after the loss has stopped showing that.
	smallPivot = 1e-6
	// roundedPivot, for each row, is the share of its own entry that is little more than that entry's rounding error.
	// No difference can be taken in such a direction, however much the loss depends on it.
	roundedPivot = 1e-12
	// vanishedPivot is beyond any problem's scales. It is for a loss that falls to zero with the matrix, and so never
	// comes to ignore it.
	vanishedPivot = 1e-60
)

// A cone is the patch of one positive definite matrix, written as M = Σ b_i b_i' with the b_i from large to
// small. The coordinate (j, i), for i ≥ j, adds a multiple of b_i to b_j, so every change is relative.
//
// The last few b_i may have collapsed: they are negligible, and the loss would have them smaller still.
// Those stay as they are, but the others can turn towards them.
type cone struct {
	values  span
	units   []float64      // the roots of the reference's diagonal
	vectors batch.Matrices // row i is b_i
	share   []float64      // the square of each one's pivot, over the reference's entry
	own     []float64      // and over M's own
	rank    int            // the b_i that have not collapsed

	towards batch.Matrices // what the coordinates multiply: b_i, lengthened if it has collapsed
	moved   batch.Matrices // the first b_i at the point last moved to
}

// newCone factors the matrix by Cholesky's method, which units do not disturb.
func newCone(values span, origin, reference []float64, d int) *cone {
	c := &cone{values: values, vectors: batch.New(1, d, d), rank: d}
	for i := range d {
		c.units = append(c.units, math.Sqrt(values.of(reference)[i*d+i]))
	}

	for k, i := range batch.PivotedCholesky(c.vectors, c.matrix(origin), c.units) {
		root := c.vector(k)[i]
		c.share = append(c.share, root/c.units[i]*root/c.units[i])
		c.own = append(c.own, root/values.of(origin)[i*d+i]*root)
	}
	return c
}

func (c *cone) vector(i int) []float64 { return row(c.vectors, i) }

func (c *cone) hasCollapsed() bool { return c.rank < c.vectors.Rows }

func row(m batch.Matrices, i int) []float64 { return m.Data[i*m.Cols:][:m.Cols] }

func rows(m batch.Matrices, from, to int) batch.Matrices {
	return batch.Of(m.Data[from*m.Cols:to*m.Cols], 1, to-from, m.Cols)
}

func (c *cone) matrix(whole []float64) batch.Matrices {
	return batch.Of(c.values.of(whole), 1, c.vectors.Rows, c.vectors.Rows)
}

// slopes returns b'Gb for each b: what the loss would lose without it, to first order.
func (c *cone) slopes(euclidean []float64) []float64 {
	image, slopes := c.vectors.Clone(), make([]float64, c.vectors.Rows)
	batch.Mul(image, c.vectors, c.matrix(euclidean))
	for i := range slopes {
		slopes[i] = floats.Dot(row(image, i), c.vector(i))
	}
	return slopes
}

// negligible marks the b_i that are small, and matter neither to the loss nor beside rounding.
func (c *cone) negligible(slopes []float64, loss float64) []bool {
	largestShare, leastUnit := max(1, slices.Max(c.share)), slices.Min(c.units)

	marks := make([]bool, len(slopes))
	for i, slope := range slopes {
		small := min(c.share[i]/largestShare, c.own[i]) <= smallPivot
		ignored := math.Abs(slope) <= 10*LossNoise*math.Abs(loss)
		rounded := c.own[i] <= roundedPivot*float64(len(slopes))
		vanished := c.share[i]*max(1, leastUnit*leastUnit) <= vanishedPivot
		marks[i] = small && ignored || rounded || vanished
	}
	return marks
}

// resize sets this matrix of value to the one in which the marked b_i count so many times.
func (c *cone) resize(value []float64, marked func(i int) bool, times float64) {
	weights := slices.Repeat([]float64{1}, c.vectors.Rows)
	for i := range weights {
		if marked(i) {
			weights[i] = times
		}
	}

	batch.Spectral(c.matrix(value), c.vectors, weights)
	geometry.Lift(c.matrix(value))
}

// collapse puts the marked b_i last. A turn towards one has the unit that changes the loss by about its own
// size, or that is about a radian if that is less.
func (c *cone) collapse(marks []bool, slopes []float64, loss float64) {
	var kept, collapsed []int
	var largestShare float64
	for i, marked := range marks {
		if marked {
			collapsed = append(collapsed, i)
		} else {
			kept = append(kept, i)
			largestShare = max(largestShare, c.share[i])
		}
	}

	sorted := c.vectors.Clone()
	for to, from := range slices.Concat(kept, collapsed) {
		copy(row(sorted, to), c.vector(from))
	}
	c.vectors = sorted
	c.rank = len(kept)

	c.towards = sorted.Clone()
	for k, i := range collapsed {
		radian, wholeLoss := largestShare/c.share[i], math.Abs(loss/cmp.Or(slopes[i], underflowing))
		floats.Scale(math.Sqrt(max(1, min(radian, wholeLoss))), row(c.towards, c.rank+k))
	}

	c.moved = batch.New(1, c.rank, sorted.Cols)
	c.align()
}

// align turns the b_i that have not collapsed into M's eigenvectors, in the reference's units. The Hessian of
// many a loss is then nearly diagonal.
func (c *cone) align() {
	if c.rank == 0 {
		return
	}

	kept, turn := rows(c.vectors, 0, c.rank), batch.New(1, c.rank, c.rank)
	for i := range c.rank {
		floats.DivTo(row(c.moved, i), c.vector(i), c.units)
	}
	batch.MulSym(turn, c.moved, c.moved.T())
	floats.Scale(-1, turn.Data) // the largest first

	if batch.SymEig(make([]float64, c.rank), turn, turn) == nil {
		batch.Mul(c.moved, turn, kept)
		copy(kept.Data, c.moved.Data)
		copy(c.towards.Data, c.moved.Data)
	}
}

func (c *cone) size() int { return c.rank*c.vectors.Rows - c.rank*(c.rank-1)/2 }

// growth is the most by which v lengthens a b_i.
func (c *cone) growth(v []float64) (most float64) {
	for j := range c.rank {
		most = max(most, v[0])
		v = v[c.vectors.Rows-j:]
	}
	return most
}

// move takes the rows B to B + S, where the coordinates mix S from towards. It adds the change sym((2B + S)'S) to M, as
// building M anew would cost its last digits.
func (c *cone) move(value, v []float64) bool {
	if c.rank == 0 {
		return true
	}

	d, kept := c.vectors.Rows, rows(c.vectors, 0, c.rank)
	mix, step := batch.New(1, c.rank, d), batch.New(1, c.rank, d)
	for j := range c.rank {
		v = v[copy(row(mix, j)[j:], v):]
	}
	batch.Mul(step, mix, c.towards)
	floats.AddTo(c.moved.Data, kept.Data, step.Data)

	sum, change := kept.Clone(), batch.New(1, d, d)
	floats.Add(sum.Data, c.moved.Data)
	batch.Mul(change, sum.T(), step)
	batch.Symmetrize(change, change)
	floats.Add(value, change.Data)
	return true
}

// pull takes the upper triangle of 2(B + S)G·towards'.
func (c *cone) pull(gradient, euclidean []float64) {
	if c.rank == 0 {
		return
	}

	d := c.vectors.Rows
	symmetric := batch.New(1, d, d)
	batch.Symmetrize(symmetric, batch.Of(euclidean, 1, d, d))

	image, all := c.moved.Clone(), c.moved.Clone()
	batch.Mul(image, c.moved, symmetric)
	batch.Mul(all, image, c.towards.T())
	floats.Scale(2, all.Data)
	for j := range c.rank {
		gradient = gradient[copy(gradient, row(all, j)[j:]):]
	}
}

// falling returns, as rows, the vectors w in the span of the collapsed b_i for which adding ww' lowers the loss.
// There are none just if G is semidefinite on that span.
func (c *cone) falling(euclidean []float64) batch.Matrices {
	const rounding = 1e-6 // of an eigenvalue, once the diagonal is ±1

	d := c.vectors.Rows
	n := d - c.rank
	if n == 0 {
		return batch.New(1, 0, d)
	}

	collapsed := rows(c.vectors, c.rank, d).Clone()
	for i, slope := range c.slopes(euclidean)[c.rank:] {
		if slope != 0 { // so that a large entry of G does not hide a small one
			floats.Scale(1/math.Sqrt(math.Abs(slope)), row(collapsed, i))
		}
	}

	inner, values := batch.New(1, n, n), make([]float64, n)
	batch.Congruence(inner, c.matrix(euclidean), collapsed.T())
	if batch.SymEig(values, inner, inner) != nil {
		return batch.New(1, 0, d)
	}

	falling := collapsed.Clone()
	batch.Mul(falling, inner, collapsed)
	negative, _ := slices.BinarySearch(values, -rounding)
	return rows(falling, 0, negative)
}
