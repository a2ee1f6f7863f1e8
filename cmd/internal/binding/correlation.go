package binding

import (
	"github.com/spdopt/spdopt/cmd/internal/front"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate"
)

func nearest(c *call) error {
	a, o := c.matrix("X", "the matrix"), spd.NearestOptions{Weights: c.weights()}
	if err := c.stated(&o); err != nil {
		return err
	}

	r, err := spd.NearestCorrelation(c.ctx, a, o)
	if err == nil {
		c.putReal("result", stackOf(r.Matrix))
		c.tell(r.Notes...)
	}
	return err
}

func sparse(c *call) (err error) {
	var o struct {
		estimate.GraphicalLasso
		Covariance bool
	}
	o.Penalties = c.matrix("alpha", "alpha")
	if err := c.stated(&o); err != nil {
		return err
	}

	o.Columns, o.Tolerance = c.Columns, front.Tolerance(o.Tolerance)
	var p *estimate.SparsePrecision
	if o.Covariance {
		p, err = o.FitCovariance(c.ctx, c.table().Rows)
	} else {
		p, err = o.Fit(c.ctx, c.table().Rows)
	}
	if err != nil {
		return err
	}

	c.out.Values["alpha"] = p.Alpha
	c.out.Arrays = []array{flat("location", p.Location), flat("losses", p.Losses), flat("gaps", p.Gaps)}
	c.putReal("precision", stackOf(p.Precision))
	c.putReal("covariance", stackOf(p.Covariance))
	c.tell(p.Notes...)
	return nil
}
