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
	ages    []int // of the runs, when the unroll began
}

// allData stands for the number of a mini-batch where the full loss is meant.
const allData = -1

func (f *feed) batch(t int) *miniBatch {
	if t == allData {
		return f.family.full
	}
	return f.batches[t]
}

// sample is a mini-batch as it is at step t of the unroll.
func (f *feed) sample(batch, t int) tasks.Sample {
	s := f.batch(batch).sample()
	timed, ok := s.(tasks.TimedSample)
	if !ok {
		return s
	}

	steps := make([]int, len(f.ages))
	for lane, age := range f.ages {
		steps[lane] = age + t
	}
	return timed.After(steps)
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

	var score func(batch, t int, at unroll.Point) *G.Node
	if f.family.inGraph {
		b := &builtLosses{f, map[int]*tasks.Slot{}}
		o.Loss, score = b.loss, b.score
	} else {
		o.Loss, score = f.calledLoss, f.calledScore
	}

	switch {
	case options.FullLoss:
		o.Score = func(t int, at unroll.Point) *G.Node { return score(allData, t, at) }
	case options.Gap:
		o.Score = func(t int, at unroll.Point) *G.Node { return score(t, t, at) }
	}
	return o
}

// calledLoss and calledScore call the Go functions of whichever family is current when the graph runs.
func (f *feed) calledLoss(t int, at unroll.Point) unroll.Evaluation {
	return unroll.Called(at, func(loss []float64, grad, x tasks.Point, members []int) {
		f.family.aboveFloor(f.sample(t, t), loss, grad, x, members)
	})
}

func (f *feed) calledScore(batch, t int, at unroll.Point) *G.Node {
	return unroll.Called(at, func(loss []float64, grad, x tasks.Point, members []int) {
		f.family.score(f.sample(batch, t), loss, grad, x, members)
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

func (b *builtLosses) score(t, _ int, at unroll.Point) *G.Node {
	if b.family.goal == nil {
		return b.loss(t, at).Loss
	}

	m := alg.Gram(at.Factor)
	loss, grad := b.nodes(t, m, at.Members)
	return b.gap(t, m, loss, grad, at.Members)
}
