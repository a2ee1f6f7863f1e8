package ops_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/tape"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/internal/tape/tapetest"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// Every op that has instructions gives on a tape what it gives on the CPU, and so does its gradient. The sizes reach
// the forms for many small matrices, and those that cut up a large one.
func TestEveryOpAgainstItsInstructions(t *testing.T) {
	for name, build := range gradientCases() {
		t.Run(name, func(t *testing.T) {
			for _, size := range [][2]int{{1, 1}, {9, 3}, {2, 5}, {1, 35}} {
				o := &operands{n: size[0], d: size[1], random: rand.New(rand.NewPCG(1, 2))}
				var outputs []*G.Node
				program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
					o.g = g
					y := build(o)
					loss := alg.Sum(alg.Hadamard(y, op.Input(g, o.normals(y.Shape().TotalSize()), y.Shape()...)))
					outputs = append(graph.Grad(loss, o.nodes...), y)
					return outputs
				})
				require.NoError(t, err)

				refusal := refusalOf(outputs)
				if reason := withoutInstructions(name, o.d, program.Ops()); reason != "" {
					require.ErrorContains(t, refusal, reason)
					continue
				}
				require.NoError(t, refusal)

				want, err := program.Run()
				require.NoError(t, err)
				for i, got := range tapetest.Run(t, outputs...) {
					scale := 1 + floats.Norm(want[i], math.Inf(1))
					require.InDeltaSlice(t, want[i], got, 1e-11*scale, "output %d, %d matrices of size %d", i, o.n, o.d)
				}
			}
		})
	}
}

func refusalOf(outputs []*G.Node) (err error) {
	defer op.Recover(&err)
	b := emit.New()
	for _, x := range outputs {
		op.Emit(b, x)
	}
	return nil
}

// withoutInstructions says why a case cannot run on a GPU, if it cannot.
func withoutInstructions(name string, d int, ops []string) string {
	switch {
	case slices.Contains(ops, "eigensystem") && d > tape.MaxFactor:
		return "only up to d = 32"
	case strings.HasPrefix(name, "Funm"), strings.Contains(name, "built-in"):
		return "it has no instructions"
	case name == "Expm by products":
		return "alg.Bound"
	}
	return ""
}

// These ops are constants, or have a gradient that is not their derivative.
func TestConstantOpsAgainstTheirInstructions(t *testing.T) {
	for _, size := range [][2]int{{1, 1}, {9, 3}, {2, 70}} {
		o := &operands{n: size[0], d: size[1], random: rand.New(rand.NewPCG(1, 2))}
		var outputs []*G.Node
		program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
			o.g = g
			x := o.square()
			outputs = []*G.Node{
				alg.Whitening(o.spd()),
				alg.Take(x, op.Input(g, []float64{float64(o.n - 1), 0}, 2)),
				graph.Grad(alg.Dot(alg.ClipGradient(x, 1), o.square()), x)[0],
				graph.Grad(alg.WithGradient(o.any(o.n), x, o.square()), x)[0],
				alg.Norm(alg.Scale(1e250, x)),
				alg.Norm(alg.Scale(1e-250, x)),
				alg.Bound(alg.Scale(1e250, x), 2),
				alg.Bound(alg.Scale(0, x), 2),
			}
			return outputs
		})
		require.NoError(t, err)

		want, err := program.Run()
		require.NoError(t, err)
		for i, got := range tapetest.Run(t, outputs...) {
			require.InDeltaSlice(t, want[i], got, 1e-11*floats.Norm(want[i], math.Inf(1)), "output %d, size %v", i,
				size)
		}
	}
}
