package model

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A lift lets a rule step each Gaussian as the one matrix [Σ + μμ' μ; μ' 1], of which any multiple means the same. The way from a
// start that is far off is then nearly straight. That matrix is never formed: its factor is [A μ; 0 1] times a rotation, and the
// lift keeps only that.
type lift struct {
	geometry.Gaussian
	turn, turnBefore batch.Matrices
	// sizes has running means of the lengths of each gradient's two parts. A step moves the mean by one standard deviation at
	// most, so where the mean's gradient is over half as long as the covariance's, it counts in a larger unit.
	sizes []float64
}

func (l *lift) stack(s *work.Scratch) batch.Matrices {
	return batch.Of(s.Floats(len(l.turn.Data)), l.turn.N, l.Dim+1, l.Dim+1)
}

func (l *lift) unit(k int) float64 { return min(max(1, 2*l.sizes[2*k]/(l.sizes[2*k+1]+1e-300)), 1e6) }

// gradient returns that of the lifted matrices, in their frames, from the Gaussians' own. It begins a step.
func (l *lift) gradient(s *work.Scratch, tangent []float64) batch.Matrices {
	d, plain, turned := l.Dim, l.stack(s), l.stack(s)
	parts := geometry.Stacks(l, tangent)
	for k := range plain.N {
		for i, part := range parts {
			l.sizes[2*k+i] += (floats.Norm(part.At(k), 2) - l.sizes[2*k+i]) / 10
		}
		m, trace := plain.At(k), 0.0
		for i, x := range parts[0].At(k) {
			copy(m[i*(d+1):], parts[1].At(k)[i*d:][:d])
			x /= math.Sqrt2 * l.unit(k)
			m[i*(d+1)+d], m[d*(d+1)+i], trace = x, x, trace+m[i*(d+2)]
		}
		m[len(m)-1] = -trace
	}
	copy(l.turnBefore.Data, l.turn.Data)
	batch.Congruence(turned, plain, l.turn)
	return turned
}

// move sets dst to where the lifted matrices' step leads from x, and reports whether that is in the space.
func (l *lift) move(s *work.Scratch, dst, x geometry.Point, step batch.Matrices) bool {
	d, moved, rotation, upper := l.Dim, l.stack(s), l.stack(s), l.stack(s)
	batch.Congruence(upper, step, l.turnBefore.T())
	floats.Scale(0.5, upper.Data)
	batch.Expm(moved, upper)
	clear(rotation.Data)
	for k := range moved.N { // the least rotation that takes the last axis to the last row, u
		last, q := moved.At(k)[d*(d+1):], rotation.At(k)
		u := floats.ScaleTo(s.Floats(d+1), 1/floats.Norm(last, 2), last)
		for i := range d {
			floats.ScaleTo(q[i*(d+1):][:d], -u[i]/(1+u[d]), u[:d])
			q[i*(d+2)], q[i*(d+1)+d], q[d*(d+1)+i] = q[i*(d+2)]+1, u[i], -u[i]
		}
		q[len(q)-1] = u[d]
	}
	batch.Mul(upper, moved, rotation)
	batch.Mul(l.turn, rotation.T(), l.turnBefore)
	own := geometry.Stacks(l, s.Floats(len(x.Value)))
	for k := range upper.N {
		m := upper.At(k)
		for i := range d {
			floats.ScaleTo(own[1].At(k)[i*d:][:d], 1/m[len(m)-1], m[i*(d+1):][:d])
			own[0].At(k)[i] = l.unit(k) * m[i*(d+1)+d] / m[len(m)-1]
		}
	}
	return l.Compose(dst, x, own[0], own[1])
}
