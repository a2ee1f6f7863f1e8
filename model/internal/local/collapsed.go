package local

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
)

// A direction in which a matrix M has become singular has no Riemannian gradient, whether or not the loss would have it
// grow again. So it is held to the Karush–Kuhn–Tucker conditions on the semidefinite cone, with the Euclidean gradient
// G: that G is semidefinite on the collapsed directions (release), and that tr(GM) vanishes with them (edgesHold).

// findCollapsed tells each cone which of its directions have collapsed. A small direction may just as well belong at a
// small size, and shows that by pushing back when it is made smaller still.
func (s *Survey) findCollapsed() {
	marks, slopes := make([][]bool, len(s.cones)), make([][]float64, len(s.cones))
	for k, c := range s.cones {
		slopes[k] = c.slopes(s.euclidean)
		marks[k] = c.negligible(slopes[k], s.loss)
	}

	for changed := true; changed && slices.Contains(slices.Concat(marks...), true); {
		changed = s.unmarkResisting(marks, slopes)
	}

	for k, c := range s.cones {
		c.collapse(marks[k], slopes[k], s.loss)
	}
}

// unmarkResisting shrinks the marked directions to next to nothing. It unmarks those whose pull to grow has then
// doubled, or all if the loss is undefined, and reports whether there were any.
func (s *Survey) unmarkResisting(marks [][]bool, slopes [][]float64) (changed bool) {
	value, euclidean := slices.Clone(s.origin.Value), make([]float64, len(s.euclidean))
	for k, c := range s.cones {
		c.resize(value, func(i int) bool { return marks[k][i] }, math.Sqrt(vanishedPivot))
	}
	loss := s.Loss(value, euclidean)
	undefined := !defined(loss, euclidean)

	for k, c := range s.cones {
		for i, slope := range c.slopes(euclidean) {
			if marks[k][i] && (undefined || slope < min(0, 2*slopes[k][i])) {
				marks[k][i] = false
				changed = true
			}
		}
	}
	return changed
}

// release looks for a lower loss where collapsed directions grow again, and reports whether it has found one.
func (s *Survey) release() bool {
	direction := make([]float64, len(s.euclidean))
	falling := make([]batch.Matrices, len(s.cones))
	for k, c := range s.cones {
		falling[k] = c.falling(s.euclidean)
		if falling[k].Rows > 0 {
			batch.MulSym(c.matrix(direction), falling[k].T(), falling[k])
		}
	}
	if s.grow(direction) {
		return true
	}

	// One that has little to gain can hold back the rest, so each is tried alone too.
	for k, c := range s.cones {
		for i := range falling[k].Rows {
			w := rows(falling[k], i, i+1)
			clear(direction)
			batch.MulSym(c.matrix(direction), w.T(), w)
			if s.grow(direction) {
				return true
			}
		}
	}
	return false
}

// grow searches along a semidefinite direction, and reports whether it found a lower loss. The right distance may be of
// any order, so it begins where the loss can hardly show it, and lengthens by ever smaller factors while that falls.
func (s *Survey) grow(direction []float64) bool {
	const firstFactor, lastFactor = 1e3, 1.5

	slope := floats.Dot(direction, s.euclidean)
	if slope >= 0 {
		return false
	}

	value, euclidean := slices.Clone(s.origin.Value), slices.Clone(s.origin.Value)
	var best []float64
	least := s.loss

	// the distance so far, as the decrease that the slope predicts
	gain := max(50*epsilon*math.Abs(s.loss), underflowing)
	for factor := firstFactor; factor > lastFactor && num.Finite(gain); {
		floats.AddScaledTo(value, s.origin.Value, -factor*gain/slope, direction)
		loss := s.Loss(value, euclidean)

		tooFar := !num.Finite(loss) || floats.Dot(direction, euclidean) >= 0
		if !tooFar && loss > s.loss+s.rounding() {
			break // the slope is noise
		}
		if tooFar {
			factor = math.Sqrt(factor)
		} else {
			gain *= factor
		}
		if loss < least {
			least, best = loss, slices.Clone(value)
		}
	}

	if s.lower(least) {
		s.better = new(s.point(best))
	}
	return s.better != nil
}

// edgesHold reports whether the loss is as steep a little way from each singular matrix as at it. One that falls
// without end, like a logarithm, is not. It also sets the residue, which counts as a kind of noise.
func (s *Survey) edgesHold() bool {
	const (
		away    = 1e3 // times the size of the collapsed directions, which is well clear of rounding
		flatter = 10  // a logarithm's slope falls by all of that factor, and a bounded loss's hardly at all
	)

	value, euclidean := slices.Clone(s.origin.Value), slices.Clone(s.euclidean)
	for _, c := range s.cones {
		c.resize(value, func(i int) bool { return i >= c.rank }, away)
	}
	s.Loss(value, euclidean)

	s.pull(s.residue, euclidean)
	floats.Sub(s.residue, s.gradient)
	floats.Scale(1/away, s.residue)

	fallsWithoutEnd := func(c *cone) bool {
		atEdge, beside := floats.Sum(c.slopes(s.euclidean)[c.rank:]), floats.Sum(c.slopes(euclidean)[c.rank:])
		return atEdge > s.Near*math.Abs(s.loss) && beside < atEdge/flatter
	}
	return num.AllFinite(s.residue) && !slices.ContainsFunc(s.cones, fallsWithoutEnd)
}
