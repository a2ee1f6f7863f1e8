package constrain

import (
	"math"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A penalty is Σ w|x| in a run. It falls on a copy z of the point, which a demand for each entry ties to x. The best z has a closed
// form with exact zeros, and leaves a loss of x that is smooth.
type penalty struct {
	weights []float64
	places  []int // of those that are not zero
	demands []demand

	variables []entry // at the last measure
}

func newPenalty(weights tasks.Point, g geometry.Geometry) (*penalty, error) {
	l := &penalty{weights: weights.Flat()}
	if n, _, _ := geometry.Sizes(g); len(l.weights) != n && !weights.IsZero() {
		return nil, fault.Inputf("the L1 penalty has %d weights for the point's %d numbers", len(l.weights), n)
	}
	if slices.ContainsFunc(l.weights, func(w float64) bool { return w < 0 || !num.Finite(w) }) {
		return nil, fault.Inputf("the weights of the L1 penalty must be finite and not negative")
	}
	if !weights.IsZero() {
		geometry.Symmetrize(g, l.weights)
	}
	for j, w := range l.weights {
		if w > 0 {
			l.places, l.demands = append(l.places, j), append(l.demands, demand{})
		}
	}
	return l, nil
}

// measure takes the units at a point with that loss and gradient, and returns the loss's slope in them. A variable that has shrunk may
// be small by nature, or on its way to zero. In the latter case the loss is nearly linear in it, and it keeps its unit.
func (l *penalty) measure(p tasks.Problem, value []float64, loss float64, gradient []float64) (slope float64) {
	if len(l.places) == 0 {
		return 0
	}
	now, moved := variables(p.Space(), value), slices.Clone(value)
	for i, before := range l.variables {
		j := before.place
		for size := before.size; size > 4*now[i].size; size /= 4 {
			moved[j] = value[j] + size
			if bend := p.Full(p.View(moved), tasks.Point{}) - loss - size*gradient[j]; math.Abs(bend) <= size*(math.Abs(gradient[j])+l.weights[j])/4 {
				now[i].size = size
			}
			moved[j] = value[j]
		}
	}
	l.variables = now
	all, own := entries(p.Space(), now, value), entries(p.Space(), variables(p.Space(), value), value)
	for i, j := range l.places {
		l.demands[i].vanished = max(own[j].size, math.Abs(value[j])) < 100*met*all[j].size
		l.demands[i].unit, slope = all[j].size, math.Hypot(slope, all[j].size*gradient[j])
	}
	return slope
}

func (l *penalty) exact(value []float64) (sum float64) {
	for _, j := range l.places {
		sum += l.weights[j] * math.Abs(value[j])
	}
	return sum
}

// copyOf returns z for demand i.
func (l *penalty) copyOf(i int, value []float64) float64 {
	d, j := &l.demands[i], l.places[i]
	aim := d.aim(value[j])
	return math.Copysign(max(0, math.Abs(aim)-l.weights[j]/d.stiffness), aim)
}

// add returns the smooth terms, and adds their gradient unless that is nil.
func (l *penalty) add(value, gradient []float64) (sum float64) {
	for i, j := range l.places {
		d, z := &l.demands[i], l.copyOf(i, value)
		miss := value[j]
		if z != 0 { // which is x − z, without its rounding
			miss = (math.Copysign(l.weights[j], z) - d.multiplier) / d.stiffness
		}
		term, slope := d.term(miss)
		if sum += term + l.weights[j]*math.Abs(z); gradient != nil {
			gradient[j] += slope
		}
	}
	return sum
}

// sparse returns a copy of the value with the zeros of z.
func (l *penalty) sparse(value []float64) []float64 {
	zeroed := slices.Clone(value)
	for i, j := range l.places {
		if d := l.demands[i]; d.vanished || math.Abs(l.copyOf(i, value)) <= met*d.unit {
			zeroed[j] = 0
		}
	}
	return zeroed
}

// scaled returns the geometry g of the point x, with the Scale of plain numbers lowered where they are all tiny. The solver would
// not resolve them otherwise. It is nil if none is.
func (l *penalty) scaled(g geometry.Geometry, x geometry.Point) geometry.Geometry {
	var factors []geometry.Geometry
	rest, tiny := l.variables, false
	for _, f := range geometry.Factors(g) {
		if len(rest) == 0 {
			return nil
		}
		if plain, ok := f.Geometry.(geometry.Euclidean); ok && plain.Scale == 0 && rest[0].size < 1e-2 {
			plain.Scale = rest[0].size
			f.Geometry, tiny = plain, true
		}
		factors, rest = append(factors, f.Geometry), rest[len(variables(f.Geometry, f.Point(x).Value)):]
	}
	if !tiny {
		return nil
	}
	return geometry.Product(factors...)
}
