package binding

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/ops/work"
)

func centre(find func(context.Context, batch.Matrices, spd.MeanOptions) (spd.MeanResult, error)) func(*call) error {
	return func(c *call) error {
		o, x := spd.MeanOptions{Weights: c.array("weights").data}, c.stack("X")
		c.settings(&o)
		if c.afford(spd.MeanMemory(x.N, x.Rows)); c.err != nil {
			return c.err
		}
		r, err := find(c.ctx, x, o)
		if err != nil {
			return err
		}
		c.out.Values["converged"] = r.Converged
		c.putStack("result", stackOf(r.Matrix), c.hermitian())
		return nil
	}
}

type measure struct {
	Metric  spd.Metric
	Squared bool
}

func (m measure) put(c *call, distances []float64, shape ...int) {
	if c.hermitian() { // a real form has every eigenvalue twice
		floats.Scale(1/math.Sqrt2, distances)
	}
	if m.Squared {
		floats.Mul(distances, distances)
	}
	c.put("result", distances, shape...)
}

// distances is of all pairs.
func distances(c *call) error {
	var m measure
	x, y := c.stack("X"), c.stack("Y")
	if c.settings(&m); y.N == 0 {
		y = x
	}
	if c.afford(8 * float64(x.N) * float64(y.N)); c.err != nil {
		return c.err
	}
	all, err := spd.Distances(c.ctx, m.Metric, x, y)
	if err == nil {
		m.put(c, all.RawMatrix().Data, x.N, y.N)
	}
	return err
}

// distance is of each matrix of X to the same one of Y.
func distance(c *call) error {
	var m measure
	x, y := c.stack("X"), c.stack("Y")
	c.settings(&m)
	found := make([]float64, x.N)
	err := c.each(x, "pair", func(i int) (err error) {
		found[i], err = spd.Distance(m.Metric, whole(x, i), whole(y, i))
		return err
	})
	m.put(c, found, x.N)
	return err
}

func geodesic(c *call) error {
	var o struct{ Metric spd.Metric }
	x, y, t := c.stack("X"), c.stack("Y"), c.array("alpha").data
	c.settings(&o)
	return c.mapped(x, "pair", func(i int) (*mat.SymDense, error) {
		if o.Metric == spd.AffineInvariant {
			return spd.Geodesic(whole(x, i), whole(y, i), t[i])
		} else if !(t[i] >= 0 && t[i] <= 1) {
			return nil, spd.Inputf("alpha is %g; under the %v metric it must be from 0 to 1", t[i], o.Metric)
		}
		pair, errPair := spd.Stack(whole(x, i), whole(y, i))
		r, err := spd.Mean(c.ctx, pair, spd.MeanOptions{Metric: o.Metric, Weights: []float64{1 - t[i], t[i]}})
		return r.Matrix, cmp.Or(errPair, err)
	})
}

// function is a matrix function: each but the root is a move from or to the identity.
func function(c *call) error {
	var o struct {
		Name  string
		Power float64
	}
	x := c.stack("X")
	if c.settings(&o); c.err != nil {
		return c.err
	}
	if o.Name == "logm" || o.Name == "powm" {
		c.err = spd.Validate(x)
	}
	identity := batch.Identity(1, min(x.Rows, x.Cols)).Sym(0)
	return c.mapped(x, "entry", func(i int) (*mat.SymDense, error) {
		switch a := whole(x, i); o.Name {
		case "expm":
			return spd.Exp(identity, a)
		case "logm":
			return spd.Log(identity, a)
		case "powm":
			return spd.Geodesic(identity, a, o.Power)
		default:
			root, err := spd.Sqrt(c.ctx, a, spd.SqrtOptions{})
			return root.Matrix, err
		}
	})
}

// mapped gives the result of f for each matrix of x.
func (c *call) mapped(x batch.Matrices, unit string, f func(i int) (*mat.SymDense, error)) error {
	results := x.Clone()
	err := c.each(x, unit, func(i int) error {
		m, err := f(i)
		if err == nil {
			copy(results.At(i), m.RawSymmetric().Data)
		}
		return err
	})
	c.putStack("result", results, c.hermitian())
	return err
}

func (c *call) each(x batch.Matrices, unit string, f func(i int) error) error {
	if x.Rows != x.Cols {
		c.refuse("the matrices are %d×%d, and so are not square", x.Rows, x.Cols)
	}
	if c.err != nil {
		return c.err
	}
	return work.Each(c.ctx, x.N, func(i int) error {
		err := f(i)
		if err != nil && x.N > 1 {
			err = fmt.Errorf("%s %d of %d: %w", unit, i+1, x.N, err)
		}
		return err
	})
}

// A square shows both of its triangles, so that an asymmetry is found and not hidden.
type square struct{ *mat.Dense }

func (s square) SymmetricDim() int { return s.RawMatrix().Rows }

func whole(x batch.Matrices, i int) square { return square{mat.NewDense(x.Rows, x.Cols, x.At(i))} }
