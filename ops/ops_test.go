package ops_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// evaluate gives f(x), and the gradient of its entries' sum under the weights, or of their plain sum.
func evaluate(f func(*G.Node) (*G.Node, error), x, weights []float64) (value, gradient []float64, err error) {
	d := int(math.Sqrt(float64(len(x))))
	program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
		input := op.Input(g, x, d, d)
		y := must(f(input))
		loss := y
		if weights != nil {
			loss = alg.Hadamard(y, op.Input(g, weights, d, d))
		}
		return []*G.Node{y, graph.Grad(loss, input)[0]}
	})
	if err != nil {
		return nil, nil, err
	}
	out, err := program.Run()
	if err != nil {
		return nil, nil, err
	}
	return out[0], out[1], nil
}

func vectorsOf(x *G.Node) (*G.Node, error) {
	_, vectors, err := ops.SymEig(x)
	return vectors, err
}

func TestGradientsAtRepeatedEigenvalues(t *testing.T) {
	for _, moved := range []float64{0, 1e-13} {
		x := []float64{9, 0, 0, 0, 9 + moved, 0, 0, 0, 9}
		for name, want := range map[string]float64{
			"Sqrtm": 1.0 / 6, "Logm": 1.0 / 9, "InvSqrtm": -1.0 / 54, "Expm": math.Exp(9),
		} {
			_, gradient, err := evaluate(functions[name], x, nil)
			require.NoError(t, err)
			assert.InEpsilonSlice(t, slices.Repeat([]float64{want}, 9), gradient, 1e-12, name)
		}
		_, gradient, err := evaluate(vectorsOf, x, []float64{1, 2, 3, 4, 5, 6, 7, 8, 9})
		require.NoError(t, err)
		for _, v := range gradient {
			assert.False(t, math.IsNaN(v) || math.IsInf(v, 0))
		}
	}
}

func TestGradientHasTheEigenvectorTerm(t *testing.T) {
	fromSymEig := func(x *G.Node) (*G.Node, error) {
		values, u, err := ops.SymEig(x)
		return alg.Mul(u, alg.ScaleEach(alg.Log(values), alg.Transpose(u))), err
	}
	for _, logm := range []func(*G.Node) (*G.Node, error){ops.Logm, fromSymEig} {
		_, gradient, err := evaluate(logm, []float64{1, 0, 0, 4}, []float64{0, 1, 1, 0})
		require.NoError(t, err)
		assert.InDeltaSlice(t, []float64{0, math.Log(4) / 3, math.Log(4) / 3, 0}, gradient, 1e-15)
	}
}

func TestOneByOneMatrices(t *testing.T) {
	value, gradient, err := evaluate(ops.Sqrtm, []float64{9}, nil)
	require.NoError(t, err)
	assert.Equal(t, []float64{3}, value)
	assert.InDelta(t, 1.0/6, gradient[0], 1e-16)
}

func TestNonFiniteEntryIsNamed(t *testing.T) {
	for _, bad := range []float64{math.NaN(), math.Inf(1)} {
		for _, f := range []func(*G.Node) (*G.Node, error){ops.Expm, ops.Logm, ops.Sqrtm, ops.InvSqrtm, vectorsOf} {
			_, _, err := evaluate(f, []float64{2, bad, bad, 2}, nil)
			require.ErrorIs(t, err, fault.ErrInput)
			assert.ErrorContains(t, err, "row 1, column 2")
		}
	}
}

func TestOutsideTheDomain(t *testing.T) {
	_, _, err := evaluate(ops.Logm, []float64{1, 2, 2, 1}, nil)
	assert.ErrorContains(t, err, "eigenvalue -1")
	_, err = ops.Sqrtm(op.Input(G.NewGraph(), make([]float64, 6), 2, 3))
	assert.ErrorContains(t, err, "not a square matrix")
}

func TestFunctionsSatisfyTheirIdentities(t *testing.T) {
	for _, scale := range []float64{1e-26, 1, 1e20} {
		o := &operands{n: 3, d: 7, random: rand.New(rand.NewPCG(3, 4))}
		program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
			o.g = g
			x := o.spd(scale, 3*scale, 1e-3*scale, scale, 40*scale)
			root, log := must(ops.Sqrtm(x)), must(ops.Logm(x))
			values, u, err := ops.SymEig(x)
			return []*G.Node{
				alg.Mul(root, root),
				alg.Mul(x, alg.Mul(root, must(ops.InvSqrtm(x)))),
				must(ops.Expm(log)),
				alg.Expm(log),
				alg.Mul(must(u, err), alg.ScaleEach(values, alg.Transpose(u))),
			}
		})
		require.NoError(t, err)
		out, err := program.Run()
		require.NoError(t, err)
		for i, got := range out {
			assert.InDeltaSlice(t, o.data[0], got, 1e-11*scale, "identity %d at scale %g", i, scale)
		}
	}
}

// Gorgonia's own Grad and machine take the ops as they are, run after run.
func TestInAPlainGraph(t *testing.T) {
	g := G.NewGraph()
	x := op.Input(g, []float64{2, 1, 1, 2}, 2, 2)
	log := must(ops.Logm(must(ops.Sqrtm(x))))
	grads, err := G.Grad(must(G.Sum(must(G.Add(log, log)))), x)
	require.NoError(t, err)
	var gradient G.Value
	G.Read(grads[0], &gradient)
	machine := G.NewTapeMachine(g)
	defer machine.Close()
	for range 3 {
		machine.Reset()
		require.NoError(t, machine.RunAll())
		// The sum of log X's entries is twice the logarithm of the eigenvalue 3, whose vector is (1, 1).
		assert.InDeltaSlice(t, slices.Repeat([]float64{1.0 / 3}, 4), gradient.Data(), 1e-14)
	}
}
