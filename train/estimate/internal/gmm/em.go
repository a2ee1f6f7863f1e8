package gmm

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
)

// An objective is the mean log-likelihood of some rows, with a penalty.
type objective struct {
	x *mat.Dense
	// The penalty gives each component this many more rows, spread like the Gaussian whose factor is
	// prior, and one more row of weight.
	penalty float64
	prior   batch.Matrices
	// floor is the least standard deviation of each column that stands clear of rounding.
	floor []float64
}

// An evaluation is a model with its objective and the sums that the next step needs, penalty included.
type evaluation struct {
	Model
	value, logLikelihood float64        // both are means over the rows
	moments              batch.Matrices // Σ r z z'
	mass                 []float64      // Σ r
	votes                []float64      // what the best weights are proportional to
}

func (o *objective) rows() float64 { return float64(o.x.RawMatrix().Rows) }

func (o *objective) evaluate(ctx context.Context, m Model) (evaluation, error) {
	p := newPass(m, o.x)
	sum, moments, err := p.sums(ctx, true)
	if err != nil {
		return evaluation{}, err
	}
	return o.penalise(m, p.inverse, sum, moments), nil
}

// penalise completes the sums of a pass.
func (o *objective) penalise(m Model, inverse batch.Matrices, sum float64, moments batch.Matrices) evaluation {
	e := evaluation{Model: m, logLikelihood: sum / o.rows(), moments: moments}
	for k := range m.Weights {
		mass := moments.At(k)[0] * m.pivot(k, -1) * m.pivot(k, -1) // as z begins with 1/L₀₀
		e.mass = append(e.mass, mass+o.penalty)
		e.votes = append(e.votes, mass)
	}

	// The penalty's rows have the moments (L⁻¹P)(L⁻¹P)' in a component's frame, for the prior's factor P.
	if o.penalty > 0 {
		root, prior := inverse.Clone(), inverse.Clone()
		batch.Mul(root, inverse, o.prior)
		batch.MulSym(prior, root, root.T())
		floats.AddScaled(moments.Data, o.penalty, prior.Data)
		floats.AddConst(1, e.votes)
		for k, weight := range m.Weights {
			sum += math.Log(weight) - o.penalty*(m.logDet(k)+floats.Dot(root.At(k), root.At(k))/2)
		}
	}
	e.value = sum / o.rows()
	return e
}

// maximise returns the model that is best for the responsibilities of e: the second half of an EM step,
//
//	L ← L·chol(Σ r z z' / Σ r).
//
// A component without rows comes out as NaN.
func (e evaluation) maximise() Model {
	m := Model{Centre: e.Centre, Weights: make([]float64, len(e.votes)), Factors: e.moments.Clone()}
	floats.ScaleTo(m.Weights, 1/floats.Sum(e.votes), e.votes)

	width := m.Factors.Rows
	for k, mass := range e.mass {
		s := m.Factors.At(k)
		floats.Scale(1/mass, s)
		// A singular component shrinks by a millionth at each step, which can be measured, rather than to noise.
		for i := width + 1; i < len(s); i += width + 1 {
			s[i] += 1e-12 * (1 + s[i])
		}
	}

	change := m.Factors.Clone()
	_ = batch.Cholesky(change, m.Factors) // a failure leaves NaN, which counts as a collapse
	batch.Mul(m.Factors, e.Factors, change)
	return m
}

// em runs expectation maximisation from m.
func (o *objective) em(ctx context.Context, m Model, w *watch) (evaluation, error) {
	for {
		e, err := o.evaluate(ctx, m)
		if err != nil || w.done(e.value) {
			return e, err
		}
		m = e.maximise()
		if err := o.collapse(m); err != nil {
			return e, err
		}
	}
}

// settle ends a run with a step of EM, which brings a lifted component to the form of a Gaussian. It goes
// on while a component still halves at each step, so that a collapse that had only begun is seen.
func (o *objective) settle(ctx context.Context, e evaluation) (evaluation, error) {
	for {
		m := e.maximise()
		if err := o.collapse(m); err != nil {
			return e, err
		}
		shrinking := false
		for k := range m.Weights {
			shrinking = shrinking || m.logDet(k) < e.logDet(k)-math.Ln2
		}

		next, err := o.evaluate(ctx, m)
		if err != nil || !shrinking {
			return next, err
		}
		e = next
	}
}

// A watch ends a run when its objective has stopped rising, or its steps are used up.
type watch struct {
	tolerance float64
	limit     int
	onStep    func()

	values    []float64
	converged bool
}

func (w *watch) steps() int { return max(len(w.values)-1, 0) }

// done takes the objective at the start, and then after each step.
func (w *watch) done(value float64) bool {
	const window = 2 // a single short step of a line search proves little
	w.values = append(w.values, value)
	if w.onStep != nil {
		w.onStep()
	}
	w.converged = w.steps() >= window && value-w.values[w.steps()-window] < window*w.tolerance
	return w.converged || w.steps() >= w.limit
}
