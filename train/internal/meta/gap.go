package meta

import (
	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/tasks"
)

// Meta-training makes a score small: the loss's height above the floor, or else its gap to the goal x*.
//
// Late in a run the gap is far below a mini-batch's noise, and the full loss may be dear. But that noise is nearly all
// in the mini-batch's value and slope at x*. Taking those out, and putting in the full loss's slope, leaves an unbiased
// estimate of the gap whose own noise shrinks with it:
//
//	f(x) − f(x*) − ⟨∇f(x*) − ∇F(x*), x − x*⟩
//
// Far from x* the slope there can mislead, and is not needed. So the last term is left out where x is farRatio times as
// large as x*, or where the estimate is below zero by more than misleading times the gap that is left at x*.
const farRatio, misleading = 4, 10

func (f *family) aboveFloor(sample tasks.Sample, loss []float64, grad, x tasks.Point, members []int) {
	sample.Losses(loss, grad, x, members)
	floats.AddConst(-f.Floor, loss)
}

// score is tasks.Sample.Losses for the score.
func (f *family) score(sample tasks.Sample, loss []float64, grad, x tasks.Point, members []int) {
	if f.goal == nil {
		f.aboveFloor(sample, loss, grad, x, members)
		return
	}

	sample.Losses(loss, grad, x, members)
	for i, k := range members {
		loss[i] = f.gap(f.atGoal(sample, k), loss[i], grad.Share(i, len(members)), x.Share(i, len(members)))
	}
}

// atGoal is a mini-batch at one member's goal.
type atGoal struct {
	member int
	loss   float64
	noise  tasks.Point // its gradient less the full one
}

func (f *family) atGoal(sample tasks.Sample, member int) *atGoal {
	loss, noise := []float64{0}, f.Origin(1)
	sample.Losses(loss, noise, f.goal.point.Share(member, f.Members), []int{member})
	addPoint(noise, -1, f.goal.gradient.Share(member, f.Members))
	return &atGoal{member, loss[0], noise}
}

// gap returns the score for one member's loss at x, and turns the gradient into the score's.
func (f *family) gap(a *atGoal, loss float64, grad, x tasks.Point) float64 {
	goal, blur := f.goal.point.Share(a.member, f.Members), f.goal.blur[a.member]
	far := floats.Norm(x.Matrices.Data, 2) > farRatio*floats.Norm(goal.Matrices.Data, 2)
	away := x.Clone()
	addPoint(away, -1, goal)

	gap := loss - a.loss
	if calm := gap - dotPoints(a.noise, away); !far && calm > -misleading*blur {
		gap = calm
		addPoint(grad, -1, a.noise)
	}

	if gap < 0 {
		clear(grad.Matrices.Data)
		clear(grad.Vector)
	}
	return max(gap, 0) + blur
}

// gap is the score as an op.
func (b *builtLosses) gap(t int, m, loss, grad, members *G.Node) *G.Node {
	f := b.family
	point := func(data []float64, i int) tasks.Point {
		return tasks.Point{Matrices: batch.Of(data[i*f.Dim*f.Dim:][:f.Dim*f.Dim], 1, f.Dim, f.Dim)}
	}

	out := op.Apply(op.Def{
		Name: "gap", Constant: true, Results: []op.Result{op.Like(loss), op.Like(grad)},
		Run: func(out, in [][]float64) error {
			copy(out[1], in[2])
			for i, member := range in[3] {
				out[0][i] = f.gap(b.batch(t).atGoal(f, int(member)), in[1][i], point(out[1], i), point(in[0], i))
			}
			return nil
		},
		Emit: func(in []emit.Matrix) []emit.Matrix { return b.emitGap(t, members, in) },
	}, m, loss, grad, members)
	return alg.WithGradient(out[0], m, op.Stop(out[1]))
}

// atGoal works that out once for all the shards that have the member. Two may do so at once, and alike.
func (b *miniBatch) atGoal(f *family, member int) *atGoal {
	known, ok := b.atGoals.Load(member)
	if !ok {
		known = f.atGoal(b.sample(), member)
		b.atGoals.Store(member, known)
	}
	return known.(*atGoal)
}

// emitGap is for one problem. Its operands are the matrix, its loss and the gradient.
func (b *builtLosses) emitGap(t int, members *G.Node, in []emit.Matrix) []emit.Matrix {
	f, tape := b.family, in[0].Builder()
	own := func(table []float64, shape ...int) *G.Node {
		return alg.Take(op.Input(members.Graph(), table, append([]int{f.Members}, shape...)...), members)
	}

	at := own(f.goal.point.Matrices.Data, f.Dim, f.Dim)
	least, slope := b.nodes(t, at, members)
	noise := op.Emit(tape, alg.Sub(slope, own(f.goal.gradient.Matrices.Data, f.Dim, f.Dim)))
	goal, blur := op.Emit(tape, at), op.Emit(tape, own(f.goal.blur))

	gap := emit.Sub(in[1], op.Emit(tape, least))
	calm := emit.Sub(gap, emit.Dot(noise, emit.Sub(in[0], goal)))
	far := emit.Less(emit.Norms(1, goal).Scale(farRatio), emit.Norms(1, in[0]))
	calmed := emit.Mul(emit.Not(far), emit.Less(blur.Scale(-misleading), calm))
	gap = emit.Select(calmed, calm, gap)

	zero := tape.Number(0)
	grad := emit.Gate(emit.Not(emit.Less(gap, zero)), emit.Sub(in[2], emit.Gate(calmed, noise)))
	return []emit.Matrix{emit.Add(emit.Max(gap, zero), blur), grad}
}
