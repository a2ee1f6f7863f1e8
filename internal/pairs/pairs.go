// Package pairs has the inner loop of the contrastive loss.
package pairs

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/internal/work"
)

// A Tile has at most MostRows × MostCols pairs (j, i), whose squared distances are s = n_j + n_i − 2p.
type Tile struct {
	Rows, Cols int
	// Products has each p, row by row, and then the same along a direction. So has Across, for the columns' n. Down has
	// each row's two side by side.
	Products, Across, Down []float64

	sums, rows []float64
}

// NewTile takes its memory from s.
func NewTile(s *work.Scratch) Tile {
	return Tile{
		0,
		0,
		s.Floats(2 * MostRows * MostCols),
		s.Floats(2 * MostCols),
		s.Floats(2 * MostRows),
		s.Floats(4 * MostCols),
		s.Floats(MostRows),
	}
}

// The largest tile stays in the processor's nearest cache.
const (
	MostRows = 64
	MostCols = 32
)

var ones = slices.Repeat([]float64{1}, MostRows*MostCols)

// Margin replaces each p by the slope in s of weight·max(0, 1 − √s)² or, if along is set, by that slope's change. It
// returns the sum of those terms, which along a direction only tells whether there are any. It reports false if an s is
// within 1e-6 of its n_j, and so has cancelled.
func (t *Tile) Margin(weight float64, along bool) (sum float64, sound bool) {
	kernel.Margin(t.Products, t.sums, t.Across[:2*t.Cols], t.Down[:2*t.Rows], weight, along)
	return weight * floats.Sum(t.sums[t.Cols:2*t.Cols]), floats.Min(t.sums[2*t.Cols:3*t.Cols]) > 0
}

// AddSlopes adds to each row's and each column's number the sum of its slopes.
func (t *Tile) AddSlopes(rows, cols []float64) {
	kernel.DotEach(t.rows[:t.Rows], t.Products[:t.Rows*t.Cols], ones[:t.Rows*t.Cols])
	kernel.Add(rows[:t.Rows], rows, t.rows)
	kernel.Add(cols[:t.Cols], cols, t.sums)
}

// Norms sets each n to the product of that row of x with that of y.
func Norms(n, x, y []float64) { kernel.DotEach(n, x, y) }

// Turn sets dst to the transpose of a matrix.
func Turn(dst, x []float64, rows, cols int) { kernel.Transpose(dst, x, 1, rows, cols) }

// ScaleRows sets each row of dst to that of x times its factor.
func ScaleRows(dst, factors, x []float64) { kernel.ScaleEach(dst, factors, x) }
