package constrain

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/spdopt/spdopt/internal/num"
)

// A plain number has no size of its own: that it is near zero may mean that its unit is tiny, or that a bound holds it
// there. So its size is taken from the functions that depend on it. A function with the slope g and the curvature h
// in that number changes by its own scale s over the distance
//
//	reach = min(s/|g|, √(s/|h|)),
//
// which changes with the number's unit, and not with the function's. The size is the lesser of the loss's reach and
// the constraints' median one, and at least |x|. For the loss, s is one number for the whole point, so in these sizes
// it is about as steep, or as curved, in every direction.
//
// The curvatures come from the change of the gradient over short random steps, in proportion to the sizes. That
// mixes in the other numbers' curvatures, so it is repeated until the sizes agree with those that it was made with.
// This is the equilibration of Ruiz (2001), with a product in place of the matrix.

// lossProbes is how many steps the loss's curvatures come from. In one, the others' effects on a number may cancel. The
// sizes then differ tenfold by chance, and the solver takes several times as many calls.
const lossProbes = 4

// A response is how one function depends on each plain number, in absolute values. Here k counts the plain numbers,
// and j is a place in the point.
type response struct{ slopes, curvatures []float64 }

func (r response) reach(k int, scale float64) float64 {
	if scale == 0 {
		return math.Inf(1) // it says nothing
	}
	return min(scale/r.slopes[k], math.Sqrt(scale/r.curvatures[k]))
}

// resizePlain takes the sizes of the plain numbers one step nearer to their equilibrium. Without the loss, its
// reach stays as it was last found.
func (m *method) resizePlain(ctx context.Context, use lossUse) {
	if len(m.layout.plain) == 0 {
		return
	}

	reach := m.constraintsReach(ctx)
	if use == withLoss {
		m.lossReach = m.reachOfLoss(reach)
	}

	for k, j := range m.layout.plain {
		if least := min(reach[k], m.lossReach[k]); num.Finite(least) {
			// A size far too large may have taken the probe to where the functions behave quite otherwise.
			m.sizes[j] = max(least, probeStep*m.sizes[j])
		}
		m.sizes[j] = max(m.sizes[j], math.Abs(m.x[j]), m.leastSizes[j])
	}
	m.limitSlacks()
}

// constraintsReach returns the median of the rows' reaches. A row's scale is its level, or what the rest of the point
// does to it. A median is not moved by a bound of 1e20 that stands for none, or by a slope that happens to be tiny.
func (m *method) constraintsReach(ctx context.Context) []float64 {
	reaches := make([][]float64, len(m.layout.plain))
	for _, f := range m.functions {
		for i, response := range m.responsesOf(ctx, f) {
			r := f.rows[i]
			scale := max(r.level, m.curvedNorm(r.gradient))
			for k, j := range m.layout.plain {
				if reach := response.reach(k, scale); num.Finite(reach) && !m.leaves(j, r) {
					reaches[k] = append(reaches[k], reach)
				}
			}
		}
	}

	medians := slices.Repeat([]float64{math.Inf(1)}, len(reaches))
	for k, all := range reaches {
		if len(all) > 0 {
			medians[k] = lowerMedian(all)
		}
	}
	return medians
}

// leaves reports whether the loss drives entry j away from the row's bound, which then says nothing of its size. At the
// size of a bound such as 1e-12, the solver would not see what the entry has to gain.
func (m *method) leaves(j int, r *row) bool {
	holding := -m.gradient[j] * r.gradient[j] // has the sign of the multiplier that would hold the entry
	return r.multiplier == 0 && r.withRightSign(holding) != holding
}

// reachOfLoss takes the forces for the loss's slopes, as these do not cancel at the optimum. Its scale is the most
// that it would change if one number went to zero, or if the rest of the point took a step.
func (m *method) reachOfLoss(constraintsReach []float64) []float64 {
	loss := m.responses([][]float64{m.gradient}, func(x []float64) [][]float64 {
		_, gradient := m.lossAt(x)
		return [][]float64{gradient}
	}, lossProbes)[0]

	scale := m.curvedNorm(m.gradient)
	for k, j := range m.layout.plain {
		x := math.Abs(m.x[j])
		loss.slopes[k] = m.force[j]
		scale = max(scale, x*(loss.slopes[k]+x*loss.curvatures[k]))
	}
	scale = max(scale, m.scaleNearZero(loss, constraintsReach, scale == 0))

	reach := make([]float64, len(m.layout.plain))
	for k := range reach {
		reach[k] = loss.reach(k, scale)
	}
	return reach
}

