package gmm

import (
	"math"

	"gonum.org/v1/gonum/mat"
)

// Two components are twins if they are within both of these of each other.
const (
	twinLogRatio = 0.4 // of their standard deviations, column by column
	twinDistance = 1.5 // between their means, in standard deviations
)

// hasTwins reports whether two components are much alike. The likelihood then hardly changes as they trade rows,
// so a small gain may be a plateau and not a maximum.
func (m Model) hasTwins() bool {
	means, roots := m.Gaussians()
	k, d := means.Dims()
	var gap mat.VecDense
	for a := range k {
		for b := range a {
			if !m.spreadAlike(a, b) {
				continue
			}
			gap.SubVec(means.RowView(a), means.RowView(b))
			_ = gap.SolveVec(mat.NewTriDense(d, mat.Lower, roots.At(a)), &gap) // mixed units draw only a warning
			if gap.Norm(2) < twinDistance {
				return true
			}
		}
	}
	return false
}

func (m Model) spreadAlike(a, b int) bool {
	for j := range m.Centre {
		if !(math.Abs(math.Log(m.pivot(a, j)/m.pivot(b, j))) < twinLogRatio) {
			return false
		}
	}
	return true
}
