package rules

import (
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// fadeAge is the number of noisy steps after which the matrix cells have half their influence.
const fadeAge = 8

// specialistRule is general with the paper's two matrix LSTMs in front of it. With B the task's whitener, X
// the gradient B'GB scaled so that its entries are about 1, and f = 1/(1 + (n/8)²) after n noisy steps:
//
//	X ← X + f·(Ws'(Hs + X)Ws − X)
//	η ← η·exp(f·(b + w'Hl·w))
//
// General then steps as if that had been the gradient, and its left step begins with B. The cells buy the
// early steps. Left on, they would hold a run away from the optimum of new data.
func specialistRule(s Settings) (graph.Rule, error) {
	r, d := generalRule(false), s.Dim
	if s != (Settings{Name: s.Name, Dim: d}) || d < 1 || d > memory.MaxDim {
		return r, fault.Inputf("a specialist has a matrix size from 1 to %d, and no rate or ablation to set", memory.MaxDim)
	}
	r.Weights = slices.Concat(r.Weights, mlstmShapes(d, d),
		[]graph.Weight{{Name: "whitener", Shape: []int{d, d}}, {Name: "whitener.inverse", Shape: []int{d, d}}})
	r.State = func(d int) []op.Result {
		return append(generalState(d), slices.Repeat([]op.Result{{Shape: []int{d, d}, Symmetric: true}}, 4)...)
	}
	r.Move = specialistMove
	return r, nil
}

func specialistMove(in graph.Inputs) graph.Move {
	w, cells, d := in.Weights, in.State[stateParts:], in.Factor.Shape()[1]
	whitener := op.Stop(w["whitener"])
	x, size, fade := standardise(alg.Congruence(in.Gradient, whitener), in.State[stateClock])
	cl, hl := matrixCell(in)(w["l.x"], w["l.h"], x, cells[0], cells[1])
	cs, hs := matrixCell(in)(w["s.x"], w["s.h"], x, cells[2], cells[3])

	level := alg.Reshape(alg.Congruence(hl, alg.Reshape(w["w"], d, 1)), fade.Shape()...)
	gain := alg.Add(alg.Hadamard(fade, level), alg.ScaleEach(w["bias"], fade))
	change := alg.Add(alg.Congruence(alg.Add(hs, x), w["ws"]), alg.Scale(-1, x))
	change = alg.Congruence(alg.ScaleEach(alg.Hadamard(fade, size), change), op.Stop(w["whitener.inverse"]))

	pushed := alg.Mul(change, in.Factor)
	in.State, in.Gradient = in.State[:stateParts], op.Stop(alg.Add(in.Gradient, change))
	in.FactorGradient, in.Frame = alg.Add(in.FactorGradient, pushed), alg.Add(in.Frame, alg.Sym(alg.Mul(alg.Transpose(in.Factor), pushed)))
	move := generalMove(in, guidance{whitener, gain})
	move.State = append(move.State, cl, hl, cs, hs)
	return move
}

// standardise divides each matrix by the root mean square of its entries, which it returns too, and reads the
// cells' influence from the clock. All three are constants.
func standardise(x, clock *G.Node) (standard, size, fade *G.Node) {
	n, d := x.Shape()[0], x.Shape()[1]
	nodes := op.Apply(op.Def{
		Name: "standardise", Constant: true, Results: []op.Result{op.Like(x), {Shape: []int{n}}, {Shape: []int{n}}},
		Run: func(out, in [][]float64) error {
			for i := range n {
				age := in[1][i*clockNumbers+clockAge] / fadeAge
				out[1][i], out[2][i] = normalise(out[0][i*d*d:][:d*d], in[0][i*d*d:][:d*d])/float64(d), 1/(1+age*age)
			}
			floats.Scale(float64(d), out[0])
			return nil
		},
	}, x, clock)
	return op.Stop(nodes[0]), op.Stop(nodes[1]), op.Stop(nodes[2])
}

// SpecialistWeights returns those of general, then matrix cells that as yet do little, and the whitener B, which
// is lower triangular.
func SpecialistWeights(general []float64, whitener batch.Matrices) []float64 {
	d := whitener.Rows
	inverse, cells := batch.New(1, d, d), batch.Identity(4*gates, d)
	batch.InvertLower(inverse, whitener)
	floats.Scale(0.3, cells.Data) // multiples of I, as random gates would scramble the gradient
	w := slices.Repeat([]float64{1 / float64(d)}, d)
	return slices.Concat(general, cells.Data, batch.Identity(1, d).Data, w, []float64{0}, whitener.Data, inverse.Data)
}

// specialistPace slows the matrices of a large specialist. Adam moves all their d² entries alike, and at the full
// rate the noise in that outweighs what is learned, most of all on unseen data.
func specialistPace(d, weight int) float64 {
	const large = 32
	if weight < len(generalRule(false).Weights) {
		return 1
	}
	return min(1, large*large/float64(d*d))
}
