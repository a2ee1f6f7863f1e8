package graph

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

func TestTheMachineGetsEveryOpOnlyIfUnfused(t *testing.T) {
	const ops = 20
	for setting, nodes := range map[string]int{"": 1, "1": ops} {
		t.Setenv("SPDOPT_UNFUSED", setting)
		program, err := Compile(func(g *G.ExprGraph) []*G.Node {
			x := op.Input(g, []float64{1})
			for range ops {
				x = alg.Shift(1, x)
			}
			return []*G.Node{x}
		})
		require.NoError(t, err)
		assert.Len(t, program.loaded.Graph.AllNodes(), 1+nodes, "with the input")

		out, err := program.Run()
		require.NoError(t, err)
		assert.Equal(t, [][]float64{{1 + ops}}, out)
	}
}

// If a later Gorgonia moves its tape, programs stay right but lose their speed on several cores.
func TestTheMachinesTapeIsFound(t *testing.T) {
	g := G.NewGraph()
	alg.Shift(1, op.Input(g, []float64{1}))
	machine := G.NewTapeMachine(g)

	fallback := func() error { return errors.New("the tape was not found") }
	assert.NoError(t, onThisGoroutine(machine.Run, fallback, machine.Prog())())
}
