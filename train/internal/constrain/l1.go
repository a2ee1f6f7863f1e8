package constrain

import (
	"math"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A penalised entry is one w|x| of the L1 penalty. It is split into w|z| and the constraint x = z, whose term has the
// residual x − z. The best z is a soft threshold, which has exact zeros:
//
//	z = sign(s)·max(0, |s| − w/ρ),  for s = x + λ/ρ.
//
// With that z put in, w|z| plus the term is a smooth function of x, Huber's. This is the proximal augmented
// Lagrangian (Dhingra, Khong and Jovanović, 2019).
type penalised struct {
	term
	place  int     // of x in the point's value
	weight float64 // w
	z      float64 // at the point last evaluated
	sign   float64 // of z, or zero; it names the piece that the term is on

	// vanished says that x is in a row of a matrix whose diagonal entry is on its way to zero. Such an x is zero
	// whatever z is, and its multiplier need not settle.
	vanished bool
}

// penalisedEntries returns those whose weight is not zero.
func penalisedEntries(l1 tasks.Point, l layout) ([]*penalised, error) {
	if l1.IsZero() {
		return nil, nil
	}

	weights := l1.Flat()
	if len(weights) != len(l.mirror) {
		return nil, fault.Inputf("the L1 penalty has %d weights for the point's %d numbers",
			len(weights), len(l.mirror))
	}
	if !num.AllFinite(weights) || slices.Min(weights) < 0 {
		return nil, fault.Inputf("the weights of the L1 penalty must be finite and not negative")
	}
	geometry.Symmetrize(l.space, weights)

	var all []*penalised
	for j, w := range weights {
		if w > 0 {
			all = append(all, &penalised{place: j, weight: w})
		}
	}
	return all, nil
}

// updateResidual follows a new x.
func (e *penalised) updateResidual(x float64) {
	if !e.pinned {
		s := e.shifted(x)
		e.sign = 0
		if math.Abs(s) > e.weight/e.penalty {
			e.sign = math.Copysign(1, s)
		}
	}

	e.residual = x
	if e.sign != 0 {
		e.residual = (e.sign*e.weight - e.multiplier) / e.penalty // which is x − z, without the cancellation
	}
	e.z = x - e.residual
}

// l1Norm is the penalty itself, Σ w|x|.
func (m *method) l1Norm(x []float64) (sum float64) {
	for _, e := range m.l1 {
		sum += e.weight * math.Abs(x[e.place])
	}
	return sum
}

// measureL1 gives each penalised entry its nominal size for a unit. With its own size, an entry in a vanishing row of a
// matrix would shrink along with its unit, and never count as zero.
func (m *method) measureL1() {
	const vanishing = 1e-6 // of the nominal size; the solver does not shrink a direction much further of itself

	for _, e := range m.l1 {
		e.unit = m.nominal[e.place]
		e.vanished = m.sizes[e.place] < vanishing*e.unit
	}
}
