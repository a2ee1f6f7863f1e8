package rules

import (
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/formula"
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
		return r, fault.Inputf("a specialist has a matrix size from 1 to %d, and no rate or ablation to set",
			memory.MaxDim)
	}
	r.Weights = slices.Concat(r.Weights, mlstmShapes(d, d),
		[]graph.Weight{{Name: "whitener", Shape: []int{d, d}}, {Name: "whitener.inverse", Shape: []int{d, d}}})
	r.State = func(d int) []op.Result {
		return append(generalLayout(d), slices.Repeat([]op.Result{{Shape: []int{d, d}, Symmetric: true}}, 4)...)
	}
	r.Move = specialistMove
	return r, nil
}

func specialistMove(in graph.Inputs) graph.Move {
	w, cells := in.Weights, in.State[generalParts:]
	n, d := in.Factor.Shape()[0], in.Factor.Shape()[1]
	in.State = in.State[:generalParts]

	whitener := op.Stop(w["whitener"])
	x := alg.Congruence(in.Gradient, whitener)
	s := formula.New(n, formula.Constants{"d": float64(d), "fadeAge": fadeAge, "tiny": tiny})
	s.Set(alg.Norm(x), "norm")
	s.Set(generalStateOf(in.State).clock, clockNumbers...)
	s.Do(`
		standard = d / max(norm, tiny)
		fade = 1 / (1 + age*age/(fadeAge*fadeAge))
		ofChange = fade * norm / d
	`)
	x = op.Stop(alg.ScaleEach(s.Get("standard"), x))
	fade := s.Get("fade")

	cl, hl := matrixCell(in)(w["l.x"], w["l.h"], x, cells[0], cells[1])
	level := alg.Reshape(alg.Congruence(hl, alg.Reshape(w["w"], d, 1)), n)
	gain := alg.Add(alg.Hadamard(fade, level), alg.ScaleEach(w["bias"], fade))

	cs, hs := matrixCell(in)(w["s.x"], w["s.h"], x, cells[2], cells[3])
	change := alg.Sub(alg.Congruence(alg.Add(hs, x), w["ws"]), x)
	change = alg.Congruence(alg.ScaleEach(s.Get("ofChange"), change), op.Stop(w["whitener.inverse"]))

	given := in // with the true gradient
	pushed := alg.Mul(change, in.Factor)
	in.Gradient = op.Stop(alg.Add(in.Gradient, change))
	in.FactorGradient = alg.Add(in.FactorGradient, pushed)
	in.Frame = alg.Add(in.Frame, alg.Sym(alg.Mul(alg.Transpose(in.Factor), pushed)))

	move := generalMove(in, guidance{whitener, gain})
	move.Descent = descentOf(given.Frame)
	move.Downhill = downhill(given, move)
	move.State = append(move.State, cl, hl, cs, hs)
	return move
}

// downhill is the fall of the loss, to first order.
func downhill(in graph.Inputs, m graph.Move) *G.Node {
	rise := alg.Add(alg.Dot(in.Frame, m.Step), alg.Scale(2, alg.Dot(in.FactorGradient, m.Shift)))
	return op.Stop(alg.Scale(-1, rise))
}

func descentOf(frame *G.Node) *G.Node {
	s := formula.New(frame.Shape()[0], formula.Constants{"tiny": tiny})
	s.Set(alg.Norm(frame), "norm")
	return op.Stop(alg.ScaleEach(s.Get("-1 / max(norm, tiny)"), frame))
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
//
// Trained, general's own weights forget how to leave a far start, and how to end a long run. For anyStart they stay as
// they are, so that all that is learned fades with the cells.
func specialistPace(d, weight int, anyStart bool) float64 {
	const large = 32

	switch {
	case weight >= len(generalRule(false).Weights):
		return min(1, large*large/float64(d*d))
	case anyStart:
		return 0
	}
	return 1
}
