package binding

import (
	"cmp"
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
func covariances(c *call) error {
	o := estimate.CovarianceOptions{Responses: c.realStack("responses"), Filters: c.realStack("filters")}
	errSettings := c.stated(&o)
	given, isComplex, err := c.recordings()
	if err = cmp.Or(err, errSettings); err != nil {
		return err
	}
	o.Complex = isComplex

	var r estimate.CovarianceResult
	if len(given) == 1 {
		r, err = o.Estimate(c.ctx, given[0])
	} else {
		r, err = o.EstimateEach(c.ctx, given)
	}
	return c.result(spd.Of(r.Matrices, isComplex), r.Notes, err)
}

func xdawn(c *call) error {
	var o estimate.Xdawn
	x, baseline := c.realStack("X"), c.realStack("baseline")
	if err := c.stated(&o); err != nil {
		return err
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

// recordings reads the epochs of covariances. A complex sample is two columns.
func (c *call) recordings() (given []batch.Matrices, isComplex bool, err error) {
	for _, a := range c.Arrays {
		shape := a.Shape
		if strings.HasPrefix(a.Name, "recording") {
			shape = append([]int{1}, shape...)
		} else if a.Name != "X" {
			continue
		}

		if len(shape) != 3 || len(a.data) == 0 || given != nil && a.Complex != isComplex {
			return nil, false, fault.Inputf("%s has shape %v; give epochs with three axes, a table, "+
				"or a list of recordings that have two and are all real or all complex", a.Name, a.Shape)
		}
		isComplex = a.Complex
		given = append(given, batch.Of(a.data, shape[0], shape[1], len(a.data)/shape[0]/shape[1]))
	}
	return given, isComplex, nil
}

// A fitted model has the notes of its fit.
type fitted interface {
	estimate.Predictor
	Advice() []fault.Note
}

// fit reads the settings into o, and keeps the model that f then makes.
func fit(c *call, o any, f func() (fitted, error)) error {
	if err := c.stated(o); err != nil {
		return err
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
	return fit(c, &o, func() (fitted, error) { return o.Fit(c.ctx, x, c.Labels) })
}

func kmeans(c *call) error {
	x, o := c.stack("X"), estimate.KMeans{}
	return fit(c, &o, func() (fitted, error) {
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
	return fit(c, &o, func() (fitted, error) { return o.Fit(c.ctx, x) })
}

func metric(c *call) error {
	var o estimate.MetricLearner
	return fit(c, &o, func() (fitted, error) { return o.Fit(c.ctx, c.table()) })
}

func mixture(c *call) error {
	var o struct {
		estimate.GaussianMixture
		Candidates []int
	}
	return fit(c, &o, func() (fitted, error) {
		o.Columns, o.Tolerance = c.Columns, front.Tolerance(o.Tolerance)
		m, _, err := o.Select(c.ctx, c.table().Rows, o.Candidates)
		return m, err
	})
}
