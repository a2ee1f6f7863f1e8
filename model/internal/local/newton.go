package local

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/krylov"
)

// signal returns the gradient in scaled coordinates, less the entries that are noise.
func (s *Survey) signal() []float64 {
	signal := make([]float64, len(s.gradient))
	for i, g := range s.gradient {
		if math.Abs(g) > margin*(s.noise[i]+math.Abs(s.residue[i])) {
			signal[i] = g * s.scale[i]
		}
	}
	return signal
}

// A subspace is the loss to second order on the span of some directions, with the noise of each one's slope and curvature.
type subspace struct {
	krylov.Spectrum
	blur, least []float64
}

// explore solves with the scaled Hessian until enough says so. It returns nil if the loss is undefined nearby, or curves
// on one side alone, as beside a wall.
func (s *Survey) explore(b []float64, enough func(solution, residual []float64) bool) *subspace {
	shortest := math.Inf(1)
	spectrum, ok := krylov.Lanczos(func(v []float64) []float64 {
		product, t, bend := s.hessian(floats.MulTo(slices.Clone(v), v, s.scale))
		if product == nil || math.IsInf(shortest, 1) && s.bent(product, t, bend-margin*floats.Norm(s.noise, 2), wallsBend) {
			return nil
		}
		shortest = min(shortest, t)
		return floats.MulTo(product, product, s.scale)
	}, b, enough)
	if !ok {
		return nil
	}
	m := &subspace{Spectrum: spectrum}
	for direction := range slices.Chunk(m.Directions.Data, len(b)) {
		floats.Mul(direction, s.scale)
		blur := floats.Norm(floats.MulTo(slices.Clone(direction), direction, s.noise), 2)
		m.blur, m.least = append(m.blur, blur), append(m.least, max(blur/shortest, roundedPivot*math.Abs(slices.Max(m.Values))))
	}
	return m
}

// step returns Newton's step with that much added to every curvature, and the decrease that it predicts. A
// negative curvature counts by its size, so that the step leads down.
func (m *subspace) step(damping float64) (step []float64, gain float64) {
	step = make([]float64, m.Directions.Cols)
	for i, slope := range m.Shares {
		if math.Abs(slope) > margin*m.blur[i] {
			length := slope / (max(math.Abs(m.Values[i]), m.least[i]) + damping)
			floats.AddScaled(step, -length, row(m.Directions, i))
			gain += slope * length / 2
		}
	}
	return step, gain
}
