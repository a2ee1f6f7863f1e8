package tasks_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/tasks"
)

// assertDerivatives holds a problem's gradient, and its Hessian if it has one, to central differences.
func assertDerivatives(t *testing.T, p tasks.Problem, x []float64, name string) {
	const h = 1e-6
	random, direction := rand.New(rand.NewPCG(1, 2)), make([]float64, len(x))
	for i := range direction {
		direction[i] = random.NormFloat64()
	}
	batch.Symmetrize(p.View(direction).Matrices, p.View(direction).Matrices)
	at := func(t float64) (float64, []float64) {
		gradient := make([]float64, len(x))
		return p.Full(p.View(floats.AddScaledTo(make([]float64, len(x)), x, t, direction)), p.View(gradient)), gradient
	}
	_, gradient := at(0)
	ahead, gradientAhead := at(h)
	behind, gradientBehind := at(-h)
	assert.InDelta(t, (ahead-behind)/(2*h), floats.Dot(gradient, direction), 1e-6*(1+floats.Norm(gradient, 2)), name)
	if p.Hessian != nil {
		p.Hessian(p.View(x), p.View(direction), p.View(gradient))
		floats.Sub(gradientAhead, gradientBehind)
		floats.Scale(0.5/h, gradientAhead)
		assert.InDeltaSlice(t, gradientAhead, gradient, 1e-6*(1+floats.Norm(gradient, 2)), "the Hessian of %s", name)
	}
}

func TestAFormulaOfSamplesMatricesAndAVector(t *testing.T) {
	rows := mat.NewDense(4, 2, []float64{1, 2, -1, 0.5, 3, -2, 0, 1})
	p, err := tasks.Formula{Dim: 2, Matrices: 2, Vector: 2, Rows: rows, Batch: 3,
		Loss: func(t tasks.Terms) (*G.Node, error) {
			shifts := alg.Mul(t.Rows, alg.Reshape(t.Vector, 2, 1))
			fit := alg.Hadamard(alg.Tanh(shifts),
				alg.Log(alg.Quadratic(t.Rows, G.Must(ops.Inverse(alg.Index(t.Matrices, 0))))))
			return alg.Add(alg.Mean(fit), alg.Sum(G.Must(ops.LogDet(t.Matrices)))), nil
		}}.Problem()
	require.NoError(t, err)
	require.NotNil(t, p.Hessian)
	x := []float64{2, 0.5, 0.5, 1, 1, 0, 0, 1, 0.3, -0.2}
	assertDerivatives(t, p, x, "the formula")
	mean := 0.0
	for key := range uint64(4000) {
		mean += p.Draw(key)(p.View(x), tasks.Point{}) / 4000
	}
	assert.InDelta(t, p.Full(p.View(x), tasks.Point{}), mean, 0.03)
	assert.NotEqual(t, p.Draw(1)(p.View(x), tasks.Point{}), p.Draw(2)(p.View(x), tasks.Point{}))
}

func TestGorgoniasOpsInAnExpressionAreRightOrRefusedByName(t *testing.T) {
	vector := func(m *G.Node) *G.Node { return G.Must(G.Mul(m, op.Input(m.Graph(), []float64{1, 2}, 2))) }
	with := func(f func(a, b *G.Node) (*G.Node, error)) func(*G.Node) (*G.Node, error) {
		return func(m *G.Node) (*G.Node, error) { return f(m, G.Must(G.Exp(m))) }
	}
	cases := map[string]func(m *G.Node) (*G.Node, error){
		"Abs": G.Abs, "Sin": G.Sin, "Cos": G.Cos, "Exp": G.Exp, "Log": G.Log,
		"Log2": G.Log2, "Log1p": G.Log1p, "Expm1": G.Expm1,
		"Neg": G.Neg, "Square": G.Square, "Cube": G.Cube, "Sqrt": G.Sqrt,
		"InverseSqrt": G.InverseSqrt, "Inverse": G.Inverse,
		"Tanh": G.Tanh, "Sigmoid": G.Sigmoid, "Softplus": G.Softplus, "Rectify": G.Rectify,
		"Mish": G.Mish, "DiagFlat": G.DiagFlat,
		"Add": with(G.Add), "Sub": with(G.Sub), "Mul": with(G.Mul), "Pow": with(G.Pow),
		"HadamardProd": with(G.HadamardProd),
		"HadamardDiv":  with(G.HadamardDiv), "MaxBetween": with(G.MaxBetween), "MinBetween": with(G.MinBetween),
		"Transpose": func(m *G.Node) (*G.Node, error) { return G.Transpose(m) },
		"Reshape":   func(m *G.Node) (*G.Node, error) { return G.Reshape(m, []int{4}) },
		"Slice":     func(m *G.Node) (*G.Node, error) { return G.Slice(m, nil, G.S(1)) },
		"Concat":    func(m *G.Node) (*G.Node, error) { return G.Concat(1, m, G.Must(G.Exp(m))) },
		"Sum":       func(m *G.Node) (*G.Node, error) { return G.Sum(m, 0) },
		"Mean":      func(m *G.Node) (*G.Node, error) { return G.Mean(m, 1) },
		"Max":       func(m *G.Node) (*G.Node, error) { return G.Max(m, 1) },
		"Norm":      func(m *G.Node) (*G.Node, error) { return G.Norm(m, 1, 2) },
		"SoftMax":   func(m *G.Node) (*G.Node, error) { return G.SoftMax(m) },
		"LogSumExp": func(m *G.Node) (*G.Node, error) { return G.LogSumExp(m, 1) },
		"Broadcast": func(m *G.Node) (*G.Node, error) { return G.BroadcastAdd(m, vector(m), nil, []byte{0}) },
		"Div":       func(m *G.Node) (*G.Node, error) { return G.Div(m, G.Must(G.Sum(m))) },
		"Dot":       func(m *G.Node) (*G.Node, error) { return G.Mul(vector(m), vector(G.Must(G.Exp(m)))) },
		"OuterProd": func(m *G.Node) (*G.Node, error) { return G.OuterProd(vector(m), vector(G.Must(G.Exp(m)))) },
	}
	var refused []string
	for name, f := range cases {
		p, err := tasks.Expression(2, func(m *G.Node) (*G.Node, error) {
			y, err := f(m)
			if err != nil {
				return nil, err
			}
			weights := []float64{1, 2, 3, 4, -1, 0.5, 2, -3, 1, 1, 2, 0, 3, 1, -2, 1}[:max(1, y.Shape().TotalSize())]
			return alg.Sum(alg.Hadamard(y, op.Input(m.Graph(), weights, y.Shape()...))), nil
		})
		if err != nil {
			refused = append(refused, name)
			continue
		}
		assertDerivatives(t, p, []float64{2, 0.5, 0.5, 1}, name)
	}
	assert.ElementsMatch(t, []string{"DiagFlat", "LogSumExp"}, refused, "Gorgonia cannot build these")
}
