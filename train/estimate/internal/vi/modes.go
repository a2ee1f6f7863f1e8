package vi

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A search is a climb of log p, by L-BFGS.
type search struct {
	path    [][]float64 // from its start to its end
	log     float64     // of p at the end
	arrived bool        // it ended because it could get no higher
}

func (s search) end() []float64 { return s.path[len(s.path)-1] }

// climb searches from x, in the coordinates of a Gaussian and for at most so many calls. The tolerance is on the
// gradient in those; zero asks for all the precision that there is.
func (t *target) climb(x []float64, frame Gaussian, calls int, tolerance float64) search {
	loss := func(z, grad tasks.Point) float64 {
		log, gradient := t.one(frame.At(asRow(z.Matrices.Data)).Data)
		floats.Scale(-1, gradient)
		grad.SetFlat(dense.Product(asRow(gradient), frame.Root, batch.Mul).Data)
		return -log
	}
	p := tasks.Problem{Geometry: geometry.Euclidean{Rows: len(x)}, Full: loss}

	s := search{path: [][]float64{x}, log: math.Inf(-1)}
	end, err := train.Minimize(t.ctx, p, train.Options{
		Optimizer:   model.RLBFGS{Memory: 100},
		Start:       p.View(frame.Whiten(x)),
		Calls:       max(1, calls),
		Tolerance:   tolerance,
		NoRemaining: true,
		OnStep:      func(it *model.Iterate) { s.path = append(s.path, frame.At(asRow(it.Point().Flat())).Data) },
	})
	if err == nil { // an error says that p is not finite at x, where the path then stays
		s.log = -end.Loss
		s.arrived = end.Stop == model.Converged || end.Stop == model.Stalled
	}
	return s
}

// hills searches from scattered starts, for about so many calls and in the coordinates of a Gaussian. It returns the
// first search, and then one for each other hill that it has found, the highest first.
func (t *target) hills(x0 []float64, first search, frame Gaussian, calls int) []search {
	const (
		mostStarts  = 32
		leastStarts = 12  // no one search takes more of the calls than leaves room for so many
		finishing   = 4   // the calls divided by this are added, to finish one search
		tolerance   = 0.1 // of a gradient in standard deviations; a search need only tell which hill it is on
	)
	hills := []search{first}
	if t.stochastic { // its noise has dips everywhere
		return hills
	}

	unfinished := search{log: math.Inf(-1)} // the highest of those that may be on a new hill
	end := t.calls + min(calls, t.room())
	for _, x := range t.scatter(x0, frame, mostStarts) {
		if t.calls >= end {
			break
		}
		s := t.climb(x, frame, min(calls/leastStarts, end-t.calls), tolerance)
		switch {
		case s.arrived && t.isNew(s, hills):
			hills = append(hills, s)
		case !s.arrived && s.log > unfinished.log && t.isNew(s, hills):
			unfinished = s
		}
	}

	if unfinished.path != nil {
		s := t.climb(unfinished.end(), frame, min(calls/finishing, t.room()), tolerance)
		if (s.arrived || s.log > first.log) && t.isNew(s, hills) {
			hills = append(hills, s)
		}
	}

	slices.SortFunc(hills[1:], func(a, b search) int { return cmp.Compare(b.log, a.log) })
	return hills
}

// isNew reports whether a search has ended apart from, or above, each known one. A known one that lies on its slope, as
// a saddle does, has not arrived after all, and is marked so.
func (t *target) isNew(s search, hills []search) bool {
	const leastRise = 0.5 // of log p; two searches may end that far apart at one kink
	for i, hill := range hills {
		if !t.sameHill(s, hill) {
			continue
		}
		if s.log < hill.log+leastRise {
			return false
		}
		hills[i].arrived = false
	}
	return true
}

// scatter returns n starts, in opposite pairs. Nothing says how far apart modes are. So some starts are a few units
// from x0, which suits parameters that are logarithms or near 1, and the rest some deviations from the first mode.
func (t *target) scatter(x0 []float64, first Gaussian, n int) (starts [][]float64) {
	near := standard(x0)
	sources := []Gaussian{near.scaled(1.2), first.scaled(10), near.scaled(4), first.scaled(100)}
	pairs := evenPairs(n/2, len(x0), t.random)
	for i := range pairs.Rows {
		source := sources[i/2%len(sources)]
		starts = append(starts, source.At(dense.Range(pairs, i, i+1)).Data)
	}
	return starts
}

// sameHill reports whether p has no dip between the ends of two searches.
func (t *target) sameHill(a, b search) bool {
	const leastDip = 0.1 // of log p; less may be rounding, and would not keep one Gaussian from covering both
	for _, share := range []float64{0.5, 0.15, 0.85} {
		log, _ := t.one(between(a.end(), b.end(), share))
		if !(log > min(a.log, b.log)-leastDip) {
			return false
		}
	}
	return true
}

// A mode has the guess that was made there.
type mode struct {
	guess
	first bool // x0 leads to it
}

// A Rival is a mode that a fit leaves out, and that a user should know of.
type Rival struct {
	Point []float64
	Below float64 // how far its bound is below the fit's, which is about the logarithm of the ratio of their masses
}

// rivalsOf returns the modes outside a fit that have some of the mass or that x0 leads to, the greatest first.
func rivalsOf(fit guess, modes []mode) (rivals []Rival) {
	const (
		leastShare = 0.01 // of a mode's mass, beside the fit's
		covered    = 3    // standard deviations
	)
	if len(modes) < 2 {
		return nil
	}

	slices.SortFunc(modes, func(a, b mode) int { return cmp.Compare(fit.distance(a.Mean), fit.distance(b.Mean)) })
	for _, m := range modes[1:] { // the nearest is the fit's own
		below := fit.Value - m.Value
		if fit.distance(m.Mean) > covered && (m.first || below < -math.Log(leastShare)) {
			rivals = append(rivals, Rival{Point: m.Mean, Below: below})
		}
	}
	slices.SortFunc(rivals, func(a, b Rival) int { return cmp.Compare(a.Below, b.Below) })
	return rivals
}
