package model

import (
	"math"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// The inputs of general's cell: see problemView.describe for the rest.
const (
	featureOne  = 0 // the constant 1, which carries the biases
	featureTurn = 1 // the cosine between this gradient and the one before
	features    = 30
)

// The numbers that the features remember.
const (
	numberSteps     = iota
	numberFirstNorm // of the gradient
	numberLogNorm   // of the gradient before, and two running means of it
	numberFastLevel
	numberSlowLevel
	numberTrace   // the share of I in the gradient before
	numberTurn    // a running mean of the cosine between successive gradients
	numberDescent // a running mean of the cosine between the gradient and the slow mean of its direction
	numbers
)

// observation is what general sees of a step. All of it is constant to the meta-gradient.
type observation struct {
	features   *G.Node // [n, features]
	unit       *G.Node // [n]: minus the step size at log η = 0
	fast, slow *G.Node // running means of the gradient's direction
	numbers    *G.Node
}

// observe describes each problem by numbers that change with neither the scale of the loss nor the frame.
func observe(g *G.Node, state []*G.Node) observation {
	n, d := g.Shape()[0], g.Shape()[1]
	direction, square := batch.New(n, d, d), batch.New(n, d, d)
	norms := make([]float64, n)
	results := op.Apply(op.Def{
		Name: "observe", Constant: true,
		Results: []op.Result{{Shape: []int{n, features}}, {Shape: []int{n}}, op.Like(g), op.Like(g), op.Like(state[stateNumbers])},
		Run: func(out, in [][]float64) error {
			for i := range n {
				gradient := in[0][i*d*d:][:d*d]
				norms[i] = length(gradient)
				floats.ScaleTo(direction.At(i), 1/max(norms[i], tiny), gradient)
			}
			batch.MulSym(square, direction, direction)
			for i := range n {
				matrix := func(all []float64) []float64 { return all[i*d*d:][:d*d] }
				p := problemView{
					d: d, norm: norms[i], g: direction.At(i), square: square.At(i),
					step: matrix(in[1]), drift: matrix(in[2]), before: matrix(in[3]), fast: matrix(in[4]), slow: matrix(in[5]),
					logRate: in[6][i], settled: in[7][i], numbers: out[4][i*numbers:][:numbers],
				}
				copy(p.numbers, in[8][i*numbers:])
				out[1][i] = -p.describe((*[features]float64)(out[0][i*features:]))
				blend(matrix(out[2]), p.fast, p.g, 0.3)
				blend(matrix(out[3]), p.slow, p.g, 0.05)
			}
			return nil
		},
	}, g, state[stateStep], state[stateDrift], state[stateGradient], state[stateFast], state[stateSlow],
		state[stateLogRate], state[stateSettled], state[stateNumbers])
	return observation{op.Stop(results[0]), op.Stop(results[1]), op.Stop(results[2]), op.Stop(results[3]), op.Stop(results[4])}
}

// tiny stands in for a norm of zero.
const tiny = 1e-300

// problemView is one problem's gradient and state.
type problemView struct {
	d                               int
	norm                            float64   // of the gradient
	g, square                       []float64 // its direction, and the square of that
	step, drift, before, fast, slow []float64
	logRate, settled                float64
	numbers                         []float64
}

// describe writes the features, updates the numbers, and returns the step size at log η = 0.
func (p problemView) describe(x *[features]float64) float64 {
	m, root := p.numbers, math.Sqrt(float64(p.d))
	if p.norm < tiny && m[numberSteps] == 0 {
		clear(x[:])
		return 0
	}
	logNorm := math.Log(max(p.norm, tiny))
	if m[numberSteps] == 0 {
		m[numberFirstNorm] = p.norm
		m[numberLogNorm], m[numberFastLevel], m[numberSlowLevel] = logNorm, logNorm, logNorm
	}
	unit := firstStep * root / m[numberFirstNorm]
	reach := max(unit*p.norm*math.Exp(p.logRate), tiny) // the length of a plain gradient step

	step, drift, before := max(length(p.step), tiny), max(length(p.drift), tiny), max(length(p.before), tiny)
	fast, slow := length(p.fast), length(p.slow)
	turn := floats.Dot(p.g, p.before) / before
	along, alongBefore := floats.Dot(p.g, p.step)/step, floats.Dot(p.before, p.step)/before/step
	descent := floats.Dot(p.g, p.slow) / max(slow, tiny)
	ratio := min(before/max(p.norm, tiny), 1e100)
	change := math.Sqrt(max(1-2*ratio*turn+ratio*ratio, 1e-12)) // |y|/|g|
	var trace, traceStep float64
	for i := range p.d {
		trace += p.g[i*p.d+i] / root
		traceStep += p.step[i*p.d+i] / root / step
	}
	t := m[numberSteps]
	*x = [features]float64{
		featureOne: 1, featureTurn: turn,
		along, alongBefore, descent,
		floats.Dot(p.g, p.fast) / max(fast, tiny),
		floats.Dot(p.g, p.drift) / drift,
		(along - ratio*alongBefore) / change,
		squash(8 * along), squash(8 * descent), squash(8 * m[numberTurn]), squash(8 * m[numberDescent]),
		2*fast - 1, 4*slow - 1,
		2 * squash((logNorm-m[numberLogNorm])/2),
		squash(logNorm - m[numberFastLevel]),
		squash((m[numberFastLevel] - m[numberSlowLevel]) / 2),
		squash(math.Log(reach*change/step) / 2),
		squash(math.Log(reach/root) / 3),
		squash(math.Log(step/root) / 3),
		squash(math.Log(drift/reach) / 3),
		math.Abs(trace), trace * m[numberTrace], trace * traceStep,
		length(p.square),
		1 / root,
		1 / (1 + t), 1 / (1 + t/20), 1 / (1 + t/200),
		squash(math.Log1p(p.settled) / 3),
	}
	m[numberSteps]++
	m[numberLogNorm], m[numberTrace] = logNorm, trace
	m[numberFastLevel] += 0.3 * (logNorm - m[numberFastLevel])
	m[numberSlowLevel] += 0.05 * (logNorm - m[numberSlowLevel])
	m[numberTurn] += 0.1 * (turn - m[numberTurn])
	m[numberDescent] += 0.05 * (descent - m[numberDescent])
	return unit
}

// squash is close to x near 0, and to ±1 far from it.
func squash(x float64) float64 {
	x = min(max(x, -1e9), 1e9)
	return x / math.Sqrt(1+x*x)
}

// length is the Euclidean norm. It takes the slow, scaled sum only where the plain one is out of range.
func length(x []float64) float64 {
	if square := floats.Dot(x, x); square > 1e-200 && square < 1e200 {
		return math.Sqrt(square)
	}
	return floats.Norm(x, 2)
}

// blend sets dst to a running mean moved towards x.
func blend(dst, mean, x []float64, share float64) {
	floats.AddScaled(floats.ScaleTo(dst, 1-share, mean), share, x)
}
