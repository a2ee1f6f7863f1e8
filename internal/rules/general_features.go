package rules

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/formula"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// tiny stands in for a norm of zero.
const tiny = 1e-300

// A reading is one step's look at the run. Its sheet has the numbers of the clock, the frame and the left step, and all
// that it gives is constant to the meta-gradient.
type reading struct {
	*formula.Sheet
	old, next *generalState
}

func newReading(n, d int, old, next *generalState) reading {
	constants := formula.Constants{"d": float64(d), "root": math.Sqrt(float64(d)), "tiny": tiny, "influence": 1}
	r := reading{formula.New(n, constants), old, next}
	r.Set(old.numbers, frameNumbers...)
	r.Set(old.logRate, "logRate")
	r.Set(old.settled, "settled")
	return r
}

// direction is x at length 1, or zero. It puts the length on the sheet.
func (r reading) direction(x *G.Node, length string) *G.Node {
	r.Set(alg.Norm(x), length)
	return op.Stop(alg.ScaleEach(r.Get("1 / max("+length+", tiny)"), x))
}

// frameNumbers are those that the features of the frame remember.
var frameNumbers = []string{
	"steps",
	"firstNorm",                               // of the gradient
	"logNormBefore", "fastLevel", "slowLevel", // log |g| of the step before, and two running means of it
	"traceBefore", // the share of I in the gradient before
	"meanTurn",    // of the cosine between successive gradients
	"meanDescent", // of the cosine between the gradient and the mean of its direction
	"secants",     // the weight of the secants so far, by which these three are means:
	"curvature",   // of the logarithm of |g − g₋|/|s|
	"isotropy",    // of the cosine between g − g₋ and s
	"arrival",     // of the time
}

// features are the inputs of general's cell. Saved weights depend on them, so they must never change. Each is a cosine,
// or a ratio of lengths whose logarithm is squashed, so none changes with the scale of the loss or with the frame. Some
// cosines come magnified too, since in many dimensions a small one is telling.
var features = []string{
	featureOne:  "1", // carries the biases
	featureTurn: "turn",
	// This is negative where the long steps found the same curvature in all directions.
	featureAnisotropy: "squash(log(1.0001 - isotropy)/3 + 1)",

	"whitenedTurn", "along", "alongBefore", "descent",
	"whitenedStep / stepNorm",
	"gDrift / driftNorm",
	"gWhitened",
	"secant", "isotropy",
	"squash(8 * along)", "squash(8 * whitenedTurn)", "squash(8 * meanTurn)", "squash(8 * meanDescent)",
	"4*meanNorm - 1",

	"2 * squash((logNorm - logNormBefore) / 2)",
	"squash(logNorm - fastLevel)",
	"squash((fastLevel - slowLevel) / 2)",
	"squash(overshoot / 2)",
	"squash((logReach - log(root)) / 3)",
	"squash(log(stepNorm / root) / 3)",
	"squash((log(driftNorm) - logReach) / 3)",
	"2 * squash(newton / 4)",
	"2 * squash((newton + log(near)) / 2)", // η over the step size of a running mean

	"abs(trace)", "trace * traceBefore", "trace * stepTrace / root / stepNorm",
	"peakedness",
	"squash(log(whitenerNorm / root) / 2)",
	"1 / root",
	"1 / (1 + steps)", "1 / (1 + steps/20)", "1 / (1 + steps/200)",
	"squash(log(1 + settled) / 3)",

	// Those of the clock, and of the left step.
	frameFeatures: "1 / (1 + age/5)", "1 / (1 + age/50)", "squash(log(signal + 1e-3))",

	"leftTurn", "squash(8 * meanLeftTurn)", "leftTrace / root", "leftPeakedness",
	"squash(log(pulledNorm / leftNorm) + log(pulledNorm / norm))", // zero where the left step is one in the frame
}

const (
	featureOne = iota
	featureTurn
	featureAnisotropy

	frameFeatures = 36 // which are all that FrameOnly reads
)

