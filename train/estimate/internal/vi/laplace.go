package vi

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// laplace returns Laplace's approximation at x: the Gaussian whose precision is the Hessian of −log p, with the signs
// of its eigenvalues dropped. The parameters' units are unknown, so each round takes its differences in the standard
// deviations that the last one found. If x is meant to be a mode, the rounds take Newton's steps towards that too.
func (t *target) laplace(x []float64, mode bool) Gaussian {
	const (
		rounds      = 6
		firstSpread = 1e-3
		resolution  = 1e-9 // the least first spread, beside x; a smaller one is lost in x's rounding
		retreat     = 1e-2 // of the spreads, where the differences leave the support
	)
	d := len(x)
	q := standard(x)
	for i := range d {
		q.Root.Data[i*(d+1)] = max(firstSpread, resolution*math.Abs(x[i]))
	}

	for range rounds {
		here, defined := t.expand(q)
		if !defined {
			q = q.scaled(retreat)
			continue
		}
		next, agrees, err := here.gaussian()
		if err != nil {
			break
		}
		if !mode || !t.rises(here.log, q.At(asRow(next.Mean)).Data) {
			clear(next.Mean)
		}
		q = q.then(next)
		if agrees && floats.Norm(next.Mean, 2) < 1 {
			break
		}
	}
	return q
}

// rises reports whether log p at x is no less than a value, but for rounding.
func (t *target) rises(from float64, x []float64) bool {
	const rounding = 1e-12
	log, _ := t.one(x)
	return log >= from-rounding*math.Abs(log)
}

// An expansion is log p to second order, at the mean of a Gaussian and in its coordinates.
type expansion struct {
	log      float64
	gradient []float64
	hessian  batch.Matrices // of −log p
}

// expand takes central differences of the gradient, and reports whether p was finite at all of them.
func (t *target) expand(q Gaussian) (e expansion, defined bool) {
	const reach = 0.1 // in standard deviations
	d := len(q.Mean)
	z := batch.New(1, 2*d+1, d)
	for i := range d {
		dense.Row(z, i)[i] = reach
		dense.Row(z, d+i)[i] = -reach
	}
	logs, gradients := t.at(q.At(z))
	gradients = dense.Product(gradients, q.Root, batch.Mul)

	e = expansion{log: logs[2*d], gradient: dense.Row(gradients, 2*d), hessian: batch.New(1, d, d)}
	floats.SubTo(e.hessian.Data, dense.Range(gradients, d, 2*d).Data, dense.Range(gradients, 0, d).Data)
	floats.Scale(1/(2*reach), e.hessian.Data)
	batch.Symmetrize(e.hessian, e.hessian)
	return e, num.AllFinite(logs)
}

// gaussian returns N(H⁻¹g, H⁻¹), and reports whether its covariance is nearly I already.
func (e expansion) gaussian() (q Gaussian, agrees bool, err error) {
	const (
		leastValue = 1e-6  // of a curvature that one round believes
		leastShare = 1e-12 // likewise, beside the largest; less is rounding
		agreement  = 1.4   // the ratio of variances at which another round would change little
	)
	d := len(e.gradient)
	values, vectors := make([]float64, d), batch.New(1, d, d)
	if err := batch.SymEig(values, vectors, e.hessian); err != nil {
		return Gaussian{}, false, err
	}

	least := max(leastValue, leastShare*floats.Norm(values, math.Inf(1)))
	variances := make([]float64, d)
	for i, value := range values {
		variances[i] = 1 / max(math.Abs(value), least)
	}
	covariance := batch.New(1, d, d)
	batch.Spectral(covariance, vectors, variances)

	q = Gaussian{dense.Product(asRow(e.gradient), covariance, batch.Mul).Data, batch.New(1, d, d)}
	agrees = slices.Min(variances) > 1/agreement && slices.Max(variances) < agreement
	return q, agrees, batch.Cholesky(q.Root, covariance)
}
