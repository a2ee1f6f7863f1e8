package formula_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/formula"
	"github.com/spdopt/spdopt/internal/tape/tapetest"
	"github.com/spdopt/spdopt/ops/op"
)

// evaluate returns the expressions' values after the text, for each pair of x and y, having checked that a tape agrees.
func evaluate(t *testing.T, pairs []float64, text string, expressions ...string) []float64 {
	var table *G.Node
	program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
		s := formula.New(len(pairs)/2, formula.Constants{"two": 2})
		s.Set(op.Input(g, pairs, len(pairs)/2, 2), "x", "y")
		s.Set(op.Input(g, []float64{10}, 1), "shared")
		s.Do(text)
		table = s.Table(expressions...)
		return []*G.Node{table}
	})
	require.NoError(t, err)

	out, err := program.Run()
	require.NoError(t, err)
	assert.InDeltaSlice(t, out[0], tapetest.Run(t, table)[0], 1e-12)
	return out[0]
}

func TestAFormulaMeansWhatItWouldInGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var pairs, want []float64
	for range 150 { // more than are taken together
		x, y := random.NormFloat64(), random.ExpFloat64()
		pairs = append(pairs, x, y)

		z := -x/2 + y*(x-1)/y + 10
		if x > 0 && y <= 1 {
			z *= math.Pow(y, x)
		} else if !(x >= -1) || y == 7 {
			z = math.Abs(x)
			x = min(max(x, -1.5), y, 0.5)
		}
		want = append(want, z, x, math.Tanh(z)+1/(1+math.Exp(-x))-math.Sqrt(y)*math.Log(y), x/math.Sqrt(1+x*x))
	}

	got := evaluate(t, pairs, `
		z = -x/two + y*(x - 1)/y + shared
		if x > 0 && y <= 1 {
			z *= pow(y, x)
		} else if !(x >= -1) || y == 7 {
			z = abs(x)
			x = min(clip(x, -1.5, y), 0.5, 3)
		}
	`, "z", "x", "tanh(z) + sigmoid(x) - sqrt(y)*log(y)", "squash(x)")
	assert.InDeltaSlice(t, want, got, 1e-12)
}

func TestHypotNeitherOverflowsNorUnderflows(t *testing.T) {
	got := evaluate(t, []float64{3e200, 4e200, 4e-200, 3e-200, 0, 2}, "z = hypot(x, y)", "z")
	assert.InEpsilonSlice(t, []float64{5e200, 5e-200, 2}, got, 1e-15)
	assert.Equal(t, []float64{0}, evaluate(t, []float64{0, 0}, "z = hypot(x, y)", "z"))
}

func TestWhatIsNotChosenHasNoEffect(t *testing.T) {
	got := evaluate(t, []float64{0, math.NaN(), 4, math.Inf(1), 4, 1}, `
		z = 1
		if x != 0 && finite(y) {
			z = y / x
		}
	`, "z")
	assert.Equal(t, []float64{1, 1, 0.25}, got)
}

func TestFaultsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"z = x + w":                    "has w",
		"z = sin(x)":                   "calls sin",
		"z = x +":                      "cannot be read",
		"z := x":                       "assigns",
		"for x > 0 {}":                 "statement",
		"if x > 0 { w = 1 }\n z = w+x": "has w",
	} {
		_, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
			s := formula.New(1, nil)
			s.Set(op.Input(g, []float64{1}, 1), "x")
			s.Do(text)
			return []*G.Node{s.Get("z")}
		})
		assert.ErrorContains(t, err, want, text)
	}
}
