package rules

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// maxConventionalDim limits the conventional cell, which has 16·d⁴ weights.
const maxConventionalDim = 24

// DefaultBound is the radius of the step bound where none is given.
const DefaultBound = 2

// cells is an optimizer of the paper's two matrix LSTMs alone.
type cells struct {
	Settings
	euclidean bool // they read the Euclidean gradient and share one state, as in the paper
}

func (a cells) check() error {
	switch {
	case a.Dim < 1 || a.Dim > memory.MaxDim:
		return fault.Inputf("the %s optimizer's matrix size is %d; it must be from 1 to %d", a.Name, a.Dim,
			memory.MaxDim)
	case !(a.Rate > 0 && a.Scale >= 0 && a.Rate+a.Scale <= math.MaxFloat64):
		return fault.Inputf("the %s optimizer's Rate is %g and its Scale %g; both must be positive and finite", a.Name,
			a.Rate, a.Scale)
	case !(a.Bound >= 0 && a.Bound <= math.MaxFloat64 && a.Memory >= 0 && a.Memory <= 1):
		return fault.Inputf(
			"the %s optimizer's Bound is %g and its Memory %g; both must be positive and finite, and Memory at most 1",
			a.Name, a.Bound, a.Memory)
	case a.Conventional && a.Dim > maxConventionalDim:
		return fault.Inputf("a conventional LSTM has 16·d⁴ weights, too many at d = %d; the limit is d = %d", a.Dim,
			maxConventionalDim)
	}
	return nil
}

// rule is the paper's optimizer or its form in the moving frame. One cell, l, sets the step size
// and the other, s, corrects the direction: D = −η·Ws'(Hs + X)Ws with η = η₀·exp(b + w'Hl·w).
// Its weights have no data yet.
func (a cells) rule() (graph.Rule, error) {
	size := a.Dim
	if a.Conventional {
		size *= size
	}
	return graph.Rule{
		Weights: mlstmShapes(a.Dim, size),
		State: func(d int) []op.Result {
			parts := 4
			if a.euclidean {
				parts = 2
			}
			return slices.Repeat([]op.Result{{Shape: []int{d, d}, Symmetric: !a.Conventional}}, parts)
		},
		Update:    a.update,
		PlainLoss: a.euclidean,
	}, a.check()
}

// mlstmShapes lists the paper's weights for matrices of size d, and gates of the given size.
func mlstmShapes(d, size int) (weights []graph.Weight) {
	for _, name := range []string{"l.x", "l.h", "s.x", "s.h"} {
		weights = append(weights, graph.Weight{Name: name, Shape: []int{gates, size, size}})
	}
	return append(weights,
		graph.Weight{Name: "ws", Shape: []int{d, d}},
		graph.Weight{Name: "w", Shape: []int{d}},
		graph.Weight{Name: "bias", Shape: []int{1}})
}

func (a cells) update(in graph.Inputs) (step *G.Node, state []*G.Node) {
	w, cell, scale := in.Weights, matrixCell(in), cmp.Or(a.Scale, 1)
	if a.Conventional {
		cell = vectorLSTM
	}
	// The paper's two cells share one state.
	last := len(in.State) - 1
	x, cl, hl, cs, hs := in.Frame, in.State[0], in.State[1], in.State[last-1], in.State[last]
	if a.euclidean {
		x = in.Gradient
	}
	if scale != 1 {
		x = alg.Scale(scale, x)
	}
	if a.Memory != 0 {
		cs = alg.Scale(a.Memory, cs)
	}
	cl, hl = cell(w["l.x"], w["l.h"], x, cl, hl)
	cs, hs = cell(w["s.x"], w["s.h"], x, cs, hs)

	level := alg.Congruence(hl, alg.Reshape(w["w"], a.Dim, 1))
	rate := alg.ScaleEach(alg.Scale(-a.Rate/scale, alg.Exp(w["bias"])), alg.Exp(level))
	direction := hs
	if !a.NoSkip {
		direction = alg.Add(hs, x)
	}
	if a.euclidean {
		// A'DA is M^½·D·M^½ in another frame, so this is Eqs. 5, 13 and 17 without a root.
		step = alg.Congruence(direction, alg.Mul(w["ws"], in.Factor))
		state = []*G.Node{alg.Tanh(alg.Hadamard(cl, cs)), alg.Hadamard(hl, hs)}
	} else {
		step = alg.Congruence(direction, w["ws"])
		state = []*G.Node{cl, hl, cs, hs}
	}
	return alg.Bound(alg.ScaleEach(rate, step), cmp.Or(a.Bound, DefaultBound)), state
}

// weights start the optimizer close to RSGD with the step size Rate.
func (a cells) weights(seed uint64) []float64 {
	// The matrix cell applies a gain twice.
	size, power := a.Dim, 1.0
	if a.Conventional {
		size, power = a.Dim*a.Dim, 2
	}
	last := slices.Concat(batch.Identity(1, a.Dim).Data, make([]float64, a.Dim+1))
	w := last[a.Dim*a.Dim:]
	if a.euclidean {
		gain := math.Pow(0.03, power)
		copy(w, normalWeight("w", 0.3/float64(a.Dim), seed, a.Dim).Data)
		return slices.Concat(
			GateWeights("l.x", size, 1, seed).Data, GateWeights("l.h", size, 1, seed).Data,
			GateWeights("s.x", size, gain, seed).Data, GateWeights("s.h", size, gain, seed).Data, last)
	}
	cells := batch.Identity(len(frameGains), size)
	for k, gain := range frameGains {
		floats.Scale(math.Pow(gain, power), cells.At(k))
	}
	w[0] = 0.7
	return append(cells.Data, last...)
}

// frameGains make the first gate weights of [Frame] multiples of I. Random rotations would scramble the
// gradient, and training seldom undoes that. With these, the direction cell is momentum from the start. The
// other cell is a clock: its feedback is just under √2, where a state would sustain itself, so the mark of
// the first gradients fades slowly, and the step size with it.
var frameGains = []float64{
	0.3, 0.3, 0.3, 0.3, // l.x
	0.3, 0.3, 0.3, 1.35, // l.h
	0.3, 0.3, 0.3, 0.8, // s.x
	0.2, 0.2, 0.2, 0.2, // s.h
}
