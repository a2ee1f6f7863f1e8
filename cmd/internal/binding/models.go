package binding

import (
	"cmp"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate"
)

// Held has the models, learned optimizers and runs that the caller holds.
var Held Handles[any]

func (c *call) hold(thing any) {
	c.made = Held.Add(thing)
	c.out.Values["model"] = c.made
}

// keep hands out a model, with the values that Python shows as attributes.
func (c *call) keep(m estimate.Predictor) {
	c.hold(m)
	values, hermitian := c.out.Values, m.Takes() == estimate.DataHermitian

	switch m := m.(type) {
	case *estimate.Classifier:
		values["classes"], values["method"] = m.Classes(), m.Method()
		c.putStack("means", spd.Of(m.Means(), hermitian))
		if linear, err := m.Linear(); err == nil {
			values["packed"] = linear.Complex
			c.putDense("coef", linear.Weights)
			c.put("intercept", linear.Offsets, len(linear.Offsets))
			c.putStack("patterns", linear.Patterns)
			c.putStack("reference", linear.Reference)
		}

	case *estimate.Tangent:
		values["width"] = m.Width()
		c.putStack("reference", spd.Of(stackOf(m.Reference()), hermitian))

	case *estimate.Mahalanobis:
		info := m.Info()
		values["classes"], values["columns"] = info.Classes, info.Columns
		values["steps"] = info.Steps
		c.putDense("factor", m.Factor())
		c.putReal("matrix", stackOf(m.Matrix()))

	case *estimate.Mixture:
		values["columns"], values["kept"] = m.Columns(), m.Kept()
		values["steps"], values["settled"] = m.Steps, m.Converged
		c.put("weights", m.Weights(), len(m.Weights()))
		c.putDense("means", m.Means())
		c.putReal("covariances", m.Covariances())
	}
}

// tangentAt makes a tangent space at the caller's reference, which is complex if the model that it replaces was.
func tangentAt(c *call) error {
	reference, o := c.stack("reference"), estimate.TangentSpace{}
	if err := c.stated(&o); err != nil {
		return err
	}
	if old, ok := Held.Get(c.Model).(*estimate.Tangent); ok {
		o.Hermitian = old.Takes() == estimate.DataHermitian
	}

	t, err := o.At(c.ctx, reference)
	if err == nil {
		c.keep(t)
	}
	return err
}

func withMeans(c *call) error {
	means := c.stack("means")
	if c.err != nil {
		return c.err
	}

	m, err := Held.Get(c.Model).(*estimate.Classifier).WithMeans(c.ctx, means)
	if err == nil {
		c.keep(m)
	}
	return err
}

func apply(c *call) error {
	var in estimate.Input
	m := Held.Get(c.Model).(estimate.Predictor)
	c.settings(&in)
	if m.Takes() == estimate.DataRows {
		in.Table = c.table()
	} else {
		in.Matrices, in.Calibration = c.stack("X"), c.stack("calibration")
	}
	if c.err != nil {
		return c.err
	}

	if rest := c.array("out").data; rest != nil { // the caller's array for a tangent space's features
		in.Emit = func(rows *mat.Dense) error {
			rest = rest[copy(rest, rows.RawMatrix().Data):]
			return nil
		}
	}
	out, err := m.Apply(c.ctx, in)
	if err != nil {
		return err
	}

	c.tell(out.Advice...)
	if in.Truth != nil {
		c.putIndices("truth", out.ClassesOf(in.Truth))
	}
	c.putIndices("labels", out.Labels.Class)
	c.putDense("probabilities", out.Probabilities)
	c.putDense("features", out.Features)

	if mixture, ok := m.(*estimate.Mixture); ok {
		n, score := len(out.LogDensities), stat.Mean(out.LogDensities, nil)
		bic, aic := mixture.Criteria(score, n)
		c.put("densities", out.LogDensities, n)
		c.put("scores", []float64{score, bic, aic}, 3)
	}
	return nil
}

func isComplex(c *call) error { //nolint:unparam // every job has this signature
	c.out.Values["complex"] = Held.Get(c.Model).(estimate.Predictor).Takes() == estimate.DataHermitian
	return nil
}

func inverse(c *call) (err error) {
	t := Held.Get(c.Model).(*estimate.Tangent)
	x, earlier := c.array("X"), c.stack("calibration")
	if len(x.Shape) != 2 || len(x.data) == 0 {
		c.refuse("X has shape %v, but features need a row for each matrix", x.Shape)
	}
	if c.err != nil {
		return c.err
	}

	if earlier.Len() > 0 {
		if t, err = t.Calibrate(c.ctx, earlier); err != nil {
			return err
		}
	}
	matrices, err := t.Inverse(c.ctx, mat.NewDense(x.Shape[0], len(x.data)/x.Shape[0], x.data))
	return c.result(matrices, nil, err)
}

func sample(c *call) error {
	var o struct {
		Rows int
		Seed uint64
	}
	c.settings(&o)
	m := Held.Get(c.Model).(*estimate.Mixture)
	if err := cmp.Or(c.err, memory.Admit(c.ctx, memory.Table(o.Rows, len(m.Kept())+3), nil)); err != nil {
		return err
	}
	rows, components, err := m.Sample(o.Rows, o.Seed)
	c.putDense("rows", rows)
	c.putIndices("labels", components)
	return err
}

func save(c *call) error {
	return Held.Get(c.Model).(interface{ Save(string) error }).Save(string(c.Path))
}

// load also gives the file's kind and settings, from which Python makes the estimator.
func load(c *call) error {
	f, err := archive.Read(string(c.Path))
	if err != nil {
		return err
	}
	c.out.Values["kind"], c.out.Values["settings"] = f.Kind, f.Settings
	if f.Kind == "optimizer" {
		learned, err := model.Load(string(c.Path))
		if err == nil {
			c.keepOptimizer(learned)
		}
		return err
	}
	m, err := estimate.Load(string(c.Path))
	if err != nil {
		return err
	}
	c.keep(m.(estimate.Predictor))
	return nil
}