// frameFormula has g and PgP at length 1. Names such as gStep are inner products.
const frameFormula = `
	norm = max(norm, tiny)
	stepNorm = max(stepNorm, tiny)
	driftNorm = max(driftNorm, tiny)
	meanNorm = max(meanNorm, tiny)

	logNorm = log(norm)
	if steps == 0 {
		firstNorm = norm
		logNormBefore = logNorm
		fastLevel = logNorm
		slowLevel = logNorm
	}

	// The step size at log η = 0 makes a first step whose eigenvalues have a root mean square of 1/2.
	unit = 0.5 * root / firstNorm
	logReach = log(unit) + logNorm + logRate // the length of a plain gradient step

	trace = gTrace / root
	descent = gMean / meanNorm
	along = gStep / stepNorm
	alongBefore = beforeStep / stepNorm

	ratio = exp(min(logNormBefore - logNorm, 200))
	change = sqrt(max(1 - 2*ratio*turn + ratio*ratio, 1e-12)) // |g − g₋|/|g|
	secant = clip((along - ratio*alongBefore) / change, -1, 1)
	overshoot = logReach + log(change / stepNorm) // η times the curvature along s

	// Only a long step changes the gradient by more than noise does, so secants count by their length.
	// They are forgotten as the point moves away from where they were taken.
	far = stepNorm / root
	if stepNorm > tiny {
		weight = min(far*far*far, 1)
		secants = secants*exp(-2*far) + weight
		share = influence * influence * weight / max(secants, tiny)
		curvature += share * (overshoot - logRate - curvature)
		isotropy += share * (secant - isotropy)
		arrival += share * (steps - arrival)
	}
	newton = logRate + curvature // log η, where Newton's step would have 0
	near = max(1, steps - arrival)

	// The step size of a running mean. The cap keeps an outdated curvature from making it far larger than η.
	averaging = unit * exp(min(-curvature - log(near), logRate + 5))
`

// rememberFormula ends a step.
const rememberFormula = `
	steps += 1
	logNormBefore = logNorm
	traceBefore = trace
	fastLevel += 0.3 * (logNorm - fastLevel)
	slowLevel += 0.05 * (logNorm - slowLevel)
	meanTurn += 0.1 * (turn - meanTurn)
	meanDescent += 0.05 * (descent - meanDescent)
`

// readFrame looks at the gradient in the frame, whose direction is in r.next already, and at PgP.
func (r reading) readFrame(whitened, whitener *G.Node) {
	old, next := r.old, r.next
	next.whitened = r.direction(whitened, "whitenedNorm")
	next.mean = op.Stop(alg.Add(alg.Scale(0.95, old.mean), alg.Scale(0.05, next.gradient)))
	g, square := next.gradient, alg.Gram(next.whitened)

	r.Set(alg.Norm(old.step), "stepNorm")
	r.Set(alg.Norm(old.drift), "driftNorm")
	r.Set(alg.Norm(old.mean), "meanNorm")
	r.Set(alg.Norm(whitener), "whitenerNorm")
	r.Set(alg.Norm(square), "peakedness") // of the eigenvalues of PgP
	r.Set(alg.Trace(g), "gTrace")
	r.Set(alg.Trace(old.step), "stepTrace")

	r.Set(alg.Dot(g, old.gradient), "turn")
	r.Set(alg.Dot(g, old.mean), "gMean")
	r.Set(alg.Dot(g, old.step), "gStep")
	r.Set(alg.Dot(g, old.drift), "gDrift")
	r.Set(alg.Dot(g, next.whitened), "gWhitened")
	r.Set(alg.Dot(old.gradient, old.step), "beforeStep")
	r.Set(alg.Dot(next.whitened, old.whitened), "whitenedTurn")
	r.Set(alg.Dot(next.whitened, old.step), "whitenedStep")

	r.Do(frameFormula)
	next.whitener = op.Stop(r.nextWhitener(whitener, square))
}

// whitenerCap is about the largest eigenvalue that P reaches in a direction with no gradient.
const whitenerCap = 30

// nextWhitener is FPF − I.
//
// The whitener is a positive definite P for which the square of PgP is near a multiple of I on average: what Adam's
// second moment is to coordinates, but the same in every frame. In metric learning the gradient fades in the directions
// in which M is small, and without P they hardly move. F shrinks P where that square is above its level, and grows it
// elsewhere. It moves as a running mean would, and faster while the point does. It also undoes a part of |PgP|/|g|, so
// that η keeps its meaning.
func (r reading) nextWhitener(whitener, square *G.Node) *G.Node {
	leaky := alg.Add(square, alg.Scale(1/(whitenerCap*float64(square.Shape()[1])), whitener))
	r.Set(alg.Norm(leaky), "leakyNorm")
	r.Set(alg.Dot(square, leaky), "squareLevel")
	r.Do(`
		whitenerPace = min(0.3, 1.5/(steps + 8) + 0.5*far) / leakyNorm
		undoing = pow(clip(max(whitenedNorm, tiny) / norm, 1e-4, 1e4), -0.125)
		ofLeaky = -undoing * whitenerPace
		ofIdentity = undoing * (1 + whitenerPace*squareLevel)
	`)

	f := alg.AddIdentity(r.Get("ofIdentity"), alg.ScaleEach(r.Get("ofLeaky"), leaky))
	return alg.AddIdentity(op.Fill(r.old.logRate, -1), alg.Congruence(whitener, f))
}
