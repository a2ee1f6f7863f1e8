package vi

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A wall is a place in the tail of a Gaussian q where p falls far faster than q. Seen from one draw z, with the
// gradient m of log p − log q, it is the plane through z whose normal is n = −m/|m|. The plane is nearest to q's mean
// at (n'z)·n, which is where more draws should go: the design point of reliability analysis (Hasofer and Lind, 1974).
type wall struct {
	point    []float64 // the draw, in the density's coordinates, so that the wall stays put as q moves
	gradient []float64 // of log p there

	normal []float64 // n, in the coordinates of the last q
	depth  float64   // n'z
	force  float64   // log|m| − depth²/2, the logarithm of about what it adds to the bound's gradient
}

const (
	leastDepth = 2   // of a wall; q's own draws measure what is nearer
	leastSlope = 6   // of a wall, in medians of |m|, or 1 if that is more; q's own draws measure what is gentler
	leastForce = -10 // of a wall that gets draws; a weaker one is only remembered
	sameWall   = 0.9 // the cosine between two normals above which the weaker wall is dropped
	mostWalls  = 24  // or two for each dimension, if that is more; a funnel has no end of them, and each takes draws
)

// walls are those that a run knows, the strongest first.
type walls []wall

// place sets the normal, the depth and the force, from the wall's z and m.
func (w *wall) place(z, slope []float64) {
	w.normal = unitVector(slope)
	floats.Scale(-1, w.normal)
	w.depth = floats.Dot(w.normal, z)
	w.force = math.Log(floats.Norm(slope, 2)) - w.depth*w.depth/2
}

// matters reports whether a wall gets draws.
func (w wall) matters() bool { return w.force > leastForce }

// from returns the walls as another Gaussian sees them.
func (known walls) from(q Gaussian) walls {
	seen := slices.Clone(known)
	for i, w := range seen {
		z := q.Whiten(w.point)
		slope := dense.Product(asRow(w.gradient), q.Root, batch.Mul).Data
		seen[i].place(z, floats.AddTo(slope, slope, z))
	}
	return seen.distinct()
}

// centres returns the design points of the walls that matter.
func (known walls) centres() (centres [][]float64) {
	for _, w := range known {
		if w.matters() {
			centres = append(centres, floats.ScaleTo(make([]float64, len(w.normal)), w.depth, w.normal))
		}
	}
	return centres
}

// after returns the walls that are known after some samples of one Gaussian. Those that got draws must be found again
// by them, so that a plane which misleads, as one in a funnel does, is forgotten.
func (known walls) after(samples ...sample) walls {
	found := slices.DeleteFunc(slices.Clone(known), wall.matters)
	for _, s := range samples {
		found = append(found, s.walls()...)
	}
	return found.distinct()
}

// walls returns one for each draw at which p is steep and has fallen below q.
func (s sample) walls() (found walls) {
	lengths := make([]float64, s.z.Rows)
	for i := range lengths {
		lengths[i] = floats.Norm(dense.Row(s.slopes, i), 2)
	}
	steep := leastSlope * max(1, s.median(lengths))
	level := s.median(s.ratios)

	for i, ratio := range s.ratios {
		if lengths[i] > steep && ratio < level {
			z := dense.Row(s.z, i)
			w := wall{point: s.q.At(asRow(z)).Data, gradient: slices.Clone(dense.Row(s.gradients, i))}
			w.place(z, dense.Row(s.slopes, i))
			found = append(found, w)
		}
	}
	return found
}

// distinct keeps the strongest wall in each direction. It reorders its receiver.
func (known walls) distinct() (kept walls) {
	slices.SortFunc(known, func(a, b wall) int { return cmp.Compare(b.force, a.force) })
	for _, w := range known {
		repeated := slices.ContainsFunc(kept, func(k wall) bool { return floats.Dot(k.normal, w.normal) > sameWall })
		if w.depth > leastDepth && !repeated && len(kept) < max(mostWalls, 2*len(w.point)) {
			kept = append(kept, w)
		}
	}
	return kept
}
