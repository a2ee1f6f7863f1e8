package binding

import (
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/train/estimate"
)

// Models has the fitted models that the caller holds.
var Models Handles[estimate.Predictor]

// keep hands out a model, with the values that Python shows as attributes.
func (c *call) keep(m estimate.Predictor) {
	c.made = Models.Add(m)
	values, hermitian := c.out.Values, m.Takes() == estimate.DataHermitian
	values["model"], values["takes"] = c.made, m.Takes()
	switch m := m.(type) {
	case *estimate.Classifier:
		values["classes"], values["method"] = m.Classes(), m.Method()
		c.putStack("means", m.Means(), hermitian)
	case *estimate.Tangent:
		values["removed"] = m.Removed()
		c.putStack("reference", stackOf(m.Reference()), hermitian)
	case *estimate.Mahalanobis:
		values["classes"], values["columns"], values["steps"] = m.Info().Classes, m.Info().Columns, m.Info().Steps
		c.putDense("factor", m.Factor())
		c.putStack("matrix", stackOf(m.Matrix()), false)
	case *estimate.Mixture:
		values["columns"], values["kept"], values["steps"], values["settled"] = m.Columns(), m.Kept(), m.Steps, m.Converged
		c.put("weights", m.Weights(), len(m.Weights()))
		c.putDense("means", m.Means())
		c.putStack("covariances", m.Covariances(), false)
	}
}

func apply(c *call) error {
	var in estimate.Input
	m, n := Models.Get(c.Model), 0
	switch c.settings(&in); m.Takes() {
	case estimate.DataRows:
		in.Table = c.table()
		n, _ = in.Table.Rows.Dims()
	case estimate.DataHermitian:
		in.Matrices, in.Calibration = c.stack("X"), c.stack("calibration")
	default:
		in.Matrices, in.Calibration = c.realStack("X"), c.realStack("calibration")
	}
	if c.afford(m.Memory(n + in.Matrices.N)); c.err != nil {
		return c.err
	}
	out, err := m.Apply(c.ctx, in)
	if err != nil {
		return err
	}
	c.out.Notes, c.out.Values["complex"] = out.Notes, out.Complex
	c.putIndices("labels", out.Labels.Class)
	c.putDense("probabilities", out.Probabilities)
	c.putDense("features", out.Features)
	if fitted, ok := m.(*estimate.Mixture); ok {
		scored := *fitted
		scored.LogLikelihood = stat.Mean(out.LogDensities, nil)
		c.put("densities", out.LogDensities, n)
		c.put("score", []float64{scored.LogLikelihood})
		c.put("bic", []float64{scored.BIC(n)})
	}
	return nil
}

func sample(c *call) error {
	var o struct {
		Rows int
		Seed uint64
	}
	if c.settings(&o); c.err != nil {
		return c.err
	}
	rows, components, err := Models.Get(c.Model).(*estimate.Mixture).Sample(o.Rows, o.Seed)
	c.putDense("rows", rows)
	c.putIndices("labels", components)
	return err
}

func (c *call) path() string {
	var o struct{ Path string }
	c.settings(&o)
	return o.Path
}

func save(c *call) error { return Models.Get(c.Model).Save(c.path()) }

// load also gives the file's kind and settings, from which Python makes the estimator.
func load(c *call) error {
	m, err := estimate.Load(c.path())
	if err != nil {
		return err
	}
	f, err := archive.Read(c.path())
	if err != nil {
		return err
	}
	c.out.Values["kind"], c.out.Values["settings"] = f.Kind, f.Settings
	c.keep(m.(estimate.Predictor))
	return nil
}
