package train

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/tasks"
)

// buildLosses makes the losses of c, which has samples, part of the worker's graph.
func (w *worker) buildLosses(o *graph.UnrollOptions, c *trainingFamily) {
	kind := c.Sample(new(uint64))
	data := func(t int, full bool) drawn {
		if full {
			return w.full
		}
		return w.batches[t]()
	}
	nodes := func(t int, full bool, m *G.Node) (loss, grad *G.Node) {
		return kind.Nodes(m, func() (tasks.Sample, []int) { return data(t, full).sample, w.members })
	}
	aboveFloor := func(loss *G.Node) *G.Node {
		if c.Floor == 0 {
			return loss
		}
		return alg.Shift(-c.Floor, loss)
	}
	o.LossNodes = func(t int, m *G.Node) (*G.Node, *G.Node) {
		loss, grad := nodes(t, false, m)
		return aboveFloor(loss), grad
	}
	full := w.run.options.FullLoss
	if !full && c.goal == nil {
		return
	}
	o.ScoreNodes = func(t int, m *G.Node) *G.Node {
		loss, grad := nodes(t, full, m)
		if c.goal == nil {
			return aboveFloor(loss)
		}
		return w.gapNode(c, m, loss, grad, func() drawn { return data(t, full) })
	}
}

// atGoal is a member's loss and gradient at its goal.
type atGoal struct {
	loss     [1]float64
	gradient batch.Matrices
}

// atGoalOf finds them once for all the shards that have that member. Two may find them at once, and alike.
func (d drawn) atGoalOf(c *trainingFamily, member int) *atGoal {
	if known, ok := d.atGoals.Load(member); ok {
		return known.(*atGoal)
	}
	a := &atGoal{gradient: batch.New(1, c.Dim, c.Dim)}
	d.sample.Losses(a.loss[:], a.gradient, c.goal.point.Matrices.Slice(member, member+1), []int{member})
	d.atGoals.Store(member, a)
	return a
}

// gapNode is [trainingFamily.gap] as an op.
func (w *worker) gapNode(c *trainingFamily, m, loss, grad *G.Node, data func() drawn) *G.Node {
	point := func(data []float64) tasks.Point {
		return tasks.Point{Matrices: batch.Of(data, m.Shape()[0], c.Dim, c.Dim)}
	}
	least, noise := make([]float64, m.Shape()[0]), point(make([]float64, m.Shape().TotalSize()))
	out := op.Apply(op.Def{
		Name: "gap", Constant: true, Results: []op.Result{op.Like(loss), op.Like(grad)},
		Run: func(out, in [][]float64) error {
			copy(out[0], in[1])
			copy(out[1], in[2])
			for i, k := range w.members {
				a := data().atGoalOf(c, k)
				least[i] = a.loss[0]
				copy(noise.Matrices.At(i), a.gradient.Data)
			}
			c.gap(out[0], point(out[1]), point(in[0]), least, noise, w.members)
			return nil
		},
	}, m, loss, grad)
	return alg.WithGradient(out[0], m, op.Stop(out[1]))
}
