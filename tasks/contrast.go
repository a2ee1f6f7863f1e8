package tasks

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/work"
)

// Pairs (i, j), i < j, are visited in tiles of tileCols values of i by tileRows values of j.
const (
	tileCols = 32
	tileRows = 128
)

// A contrast is the contrastive loss ⟨M, scatter⟩ + Σ w_ij max(0, 1 − √s_ij)², the sum running over
// sets of pairs of rows of different classes.
type contrast struct {
	rows, scatter batch.Matrices
	sets          []pairSet
}

// A pairSet is all pairs of different classes in a list of rows that is ordered by class.
type pairSet struct {
	index  []int   // the rows listed, or nil for all
	before []int   // place j is paired with the places 0 up to before[j]
	weight float64 // of each pair
}

// mapped is a list of rows x with what the metric M makes of them, and the margin term's sums so far.
// Its gradient is Σ c_ij (x_i − x_j)(x_i − x_j)' = sym(X'(diag(degree) X − 2 pull)).
type mapped struct {
	x, y   batch.Matrices // Y = X M
	norm   []float64      // x_j' M x_j
	pull   batch.Matrices // row j is Σ_{i<j} c_ij x_i
	degree []float64      // Σ c_ij over all of row j's pairs
}

func newMapped(s *work.Scratch, x batch.Matrices, gradient bool) mapped {
	r := mapped{x: x, y: matricesFrom(s, 1, x.Rows, x.Cols), norm: s.Floats(x.Rows), degree: s.Floats(x.Rows)}
	if gradient {
		r.pull = matricesFrom(s, 1, x.Rows, x.Cols)
	}
	return r
}

func (c *contrast) losses(loss []float64, grad, m batch.Matrices, _ []int) {
	s := work.Borrow()
	defer s.Release()
	d := c.rows.Cols
	all := newMapped(s, c.rows, grad.Data != nil)
	var part mapped
	if n := len(c.sets[0].index); n > 0 {
		part = newMapped(s, matricesFrom(s, 1, n, d), grad.Data != nil)
	}
	w := margin{tile: s.Floats(tileRows * tileCols), difference: s.Floats(d), image: s.Floats(d)}
	product := matricesFrom(s, 1, d, d)

	for k := range m.N {
		batch.Mul(all.y, all.x, m.Slice(k, k+1))
		for j := range all.norm {
			all.norm[j] = floats.Dot(row(all.x, j), row(all.y, j))
		}
		clear(all.pull.Data)
		clear(all.degree)
		w.metric = m.Slice(k, k+1)
		if grad.Data != nil {
			w.grad = grad.Slice(k, k+1)
			copy(w.grad.Data, c.scatter.Data)
		}

		loss[k] = max(0, floats.Dot(m.At(k), c.scatter.Data))
		for i := range c.sets {
			if set := &c.sets[i]; set.index == nil {
				loss[k] += w.sum(set, &all)
			} else {
				part.gather(&all, set.index)
				loss[k] += w.sum(set, &part)
				part.addTo(&all, set.index)
			}
		}

		if grad.Data != nil {
			for j, degree := range all.degree {
				floats.AddScaled(row(all.pull, j), -degree/2, row(all.x, j))
			}
			batch.Mul(product, all.x.T(), all.pull)
			floats.AddScaled(w.grad.Data, -2, product.Data)
			batch.Symmetrize(w.grad, w.grad)
		}
		markUndefined(loss[k:k+1], w.grad, w.metric)
	}
}

// gather makes r the listed rows of all, with empty sums.
func (r *mapped) gather(all *mapped, index []int) {
	gather(r.x, all.x, index)
	gather(r.y, all.y, index)
	for to, from := range index {
		r.norm[to] = all.norm[from]
	}
	clear(r.pull.Data)
	clear(r.degree)
}

// addTo adds the sums of r to those of the rows that it was gathered from.
func (r *mapped) addTo(all *mapped, index []int) {
	if r.pull.Data == nil {
		return
	}
	for from, to := range index {
		floats.Add(row(all.pull, to), row(r.pull, from))
		all.degree[to] += r.degree[from]
	}
}

// margin evaluates the margin term at one metric.
type margin struct {
	metric, grad            batch.Matrices
	tile, difference, image []float64
}

// sum returns the margin term of a set of pairs of r, and adds to the sums of r.
func (w *margin) sum(set *pairSet, r *mapped) float64 {
	n, total := len(set.before), 0.0
	for left := 0; left < set.before[n-1]; left += tileCols {
		right := min(left+tileCols, n)
		first, _ := slices.BinarySearch(set.before, left+1)
		for top := first; top < n; top += tileRows {
			bottom := min(top+tileRows, n)
			tile := batch.Of(w.tile[:(bottom-top)*(right-left)], 1, bottom-top, right-left)
			batch.Mul(tile, rowsOf(r.x, top, bottom), rowsOf(r.y, left, right).T())
			active := false
			for j := top; j < bottom; j++ {
				loss := w.tileRow(r, row(tile, j-top), set.weight, j, left, min(right, set.before[j]))
				total += loss
				active = active || loss != 0
			}
			if active && r.pull.Data != nil {
				batch.AddMul(rowsOf(r.pull, top, bottom), tile, rowsOf(r.x, left, right))
			}
		}
	}
	return total
}

// tileRow returns the margin term of the pairs of row j with the rows left up to right. It is given
// their products x_j' M x_i, and replaces them by the derivatives c_ij of the term with respect to s_ij.
func (w *margin) tileRow(r *mapped, products []float64, weight float64, j, left, right int) float64 {
	// First list the pairs within the margin, without a branch that would be mispredicted.
	var (
		squared [tileCols]float64
		place   [tileCols]uint8
		inside  uint
	)
	norms, normJ := r.norm[left:right], r.norm[j]
	for i, product := range products[:len(norms)] {
		s := normJ + norms[i] - 2*product
		squared[inside%tileCols], place[inside%tileCols] = s, uint8(i)
		if s < 1+1e-14*normJ { // or too near the margin to tell
			inside++
		}
	}
	clear(products)

	degrees := r.degree[left:right]
	loss, degreeJ := 0.0, 0.0
	for k, s := range squared[:inside] {
		i := int(place[k] % tileCols)
		if s <= 1e-6*math.Abs(normJ) {
			loss += w.closePair(r, left+i, j, weight)
			continue
		}
		distance := math.Sqrt(s)
		gap := 1 - distance
		weighted := weight * gap
		loss += weighted * gap
		c := -weighted / distance
		products[i] = c
		degrees[i] += c
		degreeJ += c
	}
	r.degree[j] += degreeJ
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
	batch.Mul(batch.Of(w.image, 1, 1, d), batch.Of(w.difference, 1, 1, d), w.metric)
	distance := math.Sqrt(max(0, floats.Dot(w.difference, w.image)))
	gap := max(0, 1-distance)
	if w.grad.Data != nil && distance > 0 {
		for a, v := range w.difference {
			floats.AddScaled(row(w.grad, a), -weight*gap/distance*v, w.difference)
		}
	}
	return weight * gap * gap
}
