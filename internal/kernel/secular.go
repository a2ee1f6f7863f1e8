package kernel

import "math"

// rootsPerJob is enough work on a secular equation to be worth handing to a thread.
const rootsPerJob = 128

// A root is origin + shift, where origin is the nearer pole. Its distances to all the poles then keep their digits.
type root struct{ origin, shift float64 }

// A secular equation is 1/rho + Σ weight²/(pole − x) = 0. It has a root above each of its poles, which ascend.
type secular struct {
	poles, weights []float64
	rho            float64
}

// solveSecular returns the eigenvalues of the parts' values plus rho·w wᵀ. It replaces the weights w by those of which
// the computed roots are exact, as Gu and Eisenstat do, which makes the eigenvectors w/(pole − root) orthogonal.
func solveSecular(parts []part, rho float64) []root {
	k := len(parts)
	s, roots := secular{make([]float64, k), make([]float64, k), rho}, make([]root, k)
	for i, p := range parts {
		s.poles[i], s.weights[i] = p.value, p.weight
	}

	spans(k, rootsPerJob, func(from, to int) {
		terms := make([]float64, k)
		for j := from; j < to; j++ {
			roots[j] = s.root(j, terms)
		}
	})

	spans(k, rootsPerJob, func(from, to int) {
		for i := from; i < to; i++ {
			pole := s.poles[i]
			product := pole - roots[i].origin - roots[i].shift
			for j, r := range roots {
				if j != i {
					product *= (pole - r.origin - r.shift) / (pole - s.poles[j])
				}
			}
			parts[i].weight = math.Copysign(math.Sqrt(math.Abs(product)), s.weights[i])
		}
	})
	return roots
}

// root finds root j. Each step solves a model with two poles, fitted to the sums of the terms below and above.
func (s secular) root(j int, terms []float64) root {
	k, w := len(s.poles), s.weights
	if k == 1 {
		return root{s.poles[0], s.rho * w[0] * w[0]}
	}

	last, upper := j == k-1, min(j+1, k-1) // the model's poles are upper-1 and upper
	low, high := 0.0, s.rho*Dot(w, w)*(1+0x1p-40)
	if !last {
		high = s.poles[upper] - s.poles[j]
	}

	r := root{s.poles[j], high / 2}
	for step := range 200 {
		quotients(terms, w, s.poles, r.origin, r.shift)
		below, above := Dot(terms[:upper], w), Dot(terms[upper:], w[upper:])
		slopeBelow, slopeAbove := Dot(terms[:upper], terms), Dot(terms[upper:], terms[upper:])
		f := 1/s.rho + below + above
		rounding := 8*(math.Abs(below)+math.Abs(above)) + 1/s.rho + math.Abs(r.shift)*(slopeBelow+slopeAbove)
		if math.Abs(f) <= 0x1p-53*rounding {
			break
		}

		switch {
		case f > 0:
			high = r.shift
		case step == 0 && !last: // the root is in the upper half, so it is measured from the upper pole
			r = root{s.poles[upper], -r.shift}
			low, high = r.shift, 0
		default:
			low = r.shift
		}

		p, q := s.poles[upper-1]-r.origin, s.poles[upper]-r.origin
		toP, toQ := p-r.shift, q-r.shift
		// The model overrates a light pole among heavy ones, so a slow search gives that its true weight in turns.
		if step >= 3 && step%2 == 1 {
			total := slopeBelow + slopeAbove
			slopeBelow, slopeAbove = terms[upper-1]*terms[upper-1], terms[upper]*terms[upper]
			if p == 0 {
				slopeAbove = total - slopeBelow
			} else {
				slopeBelow = total - slopeAbove
			}
		}

		// The model is c + atP/(p − x) + atQ/(q − x).
		atP, atQ := slopeBelow*toP*toP, slopeAbove*toQ*toQ
		c := f - slopeBelow*toP - slopeAbove*toQ
		a, b := c*(p+q)+atP+atQ, atP*q+atQ*p // of c·x² − a·x + b = 0
		far := (a + math.Copysign(math.Sqrt(math.Abs(a*a-4*b*c)), a)) / 2
		next := b / far
		if !(low < next && next < high) {
			next = far / c
		}

		if !(low < next && next < high) || step > 20 && step%3 == 0 {
			next = (low + high) / 2
			if next == low || next == high {
				break
			}
		}
		r.shift = next
	}
	return r
}

// quotientsGo sets dst to weights/(poles − origin − shift), subtracting in that order.
func quotientsGo(dst, weights, poles []float64, origin, shift float64) {
	for i := range dst {
		dst[i] = weights[i] / (poles[i] - origin - shift)
	}
}
