package local

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
)

// hessian returns the Hessian times v by central differences, with the multiple of v that it stepped. The
// product is nil if the loss is undefined however near.
func (s *Survey) hessian(v []float64) (product []float64, t float64) {
	var longest float64
	for i, x := range v {
		longest = max(longest, math.Abs(x)/max(1, s.reach[i]))
	}
	if longest == 0 {
		return slices.Clone(v), 1
	}
	step := slices.Clone(v)
	for t = nudge / longest; t*longest > 1e-5*nudge; t /= 100 {
		up, above := s.at(floats.ScaleTo(step, t, v))
		down, below := s.at(floats.ScaleTo(step, -t, v))
		if finite(up + down) {
			floats.Sub(above, below)
			floats.Scale(0.5/t, above)
			return above, t
		}
	}
	return nil, 0
}

// measure finds the gradient, its noise and the coordinates' scales. The loss is not smooth if the last bits of
// the point change the gradient nearly as much as a real step does.
func (s *Survey) measure() (smooth, ok bool) {
	n := len(s.free)
	s.gradient = make([]float64, n)
	s.move(slices.Clone(s.origin), s.gradient)
	s.pull(s.gradient, s.euclidean)
	s.noise, s.scale, s.reach = make([]float64, n), slices.Repeat([]float64{1}, n), slices.Repeat([]float64{1}, n)
	if n == 0 {
		return true, true
	}
	for range 3 {
		loss, gradient := s.at(s.jitter(s.random))
		if math.IsNaN(loss) {
			return false, false
		}
		for i, g := range gradient {
			s.noise[i] = max(s.noise[i], math.Abs(g-s.gradient[i]))
		}
	}
	for round, even := 0, false; round < 6 && !even; round++ {
		response, t := s.probe()
		if response == nil {
			return false, false
		}
		if round == 0 {
			smooth = slices.Max(s.noise) <= 1e-2*t*slices.Max(response)
		}
		even = s.rescale(response, t, round == 0)
	}
	return smooth, true
}

// probe returns the size of the Hessian times random vectors of the present scales, and how far it stepped.
func (s *Survey) probe() (response []float64, t float64) {
	const probes = 3
	response = make([]float64, len(s.scale))
	for range probes {
		var product []float64
		v := signs(len(s.scale), s.random)
		if product, t = s.hessian(floats.MulTo(v, v, s.scale)); product == nil {
			return nil, 0
		}
		for i, x := range product {
			response[i] = math.Hypot(response[i], x/math.Sqrt(probes))
		}
	}
	return response, t
}

// rescale brings the rows of the scaled Hessian nearer to length 1, as in Ruiz's equilibration, and reports
// whether they were even already.
func (s *Survey) rescale(response []float64, t float64, first bool) (even bool) {
	var sizes []float64
	for i, r := range response {
		// No curvature is taken to be below the noise, or so low that Newton's step would be out of reach.
		blur := 10 * s.noise[i] / t
		response[i] = s.scale[i] * max(r, blur, s.scale[i]*math.Abs(s.gradient[i])/max(1e3, s.reach[i]))
		if r > blur {
			sizes = append(sizes, response[i])
		} else if !first {
			response[i] = min(response[i], 1) // the step was too short to tell more
		}
	}
	usual := median(sizes)
	var bounded []float64
	for i, r := range response {
		switch {
		case r == 0 && first:
			s.scale[i] = 0
		case r > usual/4 && r < 4*usual: // the probes are no more accurate than that
			s.scale[i] /= math.Sqrt(usual)
		case r > 0:
			s.scale[i] /= math.Sqrt(r)
		}
		if !s.free[i] && s.scale[i] > 0 {
			bounded = append(bounded, s.scale[i])
		}
	}
	for i, typical := 0, median(bounded); i < len(s.free) && typical > 0; i++ {
		if s.free[i] && s.scale[i] > 0 {
			s.reach[i] = s.scale[i] / typical
		}
	}
	s.typical = cmp.Or(median(bounded), slices.Max(s.scale))
	return len(sizes) == 0 || slices.Max(sizes) < 100*slices.Min(sizes)
}

// median sorts x, and is zero if that is empty.
func median(x []float64) float64 {
	if slices.Sort(x); len(x) == 0 {
		return 0
	}
	return x[len(x)/2]
}

