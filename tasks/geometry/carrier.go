package geometry

import (
	"math"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
)

// A Carrier transports tangent vectors from one point of a run to a later one, many steps on.
type Carrier struct {
	factors  []Factor
	from, to Point
	paths    map[int]batch.Matrices // for each affine-invariant factor, the product of its moves
}

// NewCarrier returns a Carrier that starts at x. It keeps x, which must not change.
func NewCarrier(g Geometry, x Point) *Carrier {
	c := &Carrier{factors: Factors(g), from: x, to: x, paths: map[int]batch.Matrices{}}
	for i, f := range c.factors {
		if g, ok := f.Geometry.(AffineInvariant); ok {
			c.paths[i] = batch.Identity(g.count(), g.Dim)
		}
	}
	return c
}

// Follow notes a step of the run, which led to x. It keeps x until the next call.
func (c *Carrier) Follow(x Point) {
	s := work.Borrow()
	defer s.Release()
	c.to = x
	for i, path := range c.paths {
		g := c.factors[i].Geometry.(AffineInvariant)
		longer := g.stack(s.Floats(len(path.Data)))
		batch.Mul(longer, path, g.frame(c.factors[i].Point(x)).move)
		copy(path.Data, longer.Data)
	}
}

// Carry turns v, a tangent vector at the start, into one at the last point followed.
func (c *Carrier) Carry(v []float64) {
	for i, f := range c.factors {
		if path, ok := c.paths[i]; ok {
			turn(batch.Of(f.Tangent(v), path.N, path.Rows, path.Cols), path)
		} else {
			f.Transport(f.Tangent(v), f.Point(c.from), f.Point(c.to))
		}
	}
}

// turn is parallel transport along the geodesic between two points, which is not the path that the frame
// took. If that path multiplied the factor by PR, with P positive definite and R orthogonal, then P alone
// is the geodesic, and the two frames differ by R.
func turn(v, path batch.Matrices) {
	s, d := work.Borrow(), path.Rows
	defer s.Release()

	a, b := batch.Of(s.Floats(len(v.Data)), v.N, d, d), batch.Of(s.Floats(len(v.Data)), v.N, d, d)
	values := s.Floats(v.N * d)
	batch.MulSym(a, path, path.T())
	_ = batch.SymEig(values, b, a) // a failure leaves NaN, which reaches v
	for i, value := range values {
		// The largest eigenvalue of each matrix is the last, and is overwritten last.
		values[i] = 1 / math.Sqrt(max(value, epsilon*values[i/d*d+d-1]))
	}

	batch.Spectral(a, b, values)
	batch.Mul(b, a, path)
	batch.Congruence(a, v, b)
	copy(v.Data, a.Data)
}
