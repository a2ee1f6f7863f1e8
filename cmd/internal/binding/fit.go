package binding

import (
	"github.com/spdopt/spdopt/cmd/internal/front"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

func covariances(c *call) error {
	x, o := c.realStack("X"), estimate.CovarianceOptions{Responses: c.realStack("responses")}
	if c.settings(&o); c.err != nil {
		return c.err
	}
	r, err := o.Estimate(c.ctx, x)
	c.putReal("result", r.Matrices)
	c.tell(r.Notes...)
	return err
}

func responses(c *call) error {
	x := c.realStack("X")
	if c.err != nil {
		return c.err
	}
	result, err := estimate.MeanResponses(x, c.Labels)
	c.putReal("result", result)
	return err
}

// fit reads the settings into o, and keeps the model that f then makes.
func fit[M interface {
	estimate.Predictor
	Advice() []spd.Note
}](c *call, o any, f func() (M, error)) error {
	if c.settings(o); c.err != nil {
		return c.err
	}
	m, err := f()
	if err != nil {
		return err
	}
	c.putIndices("class", dataset.NewLabels(c.Labels).Class)
	c.tell(m.Advice()...)
	c.keep(m)
	return nil
}

func classify(c *call) error {
	x, o := c.stack("X"), estimate.Classification{}
	return fit(c, &o, func() (*estimate.Classifier, error) { return o.FitTo(c.ctx, x, c.Labels) })
}

func kmeans(c *call) error {
	x, o := c.stack("X"), estimate.KMeans{}
	return fit(c, &o, func() (*estimate.Classifier, error) {
		k, err := o.FitTo(c.ctx, x)
		if err != nil {
			return nil, err
		}
		c.Labels = k.Labels
		return k.Classifier, nil
	})
}

func tangent(c *call) error {
	var o struct {
		estimate.TangentSpace
		Recordings []string
	}
	x := c.stack("X")
	return fit(c, &o, func() (*estimate.Tangent, error) { return o.FitTo(c.ctx, x, o.Recordings) })
}

func metric(c *call) error {
	var o estimate.MetricLearner
	return fit(c, &o, func() (*estimate.Mahalanobis, error) { return o.Fit(c.ctx, c.table()) })
}

func mixture(c *call) error {
	var o struct {
		estimate.GaussianMixture
		Candidates []int
	}
	return fit(c, &o, func() (*estimate.Mixture, error) {
		o.Columns, o.Tolerance = c.Columns, front.Tolerance(o.Tolerance)
		m, _, err := o.Select(c.ctx, c.table().Rows, o.Candidates)
		return m, err
	})
}
