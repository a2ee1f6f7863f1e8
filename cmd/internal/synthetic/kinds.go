package synthetic

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
)

// kinds lists the losses, each as often as its share of the problems.
var kinds = []func(d int, r source) loss{
	likelihood,
	inverted(likelihood),
	stiffened,
	stiffened,
	twoSided,
	distance,
	distance,
	distance,
	residual,
	residual,
	residual,
	quadratic,
	margins,
	margins,
	margins,
}

// likelihood is that of a Gaussian with precision M: tr(MC) − log det M.
func likelihood(d int, _ source) loss {
	return loss{excess: func(s *scratch, grad, m batch.Matrices) float64 {
		logDet := s.invert(m)
		floats.SubTo(grad.Data, s.moment.Data, s.a.Data)
		return floats.Dot(m.Data, s.moment.Data) - logDet - float64(d)
	}}
}

// inverted reads a loss at M⁻¹, as a likelihood does when M is the scatter.
func inverted(kind func(d int, r source) loss) func(d int, r source) loss {
	return func(d int, r source) loss {
		inner := kind(d, r).excess
		return loss{excess: func(s *scratch, grad, m batch.Matrices) float64 {
			s.invert(m)
			copy(s.c.Data, s.a.Data)
			value := inner(s, grad, s.c)
			batch.Congruence(s.a, grad, s.c)
			floats.ScaleTo(grad.Data, -1, s.a.Data)
			return value
		}}
	}
}

// stiffened is a likelihood with rounded kinks at its optimum, along some directions. Its curvature is uneven, and
// rises as the run closes in.
func stiffened(d int, r source) loss {
	inner, axes, weights := likelihood(d, r).excess, r.orthogonal(d), batch.New(1, d, d)
	tip, weight, share := r.logUniform(0.01, 1), r.logUniform(0.02, 0.5), r.Float64()
	for i := range weights.Data {
		if r.chance(share) {
			weights.Data[i] = weight
		}
	}
	batch.Symmetrize(weights, weights)
	batch.Mul(axes, axes.Clone(), diagonal(exps(r.centred(d, r.logUniform(0.1, 2), 0))))
	return loss{excess: func(s *scratch, grad, m batch.Matrices) float64 {
		value := inner(s, grad, m)
		floats.SubTo(s.b.Data, m.Data, s.identity.Data)
		batch.Congruence(s.a, s.b, axes)
		for i, x := range s.a.Data {
			soft := math.Sqrt(x*x + tip*tip)
			value, s.a.Data[i] = value+weights.Data[i]*x*x/(soft+tip), weights.Data[i]*x/soft
		}
		batch.Congruence(s.b, s.a, axes.T())
		floats.Add(grad.Data, s.b.Data)
		return value
	}}
}

func diagonal(values []float64) batch.Matrices {
	m := batch.New(1, len(values), len(values))
	for i, v := range values {
		m.Data[i*len(values)+i] = v
	}
	return m
}

// twoSided is the cost of geometric mean metric learning, tr(MS) + tr(M⁻¹S), with noise in its first term.
func twoSided(d int, r source) loss {
	root := batch.New(1, d, d)
	batch.Spectral(root, r.orthogonal(d), exps(r.spectrum(d, r.logUniform(0.1, 4))))
	least := 2 * floats.Dot(root.Data, root.Data)
	return loss{excess: func(s *scratch, grad, m batch.Matrices) float64 {
		s.invert(m)
		batch.Mul(s.b, root, s.a)
		batch.Congruence(grad, s.moment, root)
		value := floats.Dot(m.Data, grad.Data) + floats.Dot(s.b.Data, root.Data)
		batch.MulSym(s.c, s.b.T(), s.b)
		floats.Sub(grad.Data, s.c.Data)
		return value - least
	}}
}

