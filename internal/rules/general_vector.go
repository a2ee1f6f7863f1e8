package rules

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/formula"
	"github.com/spdopt/spdopt/internal/unroll"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// vectorRule steps a Euclidean part by the rule for matrices, as the off-diagonal entries of one more. That
// rule's steps are relative changes, so the vector x is measured in a unit that grows with it: √(u² + mean x²),
// where u is the size of the start's entries, or 1 if they are zero. The last part of the state holds u.
func vectorRule(matrices graph.Rule) *graph.Rule {
	move := func(in graph.Inputs) graph.Move {
		last, length := len(in.State)-1, in.Factor.Shape()[2]
		s := formula.New(in.Factor.Shape()[0], formula.Constants{"root": math.Sqrt(float64(length))})
		s.Set(alg.Norm(in.Factor), "norm")
		s.Set(in.State[last], "first")
		s.Do(vectorFormula)

		g := pack(alg.ScaleEach(s.Get("unit"), in.FactorGradient))
		packed := graph.Inputs{Weights: in.Weights, State: in.State[:last], Frame: g, Slowing: in.Slowing}
		m := unroll.InFrame(matrices).Move(packed)

		m.Shift, m.Step = alg.ScaleEach(s.Get("unit / 2"), unpack(m.Step, length)), nil
		m.Descent = alg.ScaleEach(s.Get("unit / 2"), unpack(m.Descent, length))
		m.Reach = s.Get("reach")
		m.State = append(m.State, s.Get("first"))
		return m
	}

	return &graph.Rule{
		State:   func(length int) []op.Result { return append(matrices.State(packedDim(length)), op.Result{}) },
		Move:    move,
		Guarded: true,
		Lasting: 1,
	}
}

const vectorFormula = `
	size = norm / root
	if first == 0 {
		first = size + (size == 0)
	}

	unit = hypot(first, size)

	// A step longer than the vector itself could swing it to and fro, ever further out.
	reach = min(1, root/5)
	unit *= reach
`

func packedDim(length int) int { return int(math.Sqrt(2*float64(length))) + 2 }

// offDiagonal visits the places of each entry k of n vectors in their matrices.
func offDiagonal(n, length int, visit func(k, upper, lower int)) {
	d := packedDim(length)
	for m := range n {
		for k, i, j := 0, 1, 0; k < length; k++ {
			visit(m*length+k, (m*d+j)*d+i, (m*d+i)*d+j)
			j++
			if j == i {
				i, j = i+1, 0
			}
		}
	}
}

// pack writes each vector into both triangles of a matrix of zeros.
func pack(x *G.Node) *G.Node {
	n, length := x.Shape()[0], x.Shape()[2]
	return op.Apply(op.Def{
		Name: "pack", Results: []op.Result{{Shape: []int{n, packedDim(length), packedDim(length)}, Symmetric: true}},
		Run: func(out, in [][]float64) error {
			clear(out[0])
			offDiagonal(n, length, func(k, upper, lower int) { out[0][upper], out[0][lower] = in[0][k], in[0][k] })
			return nil
		},
		Back: func(_, grad []*G.Node) []*G.Node { return []*G.Node{unpack(grad[0], length)} },
	}, x)[0]
}

// unpack is the adjoint of pack: the sum of the two triangles.
func unpack(m *G.Node, length int) *G.Node {
	n := m.Shape()[0]
	return op.Apply(op.Def{
		Name: "unpack", Results: []op.Result{{Shape: []int{n, 1, length}}},
		Run: func(out, in [][]float64) error {
			offDiagonal(n, length, func(k, upper, lower int) { out[0][k] = in[0][upper] + in[0][lower] })
			return nil
		},
		Back: func(_, grad []*G.Node) []*G.Node { return []*G.Node{pack(grad[0])} },
	}, m)[0]
}
