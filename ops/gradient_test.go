package ops_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/ops"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

func must(x *G.Node, err error) *G.Node {
	if err != nil {
		panic(err)
	}
	return x
}

// operands makes random inputs for n matrices of size d, and remembers them.
type operands struct {
	g      *G.ExprGraph
	random *rand.Rand
	n, d   int
	nodes  []*G.Node
	data   [][]float64
}

func (o *operands) normals(n int) []float64 {
	x := make([]float64, n)
	for i := range x {
		x[i] = o.random.NormFloat64() / math.Sqrt(float64(o.d))
	}
	return x
}

func (o *operands) input(data []float64, shape ...int) *G.Node {
	o.nodes, o.data = append(o.nodes, op.Input(o.g, data, shape...)), append(o.data, data)
	return o.nodes[len(o.nodes)-1]
}

func (o *operands) any(shape ...int) *G.Node {
	n := 1
	for _, length := range shape {
		n *= length
	}
	return o.input(o.normals(n), shape...)
}

func (o *operands) square() *G.Node { return o.any(o.n, o.d, o.d) }

// spd has the given eigenvalues, over and over, and random eigenvectors.
func (o *operands) spd(values ...float64) *G.Node {
	m := batch.Of(o.normals(o.n*o.d*o.d), o.n, o.d, o.d)
	vectors, spectrum := m.Clone(), make([]float64, o.n*o.d)
	batch.Symmetrize(m, m)
	if err := batch.SymEig(spectrum, vectors, m); err != nil {
		panic(err)
	}
	for i := range spectrum {
		spectrum[i] = 0.5 + float64(i%o.d)/2
		if values != nil {
			spectrum[i] = values[i%len(values)]
		}
	}
	batch.Spectral(m, vectors, spectrum)
	return o.input(m.Data, o.n, o.d, o.d)
}

func gradientCases() map[string]func(o *operands) *G.Node {
	cases := map[string]func(o *operands) *G.Node{
		"SymEig values": func(o *operands) *G.Node {
			values, _, err := ops.SymEig(o.spd())
			return must(values, err)
		},
		"SymEig both": func(o *operands) *G.Node {
			values, vectors, err := ops.SymEig(o.spd())
			return alg.ScaleEach(values, must(vectors, err))
		},
		"shared decomposition": func(o *operands) *G.Node {
			x := o.spd()
			return alg.Mul(must(ops.Logm(x)), must(ops.InvSqrtm(x)))
		},
		"Add":         func(o *operands) *G.Node { x := o.square(); return alg.Add(x, o.square(), x) },
		"Index":       func(o *operands) *G.Node { return alg.Index(o.square(), o.n-1) },
		"Reshape":     func(o *operands) *G.Node { return alg.Tanh(alg.Reshape(o.square(), o.n*o.d, o.d)) },
		"Scale":       func(o *operands) *G.Node { return alg.Shift(2, alg.Scale(-3, o.square())) },
		"Hadamard":    func(o *operands) *G.Node { return alg.Hadamard(o.square(), o.square()) },
		"Divide":      func(o *operands) *G.Node { return alg.Divide(o.square(), alg.Exp(o.square())) },
		"ScaleEach":   func(o *operands) *G.Node { return alg.ScaleEach(o.any(o.n), o.square()) },
		"Mix":         func(o *operands) *G.Node { return alg.Mix(o.any(o.n), o.square(), o.any(o.n), o.square()) },
		"Trace":       func(o *operands) *G.Node { return alg.Trace(o.square()) },
		"AddIdentity": func(o *operands) *G.Node { return alg.AddIdentity(o.any(o.n), o.square()) },
		"Norm":        func(o *operands) *G.Node { return alg.Norm(o.square()) },
		"Choose": func(o *operands) *G.Node {
			flags := op.Input(o.g, slices.Repeat([]float64{2, 0, -1}, o.n)[:o.n], o.n)
			return alg.Add(alg.Choose(flags, o.square(), o.square()), alg.Choose(flags, nil, o.square()))
		},
		"Dot":        func(o *operands) *G.Node { return alg.Dot(o.square(), o.square()) },
		"Log":        func(o *operands) *G.Node { return alg.Log(alg.Sigmoid(o.square())) },
		"Sym":        func(o *operands) *G.Node { return alg.Sym(o.square()) },
		"Transpose":  func(o *operands) *G.Node { return alg.Tanh(alg.Transpose(o.any(o.n, 2, o.d))) },
		"Mul":        func(o *operands) *G.Node { return alg.Mul(o.any(o.n, 3, o.d), o.any(o.n, o.d, 2)) },
		"Mul shared": func(o *operands) *G.Node { return alg.Mul(alg.Mul(o.any(2, o.d), o.square()), o.any(o.d, 3)) },
		"Mul transposed": func(o *operands) *G.Node {
			return alg.Mul(alg.Transpose(o.any(o.n, o.d, 3)), alg.Transpose(o.any(2, o.d)))
		},
		"Gram":              func(o *operands) *G.Node { return alg.Gram(o.any(o.n, o.d, 3)) },
		"Congruence":        func(o *operands) *G.Node { return alg.Congruence(o.square(), o.square()) },
		"Congruence shared": func(o *operands) *G.Node { return alg.Congruence(o.square(), o.any(o.d, 1)) },
		"Congruence of one": func(o *operands) *G.Node { return alg.Congruence(o.any(o.d, o.d), o.any(o.n, o.d, 2)) },
		"Quadratic":         func(o *operands) *G.Node { return alg.Quadratic(o.any(o.n, o.d), o.any(o.d, o.d)) },
		"Solve":             func(o *operands) *G.Node { return must(ops.Solve(o.spd(), o.any(o.d, 2))) },
		"Bound":             func(o *operands) *G.Node { return alg.Bound(alg.Scale(3, o.square()), 2) },
		"Expm by products":  func(o *operands) *G.Node { return alg.Expm(o.square()) },
		"LSTM": func(o *operands) *G.Node {
			return alg.Hadamard(alg.LSTM(o.any(4, o.n, o.d, o.d), o.any(4, o.n, o.d, o.d), o.square()))
		},
		"LSTM cell alone": func(o *operands) *G.Node {
			c, _ := alg.LSTM(o.any(4, o.n, o.d, o.d), o.any(4, o.n, o.d, o.d), o.square())
			return c
		},
		"Expm of a bounded step": func(o *operands) *G.Node { return alg.Expm(alg.Bound(alg.Scale(3, o.square()), 4)) },
		"MatrixLSTM": func(o *operands) *G.Node {
			return alg.Hadamard(alg.MatrixLSTM(o.any(4, o.d, o.d), o.any(4, o.d, o.d), o.square(), o.square(),
				o.square()))
		},
		"one node feeding two built-in ops": func(o *operands) *G.Node {
			x := o.square()
			h := must(G.Add(x, x))
			return must(G.HadamardProd(must(G.Tanh(h)), alg.Hadamard(x, must(G.Neg(h)))))
		},
	}
	all := maps.Clone(functions)
	maps.Copy(all, moreFunctions)
	for name, f := range all {
		cases[name] = func(o *operands) *G.Node { return must(f(o.spd())) }
		cases[name+" at I"] = func(o *operands) *G.Node { return must(f(o.spd(1))) }
		cases[name+" at near ties"] = func(o *operands) *G.Node { return must(f(o.spd(2, 2+1e-13, 2+1e-7, 0.3, 0.3))) }
	}
	return cases
}

