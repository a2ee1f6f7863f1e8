package paper

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// Nodes builds tr(RCR') and 2·sym(RCA), for R = MA − I.
func (p Nearness) Nodes(m *G.Node, slot *Slot) (loss, grad *G.Node) {
	n, d := m.Shape()[0], m.Shape()[1]
	a := alg.Take(op.Input(m.Graph(), p.a.Data, p.a.N, d, d), slot.Members)
	a = op.View(a, 0, op.Result{Shape: m.Shape(), Symmetric: true})

	fill := func(dst []float64) { copy(dst, slot.Current().(Nearness).moment.Data) }
	moment := op.Apply(op.Def{
		Name: "second moment", Constant: true, Results: []op.Result{{Shape: []int{d, d}, Symmetric: true}},
		Run: func(out, _ [][]float64) error {
			fill(out[0])
			return nil
		},
		Emit: func(in []emit.Matrix) []emit.Matrix {
			b := in[0].Builder()
			return b.Once(slot.Key, func() []emit.Matrix { return []emit.Matrix{b.Feed(d, d, fill)} })
		},
	}, slot.Members)[0]

	minusOne := op.Input(m.Graph(), slices.Repeat([]float64{-1}, n), n)
	residual := alg.AddIdentity(minusOne, alg.Mul(m, a))
	weighted := alg.Mul(residual, moment)
	grad = alg.Scale(2, alg.Sym(alg.Mul(weighted, a)))
	return alg.WithGradient(alg.Dot(residual, weighted), m, grad), grad
}
