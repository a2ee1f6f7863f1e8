package vi

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A chain draws from p by Markov chain Monte Carlo, in the coordinates of a Gaussian q that is near to it.
type chain struct {
	*target
	q      Gaussian
	random *rand.Rand
	here   place
	angle  float64 // of a trajectory; at π/2 a draw of q forgets the last
}

// A place is a point in q's coordinates.
type place struct {
	z     []float64
	log   float64   // of p, up to a constant
	slope []float64 // m, the gradient of log p − log q
}

func (c comparison) place(i int) place {
	z := dense.Row(c.z, i)
	return place{z: z, log: c.ratios[i] - halfSquare(z), slope: dense.Row(c.slopes, i)}
}

const (
	leaps      = 3  // in a trajectory
	rescalings = 3  // in a visit
	linePoints = 12 // on a line
	visitCalls = leaps + rescalings + linePoints
)

func (t *target) newChain(q Gaussian, random *rand.Rand) *chain {
	c := &chain{target: t, q: q, random: random, angle: math.Pi / 2}
	c.here = c.placeAt(Noise(1, len(q.Mean), random).Data)
	return c
}

func (c *chain) placeAt(z []float64) place { return c.compare(c.q, asRow(z)).place(0) }

// visit moves on, and returns the moments of a coordinate under p, given the rest of the chain's place.
func (c *chain) visit(coordinate int) moments {
	c.glide()
	for range rescalings {
		c.rescale()
	}
	return c.line(unitVector(dense.Row(c.q.Root, coordinate)))
}

// glide is a step of split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal, 2014). The motion under q is a
// rotation of z and its momentum, which is exact. So only m has to be integrated, and a few long leaps do.
func (c *chain) glide() {
	const longer, shorter = 1.05, 1.1 // factors of the angle, which balance where two trajectories in three are taken
	momentum := Noise(1, len(c.q.Mean), c.random).Data
	before := c.here.log - halfSquare(momentum)

	h := c.angle / leaps
	sin, cos := math.Sincos(h)
	end := c.here
	for range leaps {
		floats.AddScaled(momentum, h/2, end.slope)
		z := make([]float64, len(momentum))
		for i, x := range end.z {
			z[i] = cos*x + sin*momentum[i]
			momentum[i] = cos*momentum[i] - sin*x
		}
		end = c.placeAt(z)
		floats.AddScaled(momentum, h/2, end.slope)
	}

	if c.accepts(end.log - halfSquare(momentum) - before) {
		c.here = end
		c.angle = min(c.angle*longer, math.Pi/2)
	} else {
		c.angle /= shorter
	}
}

// rescale is a Metropolis step to a multiple of z. Trajectories are slow to reach a heavy tail that coordinates share.
func (c *chain) rescale() {
	const spread = 0.5 // of the multiple's logarithm
	d := len(c.here.z)
	log := spread * c.random.NormFloat64()
	end := c.placeAt(floats.ScaleTo(make([]float64, d), math.Exp(log), c.here.z))
	if c.accepts(end.log - c.here.log + float64(d)*log) {
		c.here = end
	}
}

// accepts is true with the chance exp(log).
func (c *chain) accepts(log float64) bool { return log > -c.random.ExpFloat64() }

// line is a Gibbs step along a unit vector u, and returns the moments of t = u'z on that line. Its points are
// t = tan θ for evenly spaced θ, of which the chain's place is one. They reach far into a heavy tail, and the mean over
// them with the weights p·(1 + t²) has no bias.
func (c *chain) line(u []float64) moments {
	from := floats.Dot(u, c.here.z)
	t, z := make([]float64, linePoints), batch.New(1, linePoints, len(u))
	for i := range t {
		t[i] = math.Tan(math.Atan(from) + math.Pi*float64(i)/linePoints)
		floats.AddScaledTo(dense.Row(z, i), c.here.z, t[i]-from, u)
	}
	points := c.compare(c.q, z)

	underQ := make([]float64, linePoints)
	for i := range t {
		underQ[i] = math.Log1p(t[i]*t[i]) - t[i]*t[i]/2
	}
	underP := softmax(floats.AddTo(make([]float64, linePoints), underQ, points.ratios))

	chosen, _ := slices.BinarySearch(floats.CumSum(make([]float64, linePoints), underP), c.random.Float64())
	c.here = points.place(min(chosen, linePoints-1))
	return momentsOf(t, underP)
}
