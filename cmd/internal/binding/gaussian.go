package binding

import (
	"cmp"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/train/estimate"
)

func fitGaussian(c *call) error {
	var o estimate.GaussianOptions
	if c.settings(&o); c.err != nil {
		return c.err
	}
	f, err := estimate.FitGaussian(c.ctx, func(logs []float64, gradients, points *mat.Dense) {
		raw := points.RawMatrix()
		c.ask(map[string]any{}, []array{{Name: "points", Shape: []int{raw.Rows, raw.Cols}, data: raw.Data}}, func(given []float64) {
			copy(gradients.RawMatrix().Data, given[copy(logs, given):])
		})
	}, c.array("x0").data, o)
	if err != nil {
		return err
	}
	c.tell(f.Notes...)
	var words []string
	if f.Settled {
		words = []string{"settled"}
	}
	for _, n := range c.out.Notes {
		words = append(words, n.Text)
	}
	c.out.Values = map[string]any{"calls": f.Calls, "settled": f.Settled, "message": strings.Join(words, "; ")}
	c.out.Arrays = []array{flat("mean", f.Mean), flat("ratios", f.LogRatios), flat("figures", []float64{f.ELBO, f.ELBOError, f.KHat})}
	c.putDense("root", f.Root)
	c.putReal("covariance", stackOf(f.Covariance()))
	return nil
}

// useGaussian gives the logarithms of a Gaussian's density at the rows of X, or else draws from it.
func useGaussian(c *call) error {
	var o struct {
		Rows int
		Seed uint64
	}
	c.settings(&o)
	mean := c.array("mean").data
	q := estimate.Gaussian{Mean: mean, Root: mat.NewDense(len(mean), len(mean), c.array("root").data)}
	if c.array("X").Name != "" {
		logs, err := q.LogDensities(c.table().Rows)
		c.put("logs", logs, len(logs))
		return err
	}
	rows, err := q.Sample(c.ctx, o.Rows, o.Seed)
	c.putDense("rows", rows)
	return cmp.Or(c.err, err)
}
