package rules

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

const (
	generalUnits = 32
	generalBound = 3
	firstStep    = 0.5 // the root mean square eigenvalue of the first step, before the cell's choice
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
	stateOutputs       // of the cell, smoothed; this and the rest are absent under FrameOnly
	stateSum           // the clock's sum of recent gradients
	stateClock         // and its numbers
	stateLeftWhitener  // B
	stateLeftDirection // of the left step before
	stateLeftTurn
	stateParts

	frameParts = stateOutputs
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
	in, out, parts := features, outputs, stateParts
	if frameOnly {
		in, out, parts = frameFeatures, frameOutputs, frameParts
	}
	r := graph.Rule{
		Weights: []graph.Weight{
			{Name: "cell.x", Shape: []int{gates, in, generalUnits}},
			{Name: "cell.h", Shape: []int{gates, generalUnits, generalUnits}},
			{Name: "out.x", Shape: []int{in, out}},
			{Name: "out.h", Shape: []int{generalUnits, out}},
		},
		State:       func(d int) []op.Result { return generalState(d)[:parts] },
		Move:        func(in graph.Inputs) graph.Move { return generalMove(in, guidance{}) },
		SecondOrder: true,
	}
	if r.Vector = vectorRule(r); frameOnly { // its pool entries have no place for a mean
		r.Move, r.Update = nil, func(in graph.Inputs) (*G.Node, []*G.Node) {
			m := generalMove(in, guidance{})
			return m.Step, m.State
		}
	}
	return r
}

func generalState(d int) []op.Result {
	state := slices.Repeat([]op.Result{{Shape: []int{d, d}, Symmetric: true}}, stateParts)
	for part, shape := range map[int][]int{
		stateLogRate: nil, stateSettled: nil, stateCell: {generalUnits}, stateHidden: {generalUnits}, stateNumbers: {numbers},
		stateOutputs: {outputs}, stateClock: {clockNumbers},
		stateLeftWhitener: {d, d}, stateLeftDirection: {d, d}, stateLeftTurn: nil,
	} {
		state[part] = op.Result{Shape: shape}
	}
	return state
}

// guidance is what the specialist adds to general's move. Any of it may be nil.
type guidance struct {
	whitener *G.Node // the first B, in place of the first factor
	gain     *G.Node // is added to log η for this step
}

func generalMove(in graph.Inputs, guide guidance) graph.Move {
	weights, old, g := in.Weights, in.State, in.Frame
	next, frameOnly := make([]*G.Node, len(old)), len(old) == frameParts
	time := clock{influence: op.Fill(old[stateLogRate], 1)}
	if !frameOnly {
		time = readClock(g, old, next)
	}
	whitener := plusIdentity(old[stateWhitener])
	whitened := alg.Congruence(g, whitener)
	x, unit, averaging := observe(g, whitened, whitener, time.influence, old, next)
	var left leftStep
	if !frameOnly {
		left = observeLeft(in, guide.whitener, time.influence, next)
		x = beside(x, time.features, left.features)
	}

	next[stateCell], next[stateHidden] = alg.LSTM(
		alg.Mul(x, weights["cell.x"]), alg.Mul(old[stateHidden], weights["cell.h"]), old[stateCell])
	raw := alg.Add(alg.Mul(x, weights["out.x"]), alg.Mul(next[stateHidden], weights["out.h"]))
	raw = alg.ClipGradient(raw, loudest)
	if !frameOnly {
		raw = alg.Add(alg.ScaleEach(time.following, raw), alg.ScaleEach(complement(time.following), old[stateOutputs]))
		next[stateOutputs] = raw
	}
	raw = alg.Transpose(raw)
	each := func(f func(*G.Node) *G.Node) func(int) *G.Node {
		all := f(raw)
		return func(output int) *G.Node { return alg.Index(all, output) }
	}
	sigmoid, tanh, exp := each(alg.Sigmoid), each(alg.Tanh), each(alg.Exp)

	next[stateSettled] = alg.Hadamard(sigmoid(outSettle), alg.Shift(1, old[stateSettled]))
	pace := alg.Scale(fastestRate, alg.Divide(tanh(outRate), alg.Shift(1, next[stateSettled])))
	if !frameOnly {
		pace = alg.Add(alg.Hadamard(alg.Hadamard(time.influence, time.influence), pace), time.decay)
		averaging = alg.Hadamard(averaging, time.lift)
	}
	next[stateLogRate] = alg.Add(old[stateLogRate], pace)
	rate := alg.Hadamard(unit, alg.Exp(next[stateLogRate])) // −η
	if guide.gain != nil {
		rate = alg.Hadamard(rate, alg.Exp(guide.gain))
	}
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

	move := graph.Move{Step: next[stateStep], State: next}
	if !frameOnly {
		move.Shift = left.shift(alg.Hadamard(complement(average), alg.Hadamard(rate, exp(outLeft))))
		move.Share = time.share(sigmoid(outWindow))
	}
	return move
}

func complement(share *G.Node) *G.Node { return alg.Shift(1, alg.Scale(-1, share)) }

// beside joins the rows of constant matrices.
func beside(parts ...*G.Node) *G.Node {
	n, width := parts[0].Shape()[0], 0
	for _, part := range parts {
		width += part.Shape()[1]
	}
	return op.Apply(op.Def{
		Name: "beside", Constant: true, Results: []op.Result{{Shape: []int{n, width}}},
		Run: func(out, in [][]float64) error {
			rest := out[0]
			for i := range n {
				for _, part := range in {
					rest = rest[copy(rest, part[i*len(part)/n:][:len(part)/n]):]
				}
			}
			return nil
		},
	}, parts...)[0]
}

// slowGeneral scales the step sizes in the state of general or a specialist.
func slowGeneral(state [][]float64, by float64) {
	floats.Scale(by, state[stateStep])
	floats.Scale(by, state[stateDrift])
	floats.AddConst(math.Log(by), state[stateLogRate])
	for k := range state[stateLogRate] {
		state[stateNumbers][k*numbers+numberCurvature] -= math.Log(by)
	}
}

// IsZero reports whether every entry is zero.
func IsZero(x []float64) bool { return !slices.ContainsFunc(x, func(v float64) bool { return v != 0 }) }