var functions = map[string]func(*G.Node) (*G.Node, error){
	"Expm": ops.Expm, "Logm": ops.Logm, "Sqrtm": ops.Sqrtm, "InvSqrtm": ops.InvSqrtm,
}

// moreFunctions are the other functions of one positive definite matrix.
var moreFunctions = map[string]func(*G.Node) (*G.Node, error){
	"LogDet": ops.LogDet, "Inverse": ops.Inverse, "Cholesky": ops.Cholesky,
	"Powm": func(x *G.Node) (*G.Node, error) { return ops.Powm(x, -1.7) },
	"Funm": func(x *G.Node) (*G.Node, error) {
		return ops.Funm(x, ops.Function{
			Value: math.Sin, Derivative: math.Cos, Second: func(v float64) float64 { return -math.Sin(v) },
		})
	},
}

// once lists the cases that can be differentiated only once: the fused ops of the learned optimizers.
var once = []string{"Bound", "Expm by products", "LSTM", "LSTM cell alone", "Expm of a bounded step", "MatrixLSTM"}

// Each case's gradient, along a random functional, is itself a case.
func TestSecondDerivativesAgainstFiniteDifferences(t *testing.T) {
	for _, path := range kernel.Paths() {
		for name, build := range gradientCases() {
			if slices.Contains(once, name) {
				continue
			}
			t.Run(path+"/"+name, func(t *testing.T) {
				defer kernel.Use(path)()
				for _, size := range [][2]int{{1, 1}, {3, 2}, {2, 5}, {1, 9}} {
					drawn := &operands{n: size[0], d: size[1], random: rand.New(rand.NewPCG(1, 2))}
					checkGradient(t, drawn, func(o *operands) *G.Node {
						y := build(o)
						slopes := graph.Grad(alg.Hadamard(y, o.any(y.Shape()...)), o.nodes...)
						for i, gradient := range slopes {
							slopes[i] = alg.Sum(alg.Hadamard(gradient,
								op.Input(o.g, o.normals(len(o.data[i])), gradient.Shape()...)))
						}
						return alg.Add(slopes[0], slopes[1:]...)
					})
				}
			})
		}
	}
}

func TestEveryOpAgainstFiniteDifferences(t *testing.T) {
	for _, path := range kernel.Paths() {
		for name, build := range gradientCases() {
			t.Run(path+"/"+name, func(t *testing.T) {
				defer kernel.Use(path)()
				for _, size := range [][2]int{{1, 1}, {3, 1}, {9, 2}, {1, 3}, {4, 5}, {2, 11}} {
					checkGradient(t, &operands{n: size[0], d: size[1], random: rand.New(rand.NewPCG(1, 2))}, build)
				}
			})
		}
	}
}

// checkGradient compares, for each operand, the slope of a random functional along a random direction.
func checkGradient(t *testing.T, o *operands, build func(*operands) *G.Node) {
	program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
		o.g = g
		y := build(o)
		loss := alg.Sum(alg.Hadamard(y, op.Input(g, o.normals(y.Shape().TotalSize()), y.Shape()...)))
		return append([]*G.Node{loss}, graph.Grad(loss, o.nodes...)...)
	})
	require.NoError(t, err)
	run := func() [][]float64 {
		out, err := program.Run()
		require.NoError(t, err)
		return out
	}
	for i, x := range o.data {
		const h = 1e-6
		direction, before := o.normals(len(x)), slices.Clone(x)
		slope, where := floats.Dot(run()[1+i], direction), fmt.Sprintf("operand %d, %d matrices of size %d", i, o.n,
			o.d)
		require.Equal(t, before, x, "a run changed "+where)
		floats.AddScaledTo(x, before, h, direction)
		ahead := run()[0][0]
		floats.AddScaledTo(x, before, -h, direction)
		behind := run()[0][0]
		copy(x, before)
		require.InDelta(t, (ahead-behind)/(2*h), slope, 1e-7*(1+math.Abs(slope)+math.Abs(ahead)), where)
	}
}
