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
// Its gradient is Σ c_ij (x_i − x_j)(x_i − x_j)' = sym(X'(diag(degree) X − 2 pull)), and so, with other c_ij, is
// the change of that along a direction.
type mapped struct {
	x             batch.Matrices
	metric, along image
	pull          batch.Matrices // row j is Σ_{i<j} c_ij x_i
	degree        []float64      // Σ c_ij over all of row j's pairs
}

// An image is Y = XM, and each x_j' M x_j. The zero value is that of no matrix.
type image struct {
	y    batch.Matrices
	norm []float64
}

func newMapped(s *work.Scratch, x batch.Matrices, gradient, direction bool) mapped {
	newImage := func() image { return image{matricesFrom(s, 1, x.Rows, x.Cols), s.Floats(x.Rows)} }
	r := mapped{x: x, metric: newImage(), degree: s.Floats(x.Rows)}
	if gradient {
		r.pull = matricesFrom(s, 1, x.Rows, x.Cols)
	}
	if direction {
		r.along = newImage()
	}
	return r
}

func (r image) set(x, m batch.Matrices) {
	batch.Mul(r.y, x, m)
	for j := range r.norm {
		r.norm[j] = floats.Dot(row(x, j), row(r.y, j))
	}
}

func (r image) gather(all image, index []int) {
	if r.norm == nil {
		return
	}
	gather(r.y, all.y, index)
	for to, from := range index {
		r.norm[to] = all.norm[from]
	}
}

// Losses is the same for every member.
func (c *contrast) Losses(loss []float64, grad, m batch.Matrices, _ []int) {
	c.sum(loss, grad, m, batch.Matrices{})
	markUndefined(loss[:m.N], grad, m)
}

// sum sets the losses and their gradients or, given directions, only the gradients' changes along those.
func (c *contrast) sum(loss []float64, grad, m, directions batch.Matrices) {
	s := work.Borrow()
	defer s.Release()
	d, gradient, direction := c.rows.Cols, grad.Data != nil, directions.Data != nil
	all := newMapped(s, c.rows, gradient, direction)
	var part mapped
	if n := len(c.sets[0].index); n > 0 {
		part = newMapped(s, matricesFrom(s, 1, n, d), gradient, direction)
	}
	w := margin{tiles: s.Floats(2 * tileRows * tileCols), difference: s.Floats(d), image: s.Floats(d)}
	product := matricesFrom(s, 1, d, d)

	for k := range m.N {
		w.metric = m.Slice(k, k+1)
		all.metric.set(all.x, w.metric)
		clear(all.pull.Data)
		clear(all.degree)
		if gradient {
			w.grad = grad.Slice(k, k+1)
			copy(w.grad.Data, c.scatter.Data)
		}
		if direction {
			w.direction = directions.Slice(k, k+1)
			all.along.set(all.x, w.direction)
			clear(w.grad.Data)
		}

		total := max(0, floats.Dot(m.At(k), c.scatter.Data))
		for i := range c.sets {
			if set := &c.sets[i]; set.index == nil {
				total += w.sum(set, &all)
			} else {
				part.gather(&all, set.index)
				total += w.sum(set, &part)
				part.addTo(&all, set.index)
			}
		}
		if !direction {
			loss[k] = total
		}

		if gradient {
			for j, degree := range all.degree {
				floats.AddScaled(row(all.pull, j), -degree/2, row(all.x, j))
			}
			batch.Mul(product, all.x.T(), all.pull)
			floats.AddScaled(w.grad.Data, -2, product.Data)
			batch.Symmetrize(w.grad, w.grad)
		}
	}
}

// gather makes r the listed rows of all, with empty sums.
func (r *mapped) gather(all *mapped, index []int) {
	gather(r.x, all.x, index)
	r.metric.gather(all.metric, index)
	r.along.gather(all.along, index)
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
	metric, direction, grad  batch.Matrices
	tiles, difference, image []float64
}

// sum returns the margin term of a set of pairs of r, and adds to the sums of r.
func (w *margin) sum(set *pairSet, r *mapped) float64 {
	n, total := len(set.before), 0.0
	for left := 0; left < set.before[n-1]; left += tileCols {
		right := min(left+tileCols, n)
		first, _ := slices.BinarySearch(set.before, left+1)
		for top := first; top < n; top += tileRows {
			bottom := min(top+tileRows, n)
			both := batch.Of(w.tiles[:2*(bottom-top)*(right-left)], 2, bottom-top, right-left)
			tile, along := both.Slice(0, 1), both.Slice(1, 2)
			batch.Mul(tile, rowsOf(r.x, top, bottom), rowsOf(r.metric.y, left, right).T())
			if r.along.norm != nil {
				batch.Mul(along, rowsOf(r.x, top, bottom), rowsOf(r.along.y, left, right).T())
			}
			active := false
			for j := top; j < bottom; j++ {
				loss := w.tileRow(r, row(tile, j-top), row(along, j-top), set.weight, j, left, min(right, set.before[j]))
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
// their products x_j' M x_i, and replaces them by the derivatives c_ij of the term with respect to s_ij. With a
// direction it is given those products too, and c_ij is the derivative's change.
func (w *margin) tileRow(r *mapped, products, along []float64, weight float64, j, left, right int) float64 {
	// First list the pairs within the margin, without a branch that would be mispredicted.
	var (
		squared [tileCols]float64
		place   [tileCols]uint8
		inside  uint
	)
	norms, normJ := r.metric.norm[left:right], r.metric.norm[j]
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
		if norms := r.along.norm; norms != nil {
			c = weight * (norms[j] + norms[left+i] - 2*along[i]) / (2 * s * distance)
		}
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
