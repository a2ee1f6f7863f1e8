package graph_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/ops/op"
)

// miswritten is an op with the gradient of another.
type miswritten struct {
	G.SDOp
	other G.SDOp
}

func (m miswritten) SymDiff(operands G.Nodes, out, grad *G.Node) (G.Nodes, error) {
	return m.other.SymDiff(operands, out, grad)
}

func TestAuditNamesAnOpWhoseGradientIsWrong(t *testing.T) {
	elsewhere := op.Input(G.NewGraph(), make([]float64, 6), 2, 3)
	sin, cos := G.Must(G.Sin(elsewhere)), G.Must(G.Cos(elsewhere))
	assert.NoError(t, graph.Audit(sin, elsewhere))

	x := op.Input(G.NewGraph(), make([]float64, 6), 2, 3)
	y := G.Must(G.ApplyOp(miswritten{sin.Op().(G.SDOp), cos.Op().(G.SDOp)}, x))
	assert.ErrorContains(t, graph.Audit(y, x), `the op "sin" on shapes [(2, 3)]`)
}
