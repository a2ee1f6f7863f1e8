package meta

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/unroll"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/tasks"
)

// A feed is what a graph's losses evaluate at present. They look at it whenever the graph runs.
type feed struct {
	run     *run
	family  *family
	batches []*miniBatch
}

// allData stands for the number of a mini-batch where the full loss is meant.
const allData = -1

func (f *feed) batch(t int) *miniBatch {
	if t == allData {
		return f.family.full
	}
	return f.batches[t]
}

// shapeOf has the shape of a family's members alone.
func shapeOf(f tasks.Family) unroll.Options {
	return unroll.Options{Dim: f.Dim, Matrices: max(1, f.Matrices), Vector: f.Vector}
}

// unrollOptions describe the steps of so many problems of the present family.
func (f *feed) unrollOptions(problems int) unroll.Options {
	options := &f.run.options
	o := shapeOf(f.family.Family)
	o.Problems, o.Steps = problems, options.Unroll
	o.Retraction, o.Float32 = options.Retraction, options.Float32

	var score func(t int, at unroll.Point) *G.Node
	if f.family.inGraph {
		b := &builtLosses{f, map[int]*tasks.Slot{}}
		o.Loss, score = b.loss, b.score
	} else {
		o.Loss, score = f.calledLoss, f.calledScore
	}

	switch {
	case options.FullLoss:
		o.Score = func(_ int, at unroll.Point) *G.Node { return score(allData, at) }
	case options.Gap:
		o.Score = score
	}
	return o
}

// calledLoss and calledScore call the Go functions of whichever family is current when the graph runs.
func (f *feed) calledLoss(t int, at unroll.Point) unroll.Evaluation {
	return unroll.Called(at, func(loss []float64, grad, x tasks.Point, members []int) {
		f.family.aboveFloor(f.batch(t).sample(), loss, grad, x, members)
	})
}

func (f *feed) calledScore(t int, at unroll.Point) *G.Node {
	return unroll.Called(at, func(loss []float64, grad, x tasks.Point, members []int) {
		f.family.score(f.batch(t).sample(), loss, grad, x, members)
	}).Loss
}

// builtLosses makes one family's losses part of one graph.
type builtLosses struct {
	*feed
	slots map[int]*tasks.Slot // by mini-batch
}

func (b *builtLosses) nodes(t int, m, members *G.Node) (loss, grad *G.Node) {
	if b.slots[t] == nil {
		b.slots[t] = &tasks.Slot{Members: members, Current: func() tasks.Sample { return b.batch(t).sample() }}
	}
	return b.batch(t).sample().(tasks.GraphSample).Nodes(m, b.slots[t])
}

func (b *builtLosses) loss(t int, at unroll.Point) unroll.Evaluation {
	e := unroll.Built(at, func(m *G.Node) (loss, grad *G.Node) { return b.nodes(t, m, at.Members) })
	if b.family.Floor != 0 {
		e.Loss = alg.Shift(-b.family.Floor, e.Loss)
	}
	return e
}

func (b *builtLosses) score(t int, at unroll.Point) *G.Node {
	if b.family.goal == nil {
		return b.loss(t, at).Loss
	}

	m := alg.Gram(at.Factor)
	loss, grad := b.nodes(t, m, at.Members)
	return b.gap(t, m, loss, grad, at.Members)
}
