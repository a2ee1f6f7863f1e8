package unroll

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/tasks"
)

// Called is the evaluation of a loss that is a Go function. Its FactorGradient and VectorGradient can be
// differentiated: the Hessian-vector product that this takes is a central difference of the gradient, good to about
// 1e-9 where the loss is smooth.
func Called(at Point, losses tasks.Losses) Evaluation {
	shape := at.Factor.Shape()
	c := call{losses: losses, problems: at.Members.Shape()[0], matrices: shape[0], dim: shape[1]}
	point := []*G.Node{at.Factor}
	results := []op.Result{{Shape: []int{c.problems}}, {Shape: shape, Symmetric: true}, {Shape: shape, Optional: true}}
	if at.Vector != nil {
		point = append(point, at.Vector)
		results = append(results, op.Result{Shape: at.Vector.Shape()})
	}

	out := op.Apply(op.Def{
		Name: "evaluate", Results: results,
		Run: func(out, in [][]float64) error {
			c.evaluate(out[0], out[1], pairOf(out[2:]), pairOf(in[1:]), in[0])
			return nil
		},
		Back: func(out, grad []*G.Node) []*G.Node {
			return append([]*G.Node{nil}, c.back(at.Members, point, out, grad)...)
		},
	}, append([]*G.Node{at.Members}, point...)...)

	e := Evaluation{Loss: out[0], Gradient: op.Stop(out[1]), FactorGradient: out[2]}
	op.MayBeUnused(e.Gradient)
	if at.Vector != nil {
		e.VectorGradient = out[3]
	}
	return e
}

type call struct {
	losses                  tasks.Losses
	problems, matrices, dim int
}

// A pair has something for the factors, and the same for the vectors, which is empty if there are none.
type pair [2][]float64

func pairOf(parts [][]float64) (p pair) {
	copy(p[:], parts)
	return p
}

func (c call) stack(data []float64) batch.Matrices { return batch.Of(data, c.matrices, c.dim, c.dim) }

// evaluate sets the losses, G, and the gradients GA and that of the vectors. GA may be left out.
func (c call) evaluate(loss, euclidean []float64, gradient, point pair, members []float64) {
	s := work.Borrow()
	defer s.Release()

	a, m := c.stack(point[0]), c.stack(s.Floats(len(point[0])))
	batch.MulSym(m, a, a.T())

	grad := tasks.Point{Matrices: c.stack(euclidean), Vector: gradient[1]}
	c.losses(loss, grad, tasks.Point{Matrices: m, Vector: point[1]}, num.Whole(members))
	if gradient[0] != nil {
		batch.Mul(c.stack(gradient[0]), grad.Matrices, a)
	}
}

// back adds the loss's share of the point's gradients to that of the two differentiable gradients.
func (c call) back(members *G.Node, point, out, grad []*G.Node) []*G.Node {
	grads := make([]*G.Node, len(point))
	if grad[0] != nil {
		grads[0] = alg.ScaleEach(alg.Scale(2, grad[0]), out[2])
		if len(point) > 1 {
			grads[1] = alg.ScaleEach(grad[0], out[3])
		}
	}

	along := slices.Clone(grad[2:])
	if !slices.ContainsFunc(along, func(x *G.Node) bool { return x != nil }) {
		return grads
	}

	results := make([]op.Result, len(point))
	for i, x := range point {
		results[i] = op.Result{Shape: x.Shape()}
		if along[i] == nil {
			along[i] = op.Fill(x, 0)
		}
	}

	def := op.Def{Name: "curvature", Results: results, Run: c.curvature}
	for i, product := range op.Apply(def, slices.Concat(point, along, []*G.Node{members})...) {
		if grads[i] != nil {
			product = alg.Add(grads[i], product)
		}
		grads[i] = product
	}
	return grads
}

// curvature is the change of (2GA, the vector's gradient) along (Y/2, y). Its operands are the point, the direction (Y,
// y) and the members.
func (c call) curvature(out, in [][]float64) error {
	s := work.Borrow()
	defer s.Release()

	point, along := pairOf(in[:len(out)]), pairOf(in[len(out):2*len(out)])
	offsets := c.offsets(s.Floats(c.problems), point, along)
	like := func() pair { return pair{s.Floats(len(point[0])), s.Floats(len(point[1]))} }
	moved, gradient := like(), like()
	loss, euclidean := s.Floats(c.problems), s.Floats(len(point[0]))

	shares := [2]float64{0.5, 1}
	factors := s.Floats(c.problems)
	for _, part := range out {
		clear(part)
	}

	for _, sign := range [2]float64{-1, 1} {
		for i := range out {
			copy(moved[i], point[i])
			kernel.AxpyEach(moved[i], floats.ScaleTo(factors, sign*shares[i], offsets), along[i])
		}

		c.evaluate(loss, euclidean, gradient, moved, in[len(in)-1])
		for i := range out {
			for k, offset := range offsets {
				factors[k] = sign / (2 * offset * shares[i])
			}
			kernel.AxpyEach(out[i], factors, gradient[i])
		}
	}
	return nil
}

// offsets sets how far each problem's difference goes: so that it changes the rows of the factors, each measured in its
// own unit, and the vector by a small fraction.
func (c call) offsets(offsets []float64, point, along pair) []float64 {
	const fraction = 1e-5
	entries, length := len(point[0])/c.problems, len(point[1])/c.problems

	for k := range offsets {
		square := 0.0
		for at := k * entries; at < (k+1)*entries; at += c.dim {
			row, change := point[0][at:][:c.dim], along[0][at:][:c.dim]
			square += batch.Dot(change, change) / batch.Dot(row, row)
		}

		if length > 0 {
			vector, change := point[1][k*length:][:length], along[1][k*length:][:length]
			square += batch.Dot(change, change) / max(batch.Dot(vector, vector), 1)
		}
		offsets[k] = fraction / max(math.Sqrt(square), 1e-150)
	}
	return offsets
}
