package paper

import (
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/pairs"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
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
	pairs.Norms(r.norm, x.Data, r.y.Data)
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

	d := c.rows.Cols
	gradient, direction := grad.Data != nil, directions.Data != nil
	all := newMapped(s, c.rows, gradient, direction)
	var part mapped
	if n := len(c.sets[0].index); n > 0 {
		part = newMapped(s, matricesFrom(s, 1, n, d), gradient, direction)
	}
	w := margin{
		tile:       pairs.NewTile(s),
		turned:     s.Floats(2 * d * pairs.MostCols),
		difference: s.Floats(d),
		image:      s.Floats(d),
	}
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
			floats.Scale(-0.5, all.degree)
			pairs.ScaleRows(all.metric.y.Data, all.degree, all.x.Data) // the image has had its use
			batch.AddScaled(all.pull.Data, 1, all.metric.y.Data)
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
