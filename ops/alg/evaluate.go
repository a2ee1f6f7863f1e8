package alg

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// PointFunc is a [LossFunc] for problems that may each have several matrices, which are consecutive in m,
// and a vector. Without vectors the last two arguments are empty.
type PointFunc func(loss []float64, grad, m batch.Matrices, vectorGrad, vector []float64)

// An Evaluation is the losses of some problems and their gradients.
type Evaluation struct {
	Loss           *G.Node // of shape [problems]
	Gradient       *G.Node // G, with respect to M = AA'; a constant
	FactorGradient *G.Node // GA
	VectorGradient *G.Node // nil without vectors
}

// Evaluate calls f at the matrices a a' and the vectors x, which may be nil. Both are divided equally among
// the problems. FactorGradient and VectorGradient can be differentiated: the Hessian-vector product that
// this takes is a central difference of f's gradient, good to about 1e-9 where f is smooth.
func Evaluate(problems int, a, x *G.Node, f PointFunc) Evaluation {
	e := evaluator{squareLayout("evaluate", a), problems, 0, f}
	operands := []*G.Node{a}
	results := []op.Result{{Shape: []int{problems}}, {Shape: a.Shape(), Symmetric: true}, {Shape: a.Shape(), Optional: true}}
	if x != nil {
		e.vectors, operands, results = size(x), append(operands, x), append(results, op.Result{Shape: x.Shape()})
	}
	mustFit(e.n%problems == 0 && e.vectors%problems == 0, "evaluate", operands...)
	out := op.Apply(op.Def{
		Name: "evaluate", Results: results,
		Run: func(out, in [][]float64) error {
			e.at(in[0], partOr(in, 1), out[0], out[1], out[2], partOr(out, 3))
			return nil
		},
		Back: func(out, grad []*G.Node) []*G.Node { return e.back(operands, out, grad) },
	}, operands...)
	evaluation := Evaluation{Loss: out[0], Gradient: op.Stop(out[1]), FactorGradient: out[2]}
	if op.MayBeUnused(evaluation.Gradient); x != nil {
		evaluation.VectorGradient = out[3]
	}
	return evaluation
}

func partOr(parts [][]float64, i int) []float64 {
	if i < len(parts) {
		return parts[i]
	}
	return nil
}

type evaluator struct {
	layout            // of the factors
	problems, vectors int
	f                 PointFunc
}

func (e evaluator) at(a, x, loss, grad, factorGrad, vectorGrad []float64) {
	s := work.Borrow()
	defer s.Release()
	m := e.of(s.Floats(e.size()))
	batch.MulSym(m, e.of(a), e.of(a).T())
	e.f(loss, e.of(grad), m, vectorGrad, x)
	if factorGrad != nil {
		batch.Mul(e.of(factorGrad), e.of(grad), e.of(a))
	}
}

// back adds the loss's share of the operands' gradients to that of the two differentiable gradients.
func (e evaluator) back(point, out, grad []*G.Node) []*G.Node {
	terms := make([][]*G.Node, len(point))
	if grad[0] != nil {
		terms[0] = append(terms[0], ScaleEach(Scale(2, grad[0]), out[2]))
		if len(point) > 1 {
			terms[1] = append(terms[1], ScaleEach(grad[0], out[3]))
		}
	}
	if grad[2] != nil || len(point) > 1 && grad[3] != nil {
		operands, results := point[:len(point):len(point)], make([]op.Result, len(point))
		for i, x := range point {
			along := grad[2+i]
			if along == nil {
				along = op.Fill(x, 0)
			}
			operands, results[i] = append(operands, along), op.Result{Shape: x.Shape()}
		}
		for i, product := range op.Apply(op.Def{Name: "curvature", Results: results, Run: e.curvature}, operands...) {
			terms[i] = append(terms[i], product)
		}
	}
	grads := make([]*G.Node, len(point))
	for i, list := range terms {
		if len(list) > 0 {
			grads[i] = Add(list[0], list[1:]...)
		}
	}
	return grads
}

// curvature is the change of (2GA, the vector's gradient) along (Y/2, y). Its operands are the point and
// then the direction (Y, y).
func (e evaluator) curvature(out, in [][]float64) error {
	s := work.Borrow()
	defer s.Release()
	point, along := in[:len(out)], in[len(out):]
	offsets := e.offsets(s.Floats(e.problems), point, along)
	moved := [][]float64{s.Floats(e.size()), s.Floats(e.vectors)}
	gradient := [][]float64{s.Floats(e.size()), s.Floats(e.vectors)}
	loss, grad := s.Floats(e.problems), s.Floats(e.size())
	shares := [2]float64{0.5, 1}
	addEach := func(dst, src []float64, factor func(offset float64) float64) {
		n := len(dst) / e.problems
		for k, offset := range offsets {
			batch.AddScaled(dst[k*n:][:n], factor(offset), src[k*n:][:n])
		}
	}
	for _, part := range out {
		clear(part)
	}
	for _, sign := range [2]float64{-1, 1} {
		for i := range point {
			copy(moved[i], point[i])
			addEach(moved[i], along[i], func(offset float64) float64 { return sign * offset * shares[i] })
		}
		e.at(moved[0], moved[1], loss, grad, gradient[0], gradient[1])
		for i := range point {
			addEach(out[i], gradient[i], func(offset float64) float64 { return sign / (2 * offset * shares[i]) })
		}
	}
	return nil
}

// offsets sets how far each problem's difference goes: so that it changes the rows of the factors, each
// measured in its own unit, and the vector by a small fraction.
func (e evaluator) offsets(offsets []float64, point, along [][]float64) []float64 {
	const fraction = 1e-5
	for k := range offsets {
		square := 0.0
		for i := range point {
			n := len(point[i]) / e.problems
			row, least := e.cols, 0.0
			if i > 0 {
				row, least = n, 1
			}
			for at := k * n; at < (k+1)*n; at += row {
				x, y := point[i][at:at+row], along[i][at:at+row]
				square += batch.Dot(y, y) / max(batch.Dot(x, x), least)
			}
		}
		offsets[k] = fraction / max(math.Sqrt(square), 1e-150)
	}
	return offsets
}