// signal returns the gradient in scaled coordinates, less the entries that are noise.
func (s *Survey) signal() []float64 {
	signal := make([]float64, len(s.gradient))
	for i, g := range s.gradient {
		if math.Abs(g) > margin*s.noise[i] {
			signal[i] = g * s.scale[i]
		}
	}
	return signal
}

// longest is the most directions to explore: 500, or what 128 MB hold, but 30 at least.
func (s *Survey) longest() int { return min(500, max(30, 1<<23/max(1, len(s.gradient)))) }

// A subspace is the loss to second order on the span of some directions that the Hessian does not couple.
type subspace struct {
	directions       batch.Matrices // in rows
	slope, curvature []float64      // along each, by ascending curvature
	blur             []float64      // the noise of the slope
	least            []float64      // and of the curvature
}

// explore runs the Lanczos iteration on the scaled Hessian, until it has solved for start as far as noise
// allows, or roughly. It returns nil if the loss is undefined nearby.
func (s *Survey) explore(start []float64, limit int, rough bool) *subspace {
	n, size := len(start), floats.Norm(start, 2)
	if size == 0 {
		return &subspace{directions: batch.New(1, 0, n)}
	}
	var basis, diagonal, beside []float64
	q, residual, pivot, shortest := floats.ScaleTo(make([]float64, n), 1/size, start), size, 0.0, math.Inf(1)
	for k := 0; ; k++ {
		basis = append(basis, q...)
		next, t := s.hessian(floats.MulTo(make([]float64, n), q, s.scale))
		if next == nil {
			return nil
		}
		floats.Mul(next, s.scale)
		diagonal, shortest = append(diagonal, floats.Dot(q, next)), min(shortest, t)
		before := floats.Norm(next, 2)
		for range 2 { // once is not enough where much cancels
			for old := range slices.Chunk(basis, n) {
				batch.AddScaled(next, -batch.Dot(old, next), old)
			}
		}
		if pivot = diagonal[k] - pivot; pivot == 0 {
			pivot = epsilon
		}
		after := floats.Norm(next, 2)
		if k+1 == min(n, limit) || after <= 1e-14*before {
			break
		}
		// What conjugate gradients would leave of start is this multiple of the next vector.
		q, residual, pivot = floats.ScaleTo(next, 1/after, next), residual*after/math.Abs(pivot), after*after/pivot
		if rough && (residual <= 1e-2*size || k == 50) || s.solved(q, residual) {
			break
		}
		beside = append(beside, after)
	}
	return s.decouple(batch.Of(basis, 1, len(diagonal), n), diagonal, beside, size, shortest)
}

// solved reports whether a residual is noise, or too small to hide a direction that is 1e8 times gentler than
// the scales say.
func (s *Survey) solved(direction []float64, residual float64) bool {
	for i, x := range direction {
		if left := residual * math.Abs(x); left > s.noise[i]*s.scale[i] && left*s.scale[i] > 1e-8*near*min(1, s.reach[i]) {
			return false
		}
	}
	return true
}

// decouple turns the Lanczos vectors into eigenvectors of their tridiagonal matrix.
func (s *Survey) decouple(basis batch.Matrices, diagonal, beside []float64, start, t float64) *subspace {
	k := basis.Rows
	vectors := batch.New(1, k, k)
	for i, x := range diagonal {
		if vectors.Data[i*k+i] = x; i > 0 {
			vectors.Data[i*k+i-1] = beside[i-1]
		}
	}
	m := &subspace{directions: basis.Clone(), curvature: diagonal}
	if batch.SymEig(m.curvature, vectors, vectors) != nil {
		return nil
	}
	batch.Mul(m.directions, vectors, basis)
	for i := range k {
		direction := row(m.directions, i)
		floats.Mul(direction, s.scale)
		blur := floats.Norm(floats.MulTo(row(basis, i), direction, s.noise), 2)
		m.slope, m.blur = append(m.slope, start*vectors.Data[i*k]), append(m.blur, blur)
		m.least = append(m.least, max(blur/t, 1e-12))
	}
	return m
}

// step returns Newton's step with that much added to every curvature, and the decrease that it predicts. A
// negative curvature counts by its size, so that the step leads down.
func (m *subspace) step(damping float64) (step []float64, gain float64) {
	step = make([]float64, m.directions.Cols)
	for i, slope := range m.slope {
		if math.Abs(slope) > margin*m.blur[i] {
			length := slope / (max(math.Abs(m.curvature[i]), m.least[i]) + damping)
			floats.AddScaled(step, -length, row(m.directions, i))
			gain += slope * length / 2
		}
	}
	return step, gain
}
