package rules

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/guard"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

const (
	generalUnits = 32
	generalBound = 3
	fastestRate  = 2.5 // the most that log η changes in a step

	// loudest limits what one step of one problem adds to the meta-gradient. Near the edge of stability
	// its share can be a million times the usual, and of either sign.
	loudest = 20
)

// The outputs of general's cell. Saved weights depend on their order.
const (
	outRate     = iota // moves log η
	outSettle          // keeps k, or resets it
	outWhiten          // chooses between g and PgP
	outTrace           // scales the multiple of I in g apart from the rest
	outGain            // scales this step's η
	outAverage         // chooses between that and the step size of a running mean
	outChange          // mixes in the change of w
	outMomentum        // keeps s
	outMemory          // keeps v
	outDrift           // mixes in v
	outLeft            // scales the left step's η; this and the next are absent under FrameOnly
	outWindow          // the share of the noisy steps that the result averages
	outputs

	frameOutputs = outLeft
)

// generalRule is an LSTM that reads invariant numbers about the run and mixes a few tangent vectors into
// the step. With g the gradient in the frame, P its whitener, and the cell's outputs by name:
//
//	k ← σ(settle)·(k + 1)
//	log η += 2.5·tanh(rate)/(1 + k)
//	w = σ(whiten)·PgP + σ(−whiten)·(g + (exp(trace) − 1)·(tr g/d)·I)
//	v ← σ(memory)·v − η·w
//	u = −η·exp(gain)·(w + tanh(change)·(w − w₋)) + σ(momentum)·s + σ(drift)·v
//	s ← bound(σ(−3·average)·u − σ(3·average)·g/(h·n))
//	A ← (A − σ(−3·average)·η·exp(left)·BB'GA/2)·expm(s/2)
//
// The counter k lets η follow a gradient that changes tenfold in a step, and yet decay as smoothly as 1/t
// once noise rules. Where the curvature h is the same in all directions, as in a mean, nothing beats the
// step 1/(h·n) after n steps near the optimum; the cell has only to recognise that case.
//
// The term in B is the left step of general_left.go, and general_clock.go has what takes over from the cell
// late in a run. With frameOnly there is neither.
func generalRule(frameOnly bool) graph.Rule {
	in, out := len(features), outputs
	parts := generalParts
	if frameOnly {
		in, out = frameFeatures, frameOutputs
		parts = frameParts
	}

	r := graph.Rule{
		Weights: []graph.Weight{
			{Name: "cell.x", Shape: []int{gates, in, generalUnits}},
			{Name: "cell.h", Shape: []int{gates, generalUnits, generalUnits}},
			{Name: "out.x", Shape: []int{in, out}},
			{Name: "out.h", Shape: []int{generalUnits, out}},
		},
		State:       func(d int) []op.Result { return generalLayout(d)[:parts] },
		Move:        func(in graph.Inputs) graph.Move { return generalMove(in, guidance{}) },
		SecondOrder: true,
		Guarded:     true,
	}
	r.Vector = vectorRule(r)
	return r
}

// guidance is what the specialist adds to general's move. Any of it may be nil.
type guidance struct {
	whitener *G.Node // the first B, in place of the first factor
	gain     *G.Node // is added to log η for this step
}

func generalMove(in graph.Inputs, guide guidance) graph.Move {
	g, old := in.Frame, generalStateOf(in.State)
	next := &generalState{}
	r := newReading(g.Shape()[0], g.Shape()[1], &old, next)
	if in.Slowing != nil {
		r.slow(in.Slowing)
	}

	whitener := op.Stop(alg.AddIdentity(op.Fill(old.logRate, 1), old.whitener))
	whitened := alg.Congruence(g, whitener)
	next.gradient = r.direction(g, "norm")

	var left *G.Node
	if old.frameOnly() {
		r.readFrame(whitened, whitener)
	} else {
		r.tick()
		r.readFrame(whitened, whitener)
		left = r.readLeft(in, guide.whitener)
	}

	out := r.think(in.Weights)
	rate := r.rate(out, guide.gain)
	average := alg.Sigmoid(alg.Scale(3, alg.Index(out.raw, outAverage)))
	next.step = r.step(out, rate, average, g, whitened)

	r.Do(rememberFormula)
	next.numbers = r.Table(frameNumbers...)

	move := graph.Move{
		Step:    next.step,
		State:   next.nodes(),
		Length:  guard.Length(next.step),
		Descent: alg.Scale(-1, next.gradient),
	}
	if old.frameOnly() {
		move.Age, move.Signal = op.Fill(rate, 0), r.Get("1 + 4*meanDescent") // it has no clock
		return move
	}

	leftRate := r.leftRate(alg.Hadamard(complement(average), alg.Hadamard(rate, out.exp(outLeft))))
	move.Shift = alg.ScaleEach(leftRate, left)
	move.Share = r.share(out.sigmoid(outWindow))

	r.Set(move.Length, "frameLength")
	r.Set(leftRate, "leftRate")
	move.Length = r.Get("frameLength + 2*abs(leftRate)*leftReach")
	move.Age, move.Signal = r.Get("age"), r.Get("signal")
	return move
}

