package graph

import (
	"math"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// Grad builds the gradient of the sum of loss's entries with respect to each target.
//
// Unlike gorgonia.Grad, it may be called any number of times on one graph, so also on a gradient; its targets may
// be any nodes; a target that the loss does not depend on gets zeros; and it is right for OuterProd, Log2 and InverseSqrt. It panics
// with an error if an op on the way has no derivative.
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
	switch name, operands := x.Op().String(), op.Operands(x); {
	case op.Defined(x):
	case name == "log2":
		return []*G.Node{alg.Divide(grad, alg.Scale(math.Ln2, operands[0]))}
	case name == "invSqrt":
		return []*G.Node{alg.Divide(alg.Hadamard(grad, x), alg.Scale(-2, operands[0]))}
	case strings.Contains(name, "⊗"):
		column := func(v *G.Node) *G.Node { return alg.Reshape(v, v.Shape().TotalSize(), 1) }
		return []*G.Node{alg.Mul(grad, column(operands[1])), alg.Mul(alg.Transpose(grad), column(operands[0]))}
	}
	return op.OwnRule(x, grad)
}