// distance is the squared affine-invariant distance to a sample expm(C − I), as in a mean, or for some
// problems the distance itself with a rounded tip, as in a median. Its optimum is I.
func distance(d int, r source) loss {
	tip := math.Inf(1)
	if r.chance(0.2) {
		tip = r.logUniform(0.03, 3)
	}
	return loss{excess: func(s *scratch, grad, m batch.Matrices) float64 {
		// A moment of few samples is skewed, which would move the optimum but for the random sign.
		floats.SubTo(s.a.Data, s.identity.Data, s.moment.Data)
		floats.Scale(s.sign/2/math.Sqrt(1+floats.Dot(s.a.Data, s.a.Data)/float64(d)), s.a.Data)
		batch.Expm(s.b, s.a)
		batch.Congruence(s.a, m, s.b)
		_ = batch.SymEig(s.values, s.c, s.a) // a failure leaves NaN
		square := 0.0
		for i, v := range s.values {
			log := math.Log(v)
			square, s.values[i] = square+log*log, log/v
		}
		batch.Spectral(s.a, s.c, s.values)
		batch.Congruence(grad, s.a, s.b)
		soft := math.Sqrt(1 + square/(tip*tip))
		floats.Scale(1/soft, grad.Data)
		return square / (1 + soft)
	}}
}

// residual is mean |P(M − I)Qx|², a least-squares problem that every mini-batch solves exactly.
// With P = Q⁻¹ it is metric nearness, and with P = Q the regression of squared distances.
func residual(d int, r source) loss {
	vectors, logs := batch.Identity(1, d), r.spectrum(d, r.logUniform(1, 7))
	if r.chance(0.2) {
		vectors = r.orthogonal(d)
	}
	p, q := batch.New(1, d, d), batch.New(1, d, d)
	batch.Spectral(q, vectors, exps(logs))
	var start []float64
	if r.chance(0.5) { // where Q is the scale of the data, and nobody has allowed for it
		start = floats.ScaleTo(make([]float64, d), 2, logs)
		floats.AddConst(2*r.NormFloat64()-2*logs[d-1]*r.Float64()*1.3, start)
	}
	floats.Scale([]float64{-1, -1, -1, 0, 0.5}[r.IntN(5)], logs)
	batch.Spectral(p, vectors, exps(logs))
	return loss{noiseless: true, start: start, excess: func(s *scratch, grad, m batch.Matrices) float64 {
		floats.SubTo(s.a.Data, m.Data, s.identity.Data)
		batch.Mul(s.b, p, s.a)
		batch.Mul(s.a, s.b, q)
		batch.Mul(s.b, s.a, s.moment)
		value := floats.Dot(s.a.Data, s.b.Data) / 2
		batch.Mul(s.c, p, s.b)
		batch.Mul(grad, s.c, q)
		return value
	}}
}

// quadratic weights each entry of M − T on its own, and the trace more, for a target T that may be nearly
// singular. Its noise is in the target.
func quadratic(d int, r source) loss {
	target, weights := batch.New(1, d, d), batch.New(1, d, d)
	batch.Spectral(target, r.orthogonal(d), exps(r.spectrum(d, r.logUniform(0.1, 12))))
	copy(weights.Data, exps(r.spectrum(d*d, r.logUniform(0.3, 7))))
	r.Shuffle(d*d, func(i, j int) { weights.Data[i], weights.Data[j] = weights.Data[j], weights.Data[i] })
	batch.Symmetrize(weights, weights)
	traceWeight, noise := r.logUniform(1e-3, 1), floats.Sum(weights.Data)/float64(d*d)*r.logUniform(0.03, 1)
	return loss{excess: func(s *scratch, grad, m batch.Matrices) float64 {
		floats.SubTo(s.a.Data, m.Data, target.Data)
		floats.SubTo(s.b.Data, s.moment.Data, s.identity.Data)
		trace := floats.Dot(s.a.Data, s.identity.Data)
		floats.MulTo(grad.Data, weights.Data, s.a.Data)
		value := (floats.Dot(grad.Data, s.a.Data)+traceWeight*trace*trace)/2 + noise*floats.Dot(s.b.Data, s.a.Data)
		floats.AddScaled(grad.Data, traceWeight*trace, s.identity.Data)
		floats.AddScaled(grad.Data, noise, s.b.Data)
		return value
	}}
}

func exps(logs []float64) []float64 {
	values := make([]float64, len(logs))
	batch.Exp(values, logs)
	return values
}