// slow shortens the steps to come, and the memory of those before.
func (r reading) slow(factor *G.Node) {
	old := r.old
	old.step, old.drift = alg.ScaleEach(factor, old.step), alg.ScaleEach(factor, old.drift)
	old.logRate = alg.Add(old.logRate, alg.Log(factor))

	r.Set(factor, "slowing")
	r.Set(old.logRate, "logRate")
	r.Do("curvature -= log(slowing)")
}

// choices has a row for each output of the cell, and functions of all of them, which are cheaper than an op for each.
type choices struct{ raw, sigmoids, tanhs, exps *G.Node }

func (c choices) sigmoid(output int) *G.Node { return alg.Index(c.sigmoids, output) }
func (c choices) tanh(output int) *G.Node    { return alg.Index(c.tanhs, output) }
func (c choices) exp(output int) *G.Node     { return alg.Index(c.exps, output) }

// think runs the cell on the features.
func (r reading) think(w map[string]*G.Node) choices {
	old, next := r.old, r.next
	x := r.Table(features[:w["out.x"].Shape()[0]]...)
	next.cell, next.hidden = alg.LSTM(alg.Mul(x, w["cell.x"]), alg.Mul(old.hidden, w["cell.h"]), old.cell)

	raw := alg.ClipGradient(alg.Add(alg.Mul(x, w["out.x"]), alg.Mul(next.hidden, w["out.h"])), loudest)
	if !old.frameOnly() {
		following := r.Get("following")
		raw = alg.Add(alg.ScaleEach(following, raw), alg.ScaleEach(complement(following), old.outputs))
		next.outputs = raw
	}

	raw = alg.Transpose(raw)
	return choices{raw, alg.Sigmoid(raw), alg.Tanh(raw), alg.Exp(raw)}
}

// rate moves log η, and returns −η.
func (r reading) rate(out choices, gain *G.Node) *G.Node {
	old, next := r.old, r.next
	next.settled = alg.Hadamard(out.sigmoid(outSettle), alg.Shift(1, old.settled))

	pace := alg.Scale(fastestRate, alg.Divide(out.tanh(outRate), alg.Shift(1, next.settled)))
	if !old.frameOnly() {
		pace = alg.Add(alg.Hadamard(r.Get("influence * influence"), pace), r.Get("decay"))
	}
	next.logRate = alg.Add(old.logRate, pace)

	rate := alg.Hadamard(r.Get("-unit"), alg.Exp(next.logRate))
	if gain != nil {
		rate = alg.Hadamard(rate, alg.Exp(gain))
	}
	return rate
}

// step mixes the tangent vectors into s. The share average of it is the step of a running mean.
func (r reading) step(out choices, rate, average, g, whitened *G.Node) *G.Node {
	old, next := r.old, r.next

	whiten := out.sigmoid(outWhiten)
	plain := complement(whiten)
	ofTrace := alg.Scale(1/float64(g.Shape()[1]), alg.Hadamard(plain, alg.Shift(-1, out.exp(outTrace))))
	w := alg.AddIdentity(alg.Hadamard(ofTrace, alg.Trace(g)), alg.Mix(whiten, whitened, plain, g))
	next.direction = w
	next.drift = alg.Mix(out.sigmoid(outMemory), old.drift, rate, w)

	gain := alg.Hadamard(rate, out.exp(outGain))
	change := alg.Hadamard(gain, out.tanh(outChange))
	u := alg.Mix(
		alg.Add(gain, change), w,
		alg.Scale(-1, change), old.direction,
		out.sigmoid(outMomentum), old.step,
		out.sigmoid(outDrift), next.drift)

	averaging := "-averaging * lift"
	if old.frameOnly() {
		averaging = "-averaging"
	}
	return alg.Bound(alg.Mix(complement(average), u, alg.Hadamard(average, r.Get(averaging)), g), generalBound)
}

func complement(share *G.Node) *G.Node { return alg.Shift(1, alg.Scale(-1, share)) }
