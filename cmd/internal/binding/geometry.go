package binding

import (
	"github.com/spdopt/spdopt/cmd/internal/front"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/spd"
)

func centre(c *call) error {
	x, o := c.stack("X"), spd.CentreOptions{MeanOptions: spd.MeanOptions{Weights: c.weights()}}
	if err := c.stated(&o); err != nil {
		return err
	}
	o.Tolerance = front.Tolerance(o.Tolerance)
	found, err := x.Centres(c.ctx, o)
	return c.result(found.Matrices, found.Notes, err)
}

func (c *call) result(x spd.Matrices, notes []fault.Note, err error) error {
	if err == nil {
		c.putStack("result", x)
		c.tell(notes...)
	}
	return err
}

// pairs reads two stacks and a metric. The second is the first, unless it is given.
func (c *call) pairs() (x, y spd.Matrices, metric spd.Metric, err error) {
	var o struct{ Metric spd.Metric }
	x, y = c.stack("X"), c.stack("Y")
	if y.Len() == 0 {
		y = x
	}
	err = c.stated(&o)
	return x, y, o.Metric, err
}

// distances is of all pairs.
func distances(c *call) error {
	x, y, metric, err := c.pairs()
	if err != nil {
		return err
	}
	all, notes, err := x.Distances(c.ctx, metric, y)
	c.putDense("result", all)
	c.tell(notes...)
	return err
}

// distance is of each matrix of X to the same one of Y.
func distance(c *call) error {
	x, y, metric, err := c.pairs()
	if err != nil {
		return err
	}
	found, notes, err := x.PairDistances(c.ctx, metric, y)
	c.put("result", found, len(found))
	c.tell(notes...)
	return err
}

func geodesic(c *call) error {
	x, y, metric, err := c.pairs()
	if err != nil {
		return err
	}
	return c.result(x.Geodesics(c.ctx, metric, y, c.array("alpha").data))
}

// function is one of each matrix, which may take a number.
func function(c *call) (err error) {
	var o struct {
		Name   string
		Number float64
	}
	x := c.stack("X")
	if err := c.stated(&o); err != nil {
		return err
	}

	var notes []fault.Note
	switch o.Name {
	case "expm":
		x, err = x.Expm(c.ctx)
	case "logm":
		x, err = x.Logm(c.ctx)
	case "powm":
		x, err = x.Powm(c.ctx, o.Number)
	case "shrink":
		x, notes, err = x.Shrink(c.ctx, o.Number)
	default:
		x, _, notes, err = x.Sqrt(c.ctx, spd.SqrtOptions{})
	}
	return c.result(x, notes, err)
}
