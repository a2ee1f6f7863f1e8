package constrain

import (
	"math"
	"slices"

	"github.com/spdopt/spdopt/tasks"
)

// A diagonal entry that has shrunk may be small by nature, or on its way to zero. In the first case it should be
// measured by its new size, and in the second by its old one. Its nominal size is whichever applies. The two are told
// apart by what happens over the old size: for an entry that is small by nature the loss bends, or a constraint's level
// is passed.

// nominalStride is the ratio between the nominal sizes that are tried.
const nominalStride = 4

// measureNominal follows new sizes.
func (m *method) measureNominal(use lossUse) {
	nominal := slices.Clone(m.sizes)
	for _, j := range m.layout.plain {
		nominal[j] = nearestPower(2, nominal[j]) // as its stretch is, so that its L1 term has the unit of the solver
	}

	for _, b := range m.layout.matrices() {
		diagonal := make([]float64, b.dim)
		for i := range diagonal {
			diagonal[i] = m.nominalSize(b.at(i, i), use)
		}
		b.setFromDiagonal(nominal, diagonal)
	}
	m.nominal = nominal
}

// nominalSize is that of the diagonal entry at place j. Without the loss, only the constraints are asked.
func (m *method) nominalSize(j int, use lossUse) float64 {
	old := m.nominal[j]
	for _, r := range m.rows {
		if r.level > 0 {
			old = min(old, r.level/math.Abs(r.gradient[j]))
		}
	}
	old = max(old, m.leastSizes[j])

	switch {
	case old <= nominalStride*m.sizes[j]:
		return m.sizes[j]
	case use == withLoss && m.lossBends(j, old):
		return m.longestStraight(j, old)
	}
	return old
}

// longestStraight returns the entry's size, lengthened up to most while the loss does not bend over it.
func (m *method) longestStraight(j int, most float64) float64 {
	size := m.sizes[j]
	for nominalStride*size < most && !m.lossBends(j, nominalStride*size) {
		size *= nominalStride
	}
	return size
}

// lossBends reports whether the loss leaves its tangent when entry j grows by so much.
func (m *method) lossBends(j int, growth float64) bool {
	const slight = 0.25 // of the change that the forces on the entry would make

	moved := slices.Clone(m.x)
	moved[j] += growth
	bend := m.problem.Full(m.problem.View(moved), tasks.Point{}) - m.loss - growth*m.gradient[j]
	return !(math.Abs(bend) <= slight*growth*m.force[j]+roundingError*math.Abs(m.loss))
}
