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
	nodes := func(t int, full bool, m *G.Node) (loss, grad *G.Node) {
		return kind.Nodes(m, func() (tasks.Sample, []int) {
			if full {
				return w.full.sample, w.members
			}
			return w.batches[t]().sample, w.members
		})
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
		least, noise := nodes(t, full, w.goalNode(c, m))
		return w.gapNode(c, m, loss, grad, least, noise)
	}
}

// goalNode has the members' goals.
func (w *worker) goalNode(c *trainingFamily, m *G.Node) *G.Node {
	return op.Stop(op.Apply(op.Def{
		Name: "goal", Constant: true, Results: []op.Result{{Shape: m.Shape(), Symmetric: true}},
		Run: func(out, _ [][]float64) error {
			for i, k := range w.members {
				copy(out[0][i*c.Dim*c.Dim:], c.goal.point.Matrices.At(k))
			}
			return nil
		},
	}, m)[0])
}

// gapNode is [trainingFamily.gap] as an op.
func (w *worker) gapNode(c *trainingFamily, m, loss, grad, least, noise *G.Node) *G.Node {
	point := func(data []float64) tasks.Point {
		return tasks.Point{Matrices: batch.Of(data, m.Shape()[0], c.Dim, c.Dim)}
	}
	out := op.Apply(op.Def{
		Name: "gap", Constant: true, Results: []op.Result{op.Like(loss), op.Like(grad)},
		Run: func(out, in [][]float64) error {
			copy(out[0], in[1])
			copy(out[1], in[2])
			c.gap(out[0], point(out[1]), point(in[0]), in[3], point(in[4]).Clone(), w.members)
			return nil
		},
	}, m, loss, grad, least, noise)
	return alg.WithGradient(out[0], m, op.Stop(out[1]))
}
