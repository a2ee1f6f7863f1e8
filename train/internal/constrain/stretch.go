package constrain

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A geometry has units of its own: it moves every plain number at one stride, and compares a matrix with a reference.
// So the method works in the variables y = x/stretch, in which the entries have the sizes that the geometry expects.
// Every length and norm in this package is that of y.

// stretchFor returns each entry's factor for those sizes. A matrix is stretched as DYD, for a diagonal D. That is a
// multiple of I unless byVariable is set, or the matrix is the covariance of a mean, which is stretched by the same D.
func (l layout) stretchFor(sizes []float64, byVariable bool) []float64 {
	stretch := slices.Repeat([]float64{1}, len(sizes))
	for _, b := range l.blocks {
		switch {
		case b.kind == plain:
			for _, j := range b.places() {
				stretch[j] = nearestPower(2, sizes[j]/b.expected[0])
			}
		case b.isSymmetric() && b.expected != nil && byVariable:
			b.stretchTo(stretch, b.diagonal(sizes))
		case b.isSymmetric() && b.expected != nil:
			b.stretchTo(stretch, b.evenDiagonal(sizes))
		}
	}

	for _, b := range l.blocks {
		if b.kind == mean {
			covariance := l.blocks[b.covariance]
			covariance.stretchTo(stretch, covariance.diagonal(sizes))
			for i, factor := range covariance.diagonal(stretch) {
				stretch[b.first+i] = math.Sqrt(factor)
			}
		}
	}
	return stretch
}

// stretchTo sets the factors that take a matrix's expected diagonal to the given one, which it overwrites.
func (b block) stretchTo(stretch, diagonal []float64) {
	for i := range diagonal {
		diagonal[i] = nearestPower(4, diagonal[i]/b.expected[i])
	}
	b.setFromDiagonal(stretch, diagonal)
}

// nearestPower rounds v to a power of the base. With powers of two, the change of variables does not round.
func nearestPower(base, v float64) float64 {
	const most = 1e150 // a point that runs off must not take its factors out of float64's range

	v = min(max(v, 1/most), most)
	return math.Pow(base, math.Round(math.Log(v)/math.Log(base)))
}

// changeVariables follows new nominal sizes.
func (m *method) changeVariables() {
	before := m.stretch
	m.stretch = m.layout.stretchFor(m.nominal, m.byVariable)
	if !slices.Equal(m.stretch, before) && !m.moveTo(m.x) {
		m.stretch = before
	}
}

// toggleStretch lets the next round try the other way to stretch matrices. One factor for all keeps a loss of the
// entries, such as ‖X − A‖², well conditioned. One for each variable does so where the variables' units differ, and
// the point does not tell which case it is.
func (m *method) toggleStretch(ctx context.Context) {
	m.byVariable = !m.byVariable
	m.measure(ctx)
}

// moveTo makes x the current point. It reports false, and stays, if x is outside the space.
func (m *method) moveTo(x []float64) bool {
	y, err := m.problem.Place(m.problem.View(m.toY(x)))
	if err != nil || !num.AllFinite(x) {
		return false
	}

	m.y = y
	m.x = m.toX(y.Value)
	return true
}

func (m *method) toY(x []float64) []float64 { return floats.DivTo(slices.Clone(x), x, m.stretch) }
func (m *method) toX(y []float64) []float64 { return floats.MulTo(slices.Clone(y), y, m.stretch) }

// referenceInY returns the reference with the sizes that the geometry expects.
func (m *method) referenceInY() []float64 {
	sizes := firstScales(m.layout).sizes
	m.layout.setSizes(sizes, m.reference)
	return floats.DivTo(sizes, m.reference, m.layout.stretchFor(sizes, m.byVariable))
}

// riemannian returns the Riemannian gradient at the current point that goes with a Euclidean one by x.
func (m *method) riemannian(euclidean []float64) []float64 {
	byY := floats.MulTo(slices.Clone(euclidean), euclidean, m.stretch)
	geometry.Symmetrize(m.layout.space, byY)

	tangent := m.newTangent()
	m.layout.space.Gradient(tangent, m.y, byY)
	return tangent
}

// norm is that of the Riemannian gradient.
func (m *method) norm(euclidean []float64) float64 {
	return geometry.Norm(m.layout.space, m.y, m.riemannian(euclidean))
}

// retract returns the x that a step leads to from the current point, or that point if there is none.
func (m *method) retract(step []float64) []float64 {
	to := m.y.Clone()
	if !m.layout.space.Retract(to, m.y, step) {
		return slices.Clone(m.x)
	}
	return m.toX(to.Value)
}

// nearby returns a point a modest step away, in no special direction. Each seed has its own.
func (m *method) nearby(seed uint64) []float64 {
	const most = 0.1 // of each coordinate of the step

	random := rand.New(rand.NewPCG(seed, 3))
	step := m.newTangent()
	for k := range step {
		step[k] = most * (2*random.Float64() - 1)
	}
	m.layout.space.Project(step, m.y)
	return m.retract(step)
}

func (m *method) newTangent() []float64 {
	_, _, n := geometry.Sizes(m.layout.space)
	return make([]float64, n)
}
