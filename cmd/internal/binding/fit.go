package binding

import (
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

func covariances(c *call) error {
	x, o := c.realStack("X"), estimate.CovarianceOptions{Responses: c.realStack("responses")}
	c.settings(&o)
	if c.afford(estimate.CovariancesMemory(x.N, x.Rows+o.Responses.Rows, x.Cols)); c.err != nil {
		return c.err
	}
	result, _, err := estimate.Covariances(c.ctx, x, o)
	c.putStack("result", result, false)
	return err
}

func responses(c *call) error {
	x := c.realStack("X")
	if c.err != nil {
		return c.err
	}
	result, err := estimate.MeanResponses(x, c.Labels)
	c.putStack("result", result, false)
	return err
}

// fit keeps the model that f makes, unless the request is at fault or needs too much memory.
func fit[M estimate.Predictor](c *call, memory float64, f func() (M, error)) error {
	if c.afford(memory); c.err != nil {
		return c.err
	}
	m, err := f()
	if err != nil {
		return err
	}
	if reduced, ok := any(m).(interface{ Removed() int }); ok && reduced.Removed() > 0 {
		c.notef("the matrices share a null space of dimension %d, which is projected out", reduced.Removed())
	}
	c.keep(m)
	return nil
}

func classify(c *call) error {
	var x batch.Matrices
	o := estimate.Classification{Hermitian: c.hermitian()}
	if c.settings(&o); o.Epochs == "" {
		x = c.stack("X")
	} else {
		x = c.realStack("X")
	}
	d := x.Rows
	if o.Epochs == estimate.EpochsERP {
		d *= 1 + len(dataset.NewLabels(c.Labels).Names)
	}
	return fit(c, o.Memory(x.N, d), func() (*estimate.Classifier, error) { return o.Fit(c.ctx, x, c.Labels) })
}

func kmeans(c *call) error {
	x, o := c.stack("X"), estimate.KMeans{Hermitian: c.hermitian()}
	c.settings(&o)
	return fit(c, o.Memory(x.N, x.Rows), func() (*estimate.Classifier, error) {
		k, err := o.Fit(c.ctx, x)
		if err != nil {
			return nil, err
		}
		c.out.Values["converged"] = k.Converged
		c.putIndices("labels", dataset.NewLabels(k.Labels).Class)
		return k.Classifier, nil
	})
}

func tangent(c *call) error {
	x, o := c.stack("X"), estimate.TangentSpace{Hermitian: c.hermitian()}
	c.settings(&o)
	return fit(c, o.Memory(x.N, x.Rows), func() (*estimate.Tangent, error) { return o.Fit(c.ctx, x) })
}

func metric(c *call) error {
	var o estimate.MetricLearner
	t := c.table()
	c.settings(&o)
	return fit(c, o.Memory(t.Rows.Dims()), func() (*estimate.Mahalanobis, error) {
		m, err := o.Fit(c.ctx, t)
		if err == nil && m.Info().Outliers != nil {
			c.notef("%d rows have a value far from the rest of its column, which in learning counts as the nearest of the rest", len(m.Info().Outliers))
		}
		return m, err
	})
}

func mixture(c *call) error {
	var o struct {
		estimate.GaussianMixture
		Candidates []int
	}
	t := c.table()
	c.settings(&o)
	o.Columns = t.Columns
	for _, k := range o.Candidates {
		o.Components = max(o.Components, k)
	}
	memory, _ := o.Memory(t.Rows) // Select finds the same faults
	return fit(c, memory, func() (*estimate.Mixture, error) {
		m, _, err := o.Select(c.ctx, t.Rows, o.Candidates)
		if err == nil {
			c.out.Notes, c.out.Values["converged"] = m.Notes, m.Converged
		}
		return m, err
	})
}
