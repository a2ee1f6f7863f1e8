package local

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/krylov"
)

const (
	// wallsBend is the bend, as a share of the gradient's change, that marks a wall. A gradient that changes on one
	// side alone bends by 2. The mean of the two sides' curvatures would then stand for the flat side too.
	wallsBend = 1.5

	// roundedCurvature is the share of the largest curvature that the iteration's own rounding adds to any other.
	// Without it, a gradient with no noise would be divided by a curvature of zero.
	roundedCurvature = 1e-12
)

// signal returns the gradient in scaled coordinates, less the entries that are noise.
func (s *Survey) signal() []float64 {
	signal := s.zero()
	for i, g := range s.gradient {
		if math.Abs(g) > margin*(s.noise[i]+math.Abs(s.residue[i])) {
			signal[i] = g * s.scale[i]
		}
	}
	return signal
}

// A subspace is the loss to second order, on the span of some directions that H does not couple. Each has a slope, in
// Shares, and a curvature, in Values. The directions are in coordinates, and have length 1 in scaled ones.
type subspace struct {
	krylov.Spectrum
	slopeNoise, curvatureNoise []float64
}

// A stoppingRule ends the iteration, given its solution so far and the residual of that.
type stoppingRule func(x, residual []float64) bool

// explore solves DHDx = b, for the diagonal D of the scales, until enough says so. It returns nil if the loss is
// undefined nearby, or curves on one side alone, as beside a wall.
func (s *Survey) explore(b []float64, enough stoppingRule) *subspace {
	shortest := math.Inf(1) // of the differences' steps
	times := func(v []float64) []float64 {
		p := s.hessian(entrywise(v, s.scale))
		first := math.IsInf(shortest, 1)
		if p.value == nil || first && s.bent(p, p.bend-margin*norm(s.noise), wallsBend) {
			return nil
		}

		shortest = min(shortest, p.step)
		floats.Mul(p.value, s.scale)
		return p.value
	}
	spectrum, ok := krylov.Lanczos(times, b, enough)
	if !ok {
		return nil
	}

	m := &subspace{Spectrum: spectrum}
	for direction := range slices.Chunk(m.Directions.Data, len(b)) {
		floats.Mul(direction, s.scale)
		noise := norm(entrywise(direction, s.noise))
		rounding := roundedCurvature * math.Abs(slices.Max(m.Values))

		m.slopeNoise = append(m.slopeNoise, noise)
		m.curvatureNoise = append(m.curvatureNoise, max(noise/shortest, rounding))
	}
	return m
}

// step returns Newton's step with the damping added to every curvature, and the decrease that it predicts. A negative
// curvature counts by its size, so that the step leads down.
func (m *subspace) step(damping float64) (step []float64, gain float64) {
	step = make([]float64, m.Directions.Cols)
	for i, slope := range m.Shares {
		if math.Abs(slope) > margin*m.slopeNoise[i] {
			curvature := max(math.Abs(m.Values[i]), m.curvatureNoise[i]) + damping
			length := slope / curvature
			floats.AddScaled(step, -length, row(m.Directions, i))
			gain += slope * length / 2
		}
	}
	return step, gain
}
