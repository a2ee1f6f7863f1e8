package binding

import (
	"cmp"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/train/estimate"
)

// fitGaussian fits a Gaussian to the caller's density.
func fitGaussian(c *call) error {
	var o estimate.GaussianOptions
	c.settings(&o)
	if c.err != nil {
		return c.err
	}
	f, err := estimate.FitGaussian(c.ctx, c.askDensity, c.array("x0").data, o)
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
	c.out.Arrays = []array{
		flat("mean", f.Mean),
		flat("ratios", f.LogRatios),
		flat("figures", []float64{f.ELBO, f.ELBOError, f.KHat}), // which may be infinite, as JSON's numbers may not
	}
	c.putDense("root", f.Root)
	c.putReal("covariance", stackOf(f.Covariance()))
	return nil
}

// askDensity is an [estimate.Density]. The caller answers with the logarithms, and then the gradients.
func (c *call) askDensity(logs []float64, gradients, points *mat.Dense) {
	raw := points.RawMatrix()
	question := []array{{Name: "points", Shape: []int{raw.Rows, raw.Cols}, data: raw.Data}}
	c.ask(map[string]any{}, question, func(given []float64) {
		n := copy(logs, given)
		copy(gradients.RawMatrix().Data, given[n:])
	})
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
