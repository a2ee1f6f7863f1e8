package model

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

const (
	generalUnits = 32
	generalBound = 3
	firstStep    = 0.5 // the root mean square eigenvalue of the first step, before the cell's say
	fastestRate  = 2.5 // the most that log η changes in a step

	// loudest limits what one step of one problem adds to the meta-gradient. Near the edge of stability
	// its share can be a million times the usual, and of either sign.
	loudest = 20
)

// The parts of general's state.
const (
	stateStep      = iota // s, the step before
	stateDrift            // v, a slow sum of the gradient steps
	stateDirection        // w of the step before
	stateLogRate          // log η, in units of the first gradient's norm
	stateSettled          // k: log η moves by 1/(1+k) of what the cell asks for
	stateCell
	stateHidden
	stateWhitener // P; this and the rest are constants to the meta-gradient
	stateGradient // the direction of g in the step before
	stateWhitened // and that of PgP
	stateMean     // a running mean of the direction of g
	stateNumbers
	stateParts
)

// The outputs of general's cell.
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
	outputs
)

// generalRule is an LSTM that reads invariant numbers about the run and mixes a few tangent vectors into
// the step. With g the gradient in the frame, P the whitener, and the cell's outputs by name:
//
//	k ← σ(settle)·(k + 1)
//	log η += 2.5·tanh(rate)/(1 + k)
//	w = σ(whiten)·PgP + σ(−whiten)·(g + (exp(trace) − 1)·(tr g/d)·I)
//	v ← σ(memory)·v − η·w
//	u = −η·exp(gain)·(w + tanh(change)·(w − w₋)) + σ(momentum)·s + σ(drift)·v
//	s ← bound(σ(−3·average)·u − σ(3·average)·g/(h·n))
//
// The counter k lets η follow a gradient that changes tenfold in a step, and yet decay as smoothly as 1/t
// once noise rules. Where the curvature h is the same in all directions, as in a mean, nothing beats the
// step 1/(h·n) after n steps near the optimum; the cell has only to recognise that case.
func generalRule() graph.Rule {
	return graph.Rule{
		Weights: []graph.Weight{
			{Name: "cell.x", Shape: []int{gates, features, generalUnits}},
			{Name: "cell.h", Shape: []int{gates, generalUnits, generalUnits}},
			{Name: "out.x", Shape: []int{features, outputs}},
			{Name: "out.h", Shape: []int{generalUnits, outputs}},
		},
		State: func(d int) []op.Result {
			state := slices.Repeat([]op.Result{{Shape: []int{d, d}, Symmetric: true}}, stateParts)
			state[stateLogRate], state[stateSettled] = op.Result{}, op.Result{}
			state[stateCell] = op.Result{Shape: []int{generalUnits}}
			state[stateHidden] = state[stateCell]
			state[stateNumbers] = op.Result{Shape: []int{numbers}}
			return state
		},
		Update:      generalUpdate,
		SecondOrder: true,
	}
}

func generalUpdate(in graph.Inputs) (*G.Node, []*G.Node) {
	weights, old, next, g := in.Weights, in.State, make([]*G.Node, stateParts), in.Frame
	whitener := plusIdentity(old[stateWhitener])
	whitened := alg.Congruence(g, whitener)
	x, unit, averaging := observe(g, whitened, whitener, old, next)
	next[stateCell], next[stateHidden] = alg.LSTM(
		alg.Mul(x, weights["cell.x"]), alg.Mul(old[stateHidden], weights["cell.h"]), old[stateCell])

	raw := alg.Add(alg.Mul(x, weights["out.x"]), alg.Mul(next[stateHidden], weights["out.h"]))
	raw = alg.Transpose(alg.ClipGradient(raw, loudest))
	each := func(f func(*G.Node) *G.Node) func(int) *G.Node {
		all := f(raw)
		return func(output int) *G.Node { return alg.Index(all, output) }
	}
	sigmoid, tanh, exp := each(alg.Sigmoid), each(alg.Tanh), each(alg.Exp)

	next[stateSettled] = alg.Hadamard(sigmoid(outSettle), alg.Shift(1, old[stateSettled]))
	pace := alg.Divide(tanh(outRate), alg.Shift(1, next[stateSettled]))
	next[stateLogRate] = alg.Add(old[stateLogRate], alg.Scale(fastestRate, pace))
	rate := alg.Hadamard(unit, alg.Exp(next[stateLogRate])) // −η
	gain := alg.Hadamard(rate, exp(outGain))
	change := alg.Hadamard(gain, tanh(outChange))

	whiten := sigmoid(outWhiten)
	w := alg.Mix(whiten, whitened, complement(whiten), alg.ScaleTrace(exp(outTrace), g))
	next[stateDirection], next[stateDrift] = w, alg.Mix(sigmoid(outMemory), old[stateDrift], rate, w)
	u := alg.Mix(
		alg.Add(gain, change), w,
		alg.Scale(-1, change), old[stateDirection],
		sigmoid(outMomentum), old[stateStep],
		sigmoid(outDrift), next[stateDrift])
	average := alg.Sigmoid(alg.Scale(3, alg.Index(raw, outAverage)))
	next[stateStep] = alg.Bound(alg.Mix(complement(average), u, alg.Hadamard(average, averaging), g), generalBound)
	return next[stateStep], next
}

func complement(share *G.Node) *G.Node { return alg.Shift(1, alg.Scale(-1, share)) }

// generalWeights start the optimizer as a simple hand-made one, which raises η while successive gradients
// agree and lowers it when they do not.
func generalWeights(seed uint64) []float64 {
	x := normalWeight("cell.x", 1/math.Sqrt(features), seed, gates, features, generalUnits)
	h := normalWeight("cell.h", 0.5/math.Sqrt(generalUnits), seed, gates, generalUnits, generalUnits)
	for unit := range generalUnits {
		x.Data[featureOne*generalUnits+unit] = 4 * float64(unit) / generalUnits // a range of memories
	}
	out := newWeight("out.x", features, outputs)
	out.Data[featureTurn*outputs+outRate] = 0.5
	bias := out.Data[featureOne*outputs:]
	bias[outMomentum], bias[outMemory], bias[outDrift], bias[outAverage] = -1, 1, -4, -1
	out.Data[featureAnisotropy*outputs+outAverage] = -2
	return slices.Concat(x.Data, h.Data, out.Data, normalWeight("out.h", 0.01, seed, generalUnits, outputs).Data)
}
