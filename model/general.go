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
)

// The parts of general's state.
const (
	stateStep     = iota // s, the step before
	stateDrift           // v, a slow sum of the gradient steps
	stateGradient        // the gradient before
	stateLogRate         // log η, in units of the first gradient's norm
	stateSettled         // k: log η moves by 1/(1+k) of what the cell asks for
	stateCell
	stateHidden
	stateFast // three parts that only the features read: see observe
	stateSlow
	stateNumbers
	stateParts
)

// The outputs of general's cell.
const (
	outRate     = iota // moves log η
	outSettle          // keeps k, or resets it
	outGain            // scales this step's η
	outChange          // mixes in the change of gradient
	outTrace           // scales the multiple of I in the gradient apart from the rest
	outMomentum        // keeps s
	outMemory          // keeps v
	outDrift           // mixes in v
	outputs
)

// generalRule is an LSTM that reads invariant numbers about the run and mixes a few tangent vectors into
// the step. With g the gradient in the frame, y its change, and the cell's outputs by name:
//
//	k ← σ(settle)·(k + 1)
//	log η += 2.5·tanh(rate)/(1 + k)
//	u = −η·(g + (exp(trace) − 1)·(tr g/d)·I)
//	v ← σ(memory)·v + u
//	s ← bound(exp(gain)·(u − η·tanh(change)·y) + σ(momentum)·s + σ(drift)·v)
//
// The counter k lets η follow a gradient that changes tenfold in a step, and yet decay as smoothly as 1/t
// once noise rules.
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
	w, old, next := in.Weights, in.State, make([]*G.Node, stateParts)
	seen := observe(in.Frame, old)
	next[stateFast], next[stateSlow], next[stateNumbers] = seen.fast, seen.slow, seen.numbers
	next[stateCell], next[stateHidden] = alg.LSTM(
		alg.Mul(seen.features, w["cell.x"]), alg.Mul(old[stateHidden], w["cell.h"]), old[stateCell])

	raw := alg.Transpose(alg.Add(alg.Mul(seen.features, w["out.x"]), alg.Mul(next[stateHidden], w["out.h"])))
	sigmoid, tanh, exp := alg.Sigmoid(raw), alg.Tanh(raw), alg.Exp(raw)

	next[stateSettled] = alg.Hadamard(alg.Index(sigmoid, outSettle), alg.Shift(1, old[stateSettled]))
	pace := alg.Divide(alg.Index(tanh, outRate), alg.Shift(1, next[stateSettled]))
	next[stateLogRate] = alg.Add(old[stateLogRate], alg.Scale(fastestRate, pace))
	rate := alg.Hadamard(seen.unit, alg.Exp(next[stateLogRate])) // −η
	gain := alg.Index(exp, outGain)
	change := alg.Hadamard(rate, alg.Hadamard(gain, alg.Index(tanh, outChange)))

	g := in.Frame
	u := alg.ScaleEach(rate, alg.ScaleTrace(alg.Index(exp, outTrace), g))
	next[stateDrift] = alg.Add(alg.ScaleEach(alg.Index(sigmoid, outMemory), old[stateDrift]), u)
	step := alg.Bound(alg.Mix(
		gain, u,
		change, g,
		alg.Scale(-1, change), old[stateGradient],
		alg.Index(sigmoid, outMomentum), old[stateStep],
		alg.Index(sigmoid, outDrift), next[stateDrift]), generalBound)
	next[stateStep], next[stateGradient] = step, g
	return step, next
}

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
	bias[outMomentum], bias[outMemory], bias[outDrift] = -1, 1, -4
	return slices.Concat(x.Data, h.Data, out.Data, normalWeight("out.h", 0.01, seed, generalUnits, outputs).Data)
}
