package rules

import (
	"math"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// The inputs of general's cell. Saved weights depend on these numbers, which must never change. A feature
// is a cosine, or a ratio of lengths whose logarithm is squashed. Some cosines come magnified too, since in
// many dimensions a small one is telling.
const (
	featureOne                = 0  // the constant 1, which carries the biases
	featureTurn               = 1  // g with the gradient before, g₋
	featureAnisotropy         = 2  // negative where the long steps found the same curvature in all directions
	featureWhitenedTurn       = 3  // PgP with the one before
	featureAlong              = 4  // g with the last step s
	featureAlongBefore        = 5  // g₋ with s
	featureDescent            = 6  // g with the mean of its directions
	featureWhitenedAlong      = 7  // PgP with s
	featureDriftAlong         = 8  // g with the drift v
	featureWhitening          = 9  // g with PgP
	featureSecant             = 10 // g − g₋ with s
	featureIsotropy           = 11 // the same, averaged over the long steps
	featureAlongFine          = 12
	featureWhitenedTurnFine   = 13
	featureMeanTurnFine       = 14
	featureMeanDescentFine    = 15
	featurePersistence        = 16 // the length of the mean direction
	featureGrowth             = 17 // |g| over |g₋|
	featureAboveLevel         = 18 // |g| over its recent level
	featureTrend              = 19 // the recent level over the slow one
	featureOvershoot          = 20 // η times the curvature along s
	featureReach              = 21 // η|g|
	featureStepLength         = 22 // |s|
	featureDriftLength        = 23 // |v| over η|g|
	featureNewton             = 24 // η over Newton's step size
	featureRunningMean        = 25 // η over the step size of a running mean
	featureTrace              = 26 // g with I
	featureTraceTurn          = 27
	featureTraceAlong         = 28
	featurePeakedness         = 29 // of the eigenvalues of PgP
	featureWhitenerSize       = 30
	featureSize               = 31 // 1/√d
	featureFirstSteps         = 32 // three clocks that fade from 1
	featureEarly              = 33
	featureMiddle             = 34
	featureSettled            = 35
	frameFeatures             = 36 // the count so far, which is all that FrameOnly reads
	featureNoiseBegins        = 36 // two clocks that fade from 1 while noise rules
	featureNoiseLasts         = 37
	featureSignal             = 38 // the recent gradients' sum, over what noise would give
	featureLeftTurn           = 39 // the left step's gradient with the one before
	featureMeanLeftTurnFine   = 40
	featureLeftTrace          = 41 // B'GB with I
	featureLeftPeakedness     = 42 // of the eigenvalues of B'GB
	featureLeftUnlikeTheFrame = 43 // zero where the left step is a step in the frame
	features                  = 44
)

// The numbers that the features remember.
const (
	numberSteps     = iota
	numberFirstNorm // of the gradient
	numberLogNorm   // of the gradient before, and two running means of it
	numberFastLevel
	numberSlowLevel
	numberTrace     // the share of I in the gradient before
	numberTurn      // a running mean of the cosine between successive gradients
	numberDescent   // a running mean of the cosine between the gradient and the mean of its direction
	numberSecants   // the weight of the secants so far, and their weighted means:
	numberCurvature // of the logarithm of |g − g₋|/|s|
	numberIsotropy  // of the cosine between g − g₋ and s
	numberArrival   // of the time
	numbers
)

// observe describes each problem by its frameFeatures, which change with neither the scale of the loss nor
// the frame. It also gives two step sizes with a minus sign, that at log η = 0 and that of a running mean,
// and fills in next from stateWhitener to stateNumbers. All of these are constant to the meta-gradient.
func observe(g, whitened, whitener, influence *G.Node, old, next []*G.Node) (x, unit, averaging *G.Node) {
	const extra = frameParts // the first operands are the parts of the state
	n, d := g.Shape()[0], g.Shape()[1]
	square, views := batch.New(n, d, d), make([]problemView, n)
	results := []op.Result{{Shape: []int{n, frameFeatures}}, {Shape: []int{2, n}}}
	for _, part := range old[stateWhitener:frameParts] {
		results = append(results, op.Like(part))
	}
	nodes := op.Apply(op.Def{
		Name: "observe", Constant: true, Results: results,
		Run: func(out, in [][]float64) error {
			stack := func(data []float64) batch.Matrices { return batch.Of(data, n, d, d) }
			result := func(part int) []float64 { return out[2+part-stateWhitener] }
			copy(result(stateNumbers), in[stateNumbers])
			for i := range views {
				p, at := &views[i], func(data []float64) []float64 { return data[i*d*d:][:d*d] }
				*p = problemView{
					d: d, g: at(result(stateGradient)), whitened: at(result(stateWhitened)), whitener: at(in[extra+2]),
					gBefore: at(in[stateGradient]), whitenedBefore: at(in[stateWhitened]), mean: at(in[stateMean]),
					step: at(in[stateStep]), drift: at(in[stateDrift]),
					logRate: in[stateLogRate][i], settled: in[stateSettled][i], influence: in[extra+3][i],
					numbers: result(stateNumbers)[i*numbers:][:numbers],
				}
				p.norm, p.whitenedNorm = normalise(p.g, at(in[extra])), normalise(p.whitened, at(in[extra+1]))
				batch.Scale(at(result(stateMean)), 0.95, p.mean)
				batch.AddScaled(at(result(stateMean)), 0.05, p.g)
			}
			batch.MulSym(square, stack(result(stateWhitened)), stack(result(stateWhitened)))
			for i := range views {
				p := &views[i]
				unit, averaging, pace := p.describe((*[frameFeatures]float64)(out[0][i*frameFeatures:]), length(square.At(i)))
				out[1][i], out[1][n+i] = -unit, -averaging
				whitenerChange(square.Slice(i, i+1), p.whitener, pace, max(p.whitenedNorm, tiny)/max(p.norm, tiny))
			}
			batch.Congruence(stack(result(stateWhitener)), stack(in[extra+2]), square)
			for i := range n {
				addIdentity(result(stateWhitener)[i*d*d:], d, -1)
			}
			return nil
		},
	}, append(old[:extra:extra], g, whitened, whitener, influence)...)
	for i, node := range nodes[2:] {
		next[stateWhitener+i] = op.Stop(node)
	}
	rates := op.Stop(nodes[1])
	return op.Stop(nodes[0]), alg.Index(rates, 0), alg.Index(rates, 1)
}

// tiny stands in for a norm of zero.
const tiny = 1e-300

// problemView is one problem's gradient and state.
type problemView struct {
	d                                    int
	norm, whitenedNorm                   float64   // of g and of PgP
	g, whitened, gBefore, whitenedBefore []float64 // directions, of length 1
	whitener, mean, step, drift          []float64
	logRate, settled, influence          float64
	numbers                              []float64
}

// describe writes the features and updates the numbers. It returns the two step sizes, and how
// fast the whitener should change: as a running mean would, and faster while the point moves.
func (p *problemView) describe(x *[frameFeatures]float64, peakedness float64) (unit, averaging, pace float64) {
	m, root := p.numbers, math.Sqrt(float64(p.d))
	t, logNorm := m[numberSteps], math.Log(max(p.norm, tiny))
	if t == 0 {
		if p.norm < tiny {
			clear(x[:])
			return 0, 0, 0
		}
		m[numberFirstNorm] = p.norm
		m[numberLogNorm], m[numberFastLevel], m[numberSlowLevel] = logNorm, logNorm, logNorm
	}
	unit = firstStep * root / m[numberFirstNorm]
	logReach := math.Log(unit) + logNorm + p.logRate // the length of a plain gradient step

	step, drift, mean := max(length(p.step), tiny), max(length(p.drift), tiny), max(length(p.mean), tiny)
	turn, descent := batch.Dot(p.g, p.gBefore), batch.Dot(p.g, p.mean)/mean
	along, alongBefore := batch.Dot(p.g, p.step)/step, batch.Dot(p.gBefore, p.step)/step
	ratio := math.Exp(min(m[numberLogNorm]-logNorm, 200))
	change := math.Sqrt(max(1-2*ratio*turn+ratio*ratio, 1e-12)) // |g − g₋|/|g|
	whitenedTurn := batch.Dot(p.whitened, p.whitenedBefore)
	secant := min(max((along-ratio*alongBefore)/change, -1), 1)
	if step > tiny {
		// Only a long step changes the gradient by more than noise does, so secants count by their length.
		// They are forgotten as the point moves away from where they were taken.
		far := step / root
		weight := min(far*far*far, 1)
		m[numberSecants] = m[numberSecants]*math.Exp(-2*far) + weight
		share := p.influence * p.influence * weight / max(m[numberSecants], tiny)
		m[numberCurvature] += share * (logReach - p.logRate + math.Log(change/step) - m[numberCurvature])
		m[numberIsotropy] += share * (secant - m[numberIsotropy])
		m[numberArrival] += share * (t - m[numberArrival])
	}
	newton := p.logRate + m[numberCurvature] // log η, where Newton's step would have 0
	near := max(1, t-m[numberArrival])
	var trace, traceStep float64
	for i := range p.d {
		trace += p.g[i*p.d+i] / root
		traceStep += p.step[i*p.d+i] / root / step
	}
	*x = [frameFeatures]float64{
		featureOne:              1,
		featureTurn:             turn,
		featureAnisotropy:       squash(math.Log(1.0001-m[numberIsotropy])/3 + 1),
		featureWhitenedTurn:     whitenedTurn,
		featureAlong:            along,
		featureAlongBefore:      alongBefore,
		featureDescent:          descent,
		featureWhitenedAlong:    batch.Dot(p.whitened, p.step) / step,
		featureDriftAlong:       batch.Dot(p.g, p.drift) / drift,
		featureWhitening:        batch.Dot(p.g, p.whitened),
		featureSecant:           secant,
		featureIsotropy:         m[numberIsotropy],
		featureAlongFine:        squash(8 * along),
		featureWhitenedTurnFine: squash(8 * whitenedTurn),
		featureMeanTurnFine:     squash(8 * m[numberTurn]),
		featureMeanDescentFine:  squash(8 * m[numberDescent]),
		featurePersistence:      4*mean - 1,
		featureGrowth:           2 * squash((logNorm-m[numberLogNorm])/2),
		featureAboveLevel:       squash(logNorm - m[numberFastLevel]),
		featureTrend:            squash((m[numberFastLevel] - m[numberSlowLevel]) / 2),
		featureOvershoot:        squash((logReach + math.Log(change/step)) / 2),
		featureReach:            squash((logReach - math.Log(root)) / 3),
		featureStepLength:       squash(math.Log(step/root) / 3),
		featureDriftLength:      squash((math.Log(drift) - logReach) / 3),
		featureNewton:           2 * squash(newton/4),
		featureRunningMean:      2 * squash((newton+math.Log(near))/2),
		featureTrace:            math.Abs(trace),
		featureTraceTurn:        trace * m[numberTrace],
		featureTraceAlong:       trace * traceStep,
		featurePeakedness:       peakedness,
		featureWhitenerSize:     squash(math.Log(length(p.whitener)/root) / 2),
		featureSize:             1 / root,
		featureFirstSteps:       1 / (1 + t),
		featureEarly:            1 / (1 + t/20),
		featureMiddle:           1 / (1 + t/200),
		featureSettled:          squash(math.Log1p(p.settled) / 3),
	}
	m[numberSteps]++
	m[numberLogNorm], m[numberTrace] = logNorm, trace
	m[numberFastLevel] += 0.3 * (logNorm - m[numberFastLevel])
	m[numberSlowLevel] += 0.05 * (logNorm - m[numberSlowLevel])
	m[numberTurn] += 0.1 * (turn - m[numberTurn])
	m[numberDescent] += 0.05 * (descent - m[numberDescent])
	// The cap keeps an outdated curvature from making this step far longer than η's.
	averaging = unit * math.Exp(min(-m[numberCurvature]-math.Log(near), p.logRate+5))
	return unit, averaging, min(0.3, 1.5/(t+8)+0.5*step/root)
}

// squash is close to x near 0, and to ±1 far from it.
func squash(x float64) float64 {
	x = min(max(x, -1e9), 1e9)
	return x / math.Sqrt(1+x*x)
}

// length is the Euclidean norm. It takes the slow, scaled sum only where the plain one is out of range.
func length(x []float64) float64 {
	if square := batch.Dot(x, x); square > 1e-200 && square < 1e200 {
		return math.Sqrt(square)
	}
	return floats.Norm(x, 2)
}

// normalise sets direction to x at length 1, or to zero, and returns the length of x.
func normalise(direction, x []float64) float64 {
	norm := length(x)
	batch.Scale(direction, 1/max(norm, tiny), x)
	return norm
}
