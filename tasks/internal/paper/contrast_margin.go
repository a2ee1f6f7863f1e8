package paper

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/pairs"
	"github.com/spdopt/spdopt/ops/batch"
)

// margin evaluates the margin term at one metric.
type margin struct {
	metric, direction, grad   batch.Matrices
	tile                      pairs.Tile
	turned, difference, image []float64
}

// sum returns the margin term of a set of pairs of r, and adds to the sums of r. It visits the pairs (i, j), i < j, in
// tiles with a column for each i.
func (w *margin) sum(set *pairSet, r *mapped) (total float64) {
	t := &w.tile
	n, d := len(set.before), r.x.Cols
	along := r.along.norm != nil

	for left := 0; left < set.before[n-1]; left += pairs.MostCols {
		t.Cols = min(pairs.MostCols, set.before[n-1]-left)
		pairs.Turn(w.turned, rowsOf(r.metric.y, left, left+t.Cols).Data, t.Cols, d)
		copy(t.Across[:t.Cols], r.metric.norm[left:])
		if along {
			pairs.Turn(w.turned[d*t.Cols:], rowsOf(r.along.y, left, left+t.Cols).Data, t.Cols, d)
			copy(t.Across[t.Cols:], r.along.norm[left:])
		}

		first, _ := slices.BinarySearch(set.before, left+1)
		for top := first; top < n; top += pairs.MostRows {
			t.Rows = min(pairs.MostRows, n-top)
			products := w.fill(set, r, top, left)
			loss, sound := t.Margin(set.weight, along)
			if !sound {
				w.fill(set, r, top, left)
				total += w.takeClose(r, set.weight, top, left)
				loss, _ = t.Margin(set.weight, along)
			}

			total += loss
			if loss != 0 && r.pull.Data != nil {
				t.AddSlopes(r.degree[top:], r.degree[left:])
				batch.AddMul(rowsOf(r.pull, top, top+t.Rows), products, rowsOf(r.x, left, left+t.Cols))
			}
		}
	}
	return total
}

// apart is the product of two rows that are no pair.
const apart = -1e300

// fill sets the tile's products x_j' M x_i, and returns them.
func (w *margin) fill(set *pairSet, r *mapped, top, left int) batch.Matrices {
	t, d := &w.tile, r.x.Cols
	for j, norm := range r.metric.norm[top:][:t.Rows] {
		t.Down[2*j] = norm
	}
	planes := 1
	if r.along.norm != nil {
		planes = 2
		for j, norm := range r.along.norm[top:][:t.Rows] {
			t.Down[2*j+1] = norm
		}
	}

	products := batch.Of(t.Products[:planes*t.Rows*t.Cols], planes, t.Rows, t.Cols)
	batch.Mul(products, rowsOf(r.x, top, top+t.Rows), batch.Of(w.turned[:planes*d*t.Cols], planes, d, t.Cols))
	for j := 0; j < t.Rows && set.before[top+j] < left+t.Cols; j++ {
		copy(t.Products[j*t.Cols:][set.before[top+j]-left:t.Cols], allApart)
	}
	return products.Slice(0, 1)
}

var allApart = slices.Repeat([]float64{apart}, pairs.MostCols)

// takeClose takes out of the tile the pairs whose distances have cancelled, and returns their term.
func (w *margin) takeClose(r *mapped, weight float64, top, left int) (loss float64) {
	const cancelled = 1e-6 // of a row's own x'Mx; a smaller squared distance has lost six digits

	t := &w.tile
	for k, p := range t.Products[:t.Rows*t.Cols] {
		j, i := k/t.Cols, k%t.Cols
		if t.Down[2*j]+t.Across[i]-2*p <= cancelled*math.Abs(t.Down[2*j]) {
			loss += w.closePair(r, left+i, top+j, weight)
			t.Products[k] = apart
		}
	}
	return loss
}

// closePair returns the margin term of two rows so close that their distance cancels in the products,
// and adds its gradient. At distance 0, where the term has none, the gradient is taken to be 0.
func (w *margin) closePair(r *mapped, i, j int, weight float64) float64 {
	d := len(w.difference)
	if slices.Equal(row(r.x, i), row(r.x, j)) {
		return weight
	}

	floats.SubTo(w.difference, row(r.x, i), row(r.x, j))
	square := func(m batch.Matrices) float64 {
		batch.Mul(batch.Of(w.image, 1, 1, d), batch.Of(w.difference, 1, 1, d), m)
		return floats.Dot(w.difference, w.image)
	}
	distance := math.Sqrt(max(0, square(w.metric)))
	gap := max(0, 1-distance)

	if w.grad.Data != nil && distance > 0 && gap > 0 {
		c := -weight * gap / distance
		if w.direction.Data != nil {
			c = weight * square(w.direction) / (2 * distance * distance * distance)
		}
		for a, v := range w.difference {
			floats.AddScaled(row(w.grad, a), c*v, w.difference)
		}
	}
	return weight * gap * gap
}
