package binding

import (
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/cmd/internal/front"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

// covariances takes the stack X, or else any number of arrays named "recording".
func covariances(c *call) (err error) {
	o := estimate.CovarianceOptions{Responses: c.realStack("responses"), Filters: c.realStack("filters")}
	c.stated(&o)
	var given []batch.Matrices
	for _, a := range c.Arrays {
		if a.Name != "X" && !strings.HasPrefix(a.Name, "recording") {
			continue
		}
		if a.Name != "X" {
			a.Shape = append([]int{1}, a.Shape...)
		}
		if len(a.Shape) != 3 || len(a.data) == 0 || given != nil && a.Complex != o.Complex {
			return fault.Inputf("%s has shape %v; "+
				"give epochs with three axes, a table, or a list of recordings that have two and are all "+
				"real or all complex", a.Name, c.array(a.Name).Shape)
		}
		o.Complex = a.Complex
		given = append(given, batch.Of(a.data, a.Shape[0], a.Shape[1], len(a.data)/a.Shape[0]/a.Shape[1]))
	}
	var r estimate.CovarianceResult
	switch {
	case c.err != nil:
		return c.err
	case len(given) == 1:
		r, err = o.Estimate(c.ctx, given[0])
	default:
		r, err = o.EstimateEach(c.ctx, given)
	}
	return c.result(spd.Of(r.Matrices, o.Complex), r.Notes, err)
}

func xdawn(c *call) error {
	x, baseline, o := c.realStack("X"), c.realStack("baseline"), estimate.Xdawn{}
	if c.stated(&o); c.err != nil {
		return c.err
	}
	if baseline.N > 0 {
		o.Baseline = mat.NewDense(baseline.Rows, baseline.Cols, baseline.Data)
	}
	f, err := o.Fit(c.ctx, x, c.Labels)
	c.putReal("filters", f.Filters)
	c.putReal("responses", f.Responses)
	c.putReal("patterns", f.Patterns)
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
	Advice() []fault.Note
}](c *call, o any, f func() (M, error)) error {
	if c.stated(o); c.err != nil {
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
	x, o := c.stack("X"), estimate.Classification{Weights: c.weights()}
	return fit(c, &o, func() (*estimate.Classifier, error) { return o.Fit(c.ctx, x, c.Labels) })
}

func kmeans(c *call) error {
	x, o := c.stack("X"), estimate.KMeans{}
	return fit(c, &o, func() (*estimate.Classifier, error) {
		k, err := o.Fit(c.ctx, x)
		if err != nil {
			return nil, err
		}
		c.Labels = k.Labels
		c.put("inertia", []float64{k.Inertia})
		return k.Classifier, nil
	})
}

func tangent(c *call) error {
	var o estimate.TangentSpace
	x := c.stack("X")
	o.Weights = c.weights()
	return fit(c, &o, func() (*estimate.Tangent, error) { return o.Fit(c.ctx, x) })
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
