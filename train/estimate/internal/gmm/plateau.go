package gmm

import (
	"math"

	"gonum.org/v1/gonum/mat"
)

// hasTwins reports whether two components are much alike. The likelihood then hardly changes as they trade rows,
// so a small gain may be a plateau and not a maximum.
func (m Model) hasTwins() bool {
	means, roots := m.Gaussians()
	k, d := means.Dims()
	var gap mat.VecDense
	for a := range k {
		for b := range a {
			alike := true
			for j := 0; j < d && alike; j++ {
				alike = math.Abs(math.Log(m.pivot(a, j)/m.pivot(b, j))) < 0.4
			}
			if !alike {
				continue
			}
			gap.SubVec(means.RowView(a), means.RowView(b))
			_ = gap.SolveVec(mat.NewTriDense(d, mat.Lower, roots.At(a)), &gap) // mixed units draw a warning, and no more
			if gap.Norm(2) < 1.5 {
				return true
			}
		}
	}
	return false
}
