package graph

import (
	"math"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// Grad builds the gradient of the sum of loss's entries with respect to each target.
//
// Unlike gorgonia.Grad, it may be called any number of times on one graph, so also on a gradient; its targets may be
// any nodes; a target that the loss does not depend on gets zeros; and it is right for OuterProd, Log2 and InverseSqrt.
// It panics with an error if an op on the way has no derivative.
func Grad(loss *G.Node, targets ...*G.Node) []*G.Node {
	grads := op.Backward(mended, []*G.Node{loss}, []*G.Node{op.Fill(loss, 1)}, targets)
	for i, x := range targets {
		if grads[i] == nil {
			grads[i] = op.Fill(x, 0)
		}
	}
	return grads
}

// mended is each op's own rule, but for those of Gorgonia's that are wrong.
func mended(x, grad *G.Node) []*G.Node {
	for _, m := range mends() {
		if x.Op() == m.op {
			return m.rule(x, grad)
		}
	}
	return op.OwnRule(x, grad)
}

// A mend is the right rule for one of Gorgonia's ops.
type mend struct {
	op   G.Op
	rule op.Rule
}

// mends learns the ops, whose types Gorgonia does not export, by building each once. They are plain values, so equal
// wherever they do the same, and differ between a scalar operand and a tensor.
var mends = sync.OnceValue(func() []mend {
	g := G.NewGraph()
	scalar, vector := op.Input(g, []float64{1}), op.Input(g, []float64{1, 1}, 2)

	return []mend{
		{G.Must(G.Log2(scalar)).Op(), log2Rule},
		{G.Must(G.Log2(vector)).Op(), log2Rule},
		{G.Must(G.InverseSqrt(scalar)).Op(), inverseSqrtRule},
		{G.Must(G.InverseSqrt(vector)).Op(), inverseSqrtRule},
		{G.Must(G.OuterProd(vector, vector)).Op(), outerProdRule},
	}
})

// log2Rule is for y = log₂ x, with dy/dx = 1/(x ln 2).
func log2Rule(y, grad *G.Node) []*G.Node {
	x := op.Operands(y)[0]
	return []*G.Node{alg.Divide(grad, alg.Scale(math.Ln2, x))}
}

// inverseSqrtRule is for y = 1/√x, with dy/dx = −y/2x.
func inverseSqrtRule(y, grad *G.Node) []*G.Node {
	x := op.Operands(y)[0]
	return []*G.Node{alg.Divide(alg.Hadamard(grad, y), alg.Scale(-2, x))}
}

// outerProdRule is for Y = ab', whose gradient G gives Gb for a and G'a for b.
func outerProdRule(y, grad *G.Node) []*G.Node {
	column := func(v *G.Node) *G.Node { return alg.Reshape(v, v.Shape().TotalSize(), 1) }
	operands := op.Operands(y)
	return []*G.Node{alg.Mul(grad, column(operands[1])), alg.Mul(alg.Transpose(grad), column(operands[0]))}
}