// scaleNearZero keeps the loss's scale from vanishing with the point, where all its numbers are zero or are held near
// that. It is the most that one number's slope would gain before the loss turns or a constraint stops it. A loss that
// is nearly linear turns very late, so this may keep the present sizes but not raise them, unless x is exactly zero.
func (m *method) scaleNearZero(loss response, constraintsReach []float64, atZero bool) float64 {
	var untilStopped, present float64
	for k, j := range m.layout.plain {
		keepsSize := m.force[j] * m.sizes[j]
		present = max(present, keepsSize)

		slope := math.Abs(m.gradient[j])
		gain := slope * min(slope/loss.curvatures[k], constraintsReach[k])
		if !num.Finite(gain) {
			continue
		}
		if !atZero {
			gain = min(gain, keepsSize)
		}
		untilStopped = max(untilStopped, gain)
	}

	// If nothing stops any number, the problem has no unit, and one size is as good as another.
	return cmp.Or(untilStopped, present)
}

// limitSlacks is for a number that costs the loss nothing, or next to nothing. Its reach there is vast, and at that
// size it would swamp the unit of a constraint such as x₁ − x₂ + s = 0, which has no level. So a number keeps its size
// only as far as some row has other terms to match its own.
func (m *method) limitSlacks() {
	const most = 30 // times the typical term

	limits := make([]float64, len(m.sizes))
	for _, r := range m.rows {
		var terms []float64
		for _, j := range m.layout.plain {
			if r.gradient[j] != 0 {
				terms = append(terms, math.Abs(r.gradient[j])*m.sizes[j])
			}
		}
		if len(terms) < 2 {
			continue
		}

		slices.Sort(terms)
		typical := lowerMedian(terms[:len(terms)-1]) // with the largest left out
		for _, j := range m.layout.plain {
			if r.gradient[j] != 0 {
				limits[j] = max(limits[j], most*typical/math.Abs(r.gradient[j]))
			}
		}
	}

	for _, j := range m.layout.plain {
		if limits[j] > 0 {
			m.sizes[j] = max(min(m.sizes[j], limits[j]), math.Abs(m.x[j]))
		}
	}
}

// responsesOf returns that of each of a function's rows.
func (m *method) responsesOf(ctx context.Context, f *function) []response {
	var jacobian [][]float64
	for _, r := range f.rows {
		jacobian = append(jacobian, r.gradient)
	}

	if f.linear {
		return m.responses(jacobian, nil, 0)
	}
	return m.responses(jacobian, func(x []float64) [][]float64 {
		if f.Gradients != nil && !f.budget.spend(1) { // with no values beside it, this one is not free
			return jacobian
		}
		return f.jacobian(ctx, x, m.sizes)
	}, 1)
}

// A differentiator returns the gradients of some functions at a point.
type differentiator func(x []float64) [][]float64

// responses finds them for the functions that have those gradients at x, from so many probes.
func (m *method) responses(gradients [][]float64, at differentiator, probes int) []response {
	all := make([]response, len(gradients))
	for i, gradient := range gradients {
		all[i].curvatures = make([]float64, len(m.layout.plain))
		for _, j := range m.layout.plain {
			all[i].slopes = append(all[i].slopes, math.Abs(gradient[j]))
		}
	}

	// Each curvature is the root mean square over the probes.
	for seed := range uint64(probes) {
		beside, length := m.probe(at, seed)
		for i, gradient := range beside {
			for k, j := range m.layout.plain {
				curvature := (gradient[j] - gradients[i][j]) / (length * m.sizes[j] * math.Sqrt(float64(probes)))
				all[i].curvatures[k] = min(math.Hypot(all[i].curvatures[k], curvature), math.MaxFloat64)
			}
		}
	}
	return all
}

// probe returns the gradients a short random step from x, and the share of its size by which each number moved. The
// step shortens while they are not finite, as when a size is still far too large. If they never are, it returns none.
func (m *method) probe(at differentiator, seed uint64) (gradients [][]float64, length float64) {
	const shortest = 1e-20

	undefined := func(gradient []float64) bool { return !num.AllFinite(gradient) }
	for length = probeStep; length > shortest; length *= probeStep {
		gradients = at(m.probePoint(length, seed))
		if !slices.ContainsFunc(gradients, undefined) {
			return gradients, length
		}
	}
	return nil, 0
}

// probePoint moves each plain number by about that share of its size, in either direction. But none crosses zero,
// where many a function ends.
func (m *method) probePoint(length float64, seed uint64) []float64 {
	random := rand.New(rand.NewPCG(seed, 1))
	x := slices.Clone(m.x)
	for _, j := range m.layout.plain {
		move := length * m.sizes[j] * (0.75 + random.Float64()/2)
		if random.IntN(2) == 0 && move < math.Abs(x[j]) {
			x[j] -= math.Copysign(move, x[j])
		} else {
			x[j] += math.Copysign(move, x[j])
		}
	}
	return x
}

// curvedNorm is the norm of the Riemannian gradient in all but the plain numbers.
func (m *method) curvedNorm(gradient []float64) float64 {
	if len(m.layout.plain) == len(gradient) {
		return 0
	}

	curved := slices.Clone(gradient)
	for _, j := range m.layout.plain {
		curved[j] = 0
	}
	return m.norm(curved)
}
