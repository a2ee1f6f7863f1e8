package rules

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/op"
)

// generalState is what general remembers of each problem. It starts at zero.
type generalState struct {
	step      *G.Node // s, the step before
	drift     *G.Node // v, a slow sum of the gradient steps
	direction *G.Node // w of the step before
	logRate   *G.Node // log η, in units of the first gradient's norm
	settled   *G.Node // k: log η moves by 1/(1+k) of what the cell asks for
	cell      *G.Node
	hidden    *G.Node

	// These are constants to the meta-gradient.
	whitener *G.Node // P − I
	gradient *G.Node // the direction of g in the step before
	whitened *G.Node // and that of PgP
	mean     *G.Node // a running mean of the direction of g
	numbers  *G.Node // frameNumbers

	// These are absent under FrameOnly. All but the first are constants.
	outputs       *G.Node // of the cell, smoothed
	sum           *G.Node // the clock's sum of recent gradients
	clock         *G.Node // clockNumbers
	leftWhitener  *G.Node // B
	leftDirection *G.Node // of the left step before
	leftTurn      *G.Node // a running mean of its cosine with the next
}

// A field is one part of a state, with its shape for one problem.
type field struct {
	node **G.Node
	op.Result
}

// The number of parts in general's state.
const frameParts, generalParts = 12, 18

// fields lists the parts. Checkpoints and saved runs depend on the order.
func (s *generalState) fields(d int) []field {
	symmetric, square := op.Result{Shape: []int{d, d}, Symmetric: true}, op.Result{Shape: []int{d, d}}
	row := func(n int) op.Result { return op.Result{Shape: []int{n}} }

	return []field{
		{&s.step, symmetric}, {&s.drift, symmetric}, {&s.direction, symmetric},
		{&s.logRate, op.Result{}}, {&s.settled, op.Result{}},
		{&s.cell, row(generalUnits)}, {&s.hidden, row(generalUnits)},
		{&s.whitener, symmetric}, {&s.gradient, symmetric}, {&s.whitened, symmetric}, {&s.mean, symmetric},
		{&s.numbers, row(len(frameNumbers))},

		{&s.outputs, row(outputs)}, {&s.sum, symmetric}, {&s.clock, row(len(clockNumbers))},
		{&s.leftWhitener, square}, {&s.leftDirection, square}, {&s.leftTurn, op.Result{}},
	}
}

func generalLayout(d int) (parts []op.Result) {
	for _, f := range new(generalState).fields(d) {
		parts = append(parts, f.Result)
	}
	return parts
}

func generalStateOf(nodes []*G.Node) (s generalState) {
	for i, f := range s.fields(0)[:len(nodes)] {
		*f.node = nodes[i]
	}
	return s
}

func (s *generalState) nodes() (all []*G.Node) {
	for _, f := range s.fields(0) {
		if *f.node != nil {
			all = append(all, *f.node)
		}
	}
	return all
}

func (s *generalState) frameOnly() bool { return s.outputs == nil }
