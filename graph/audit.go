package graph

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// Audit checks the gradient of each of Gorgonia's own ops between the targets and y against finite differences, on
// random operands of the same shapes. Its error names the first that is wrong.
func Audit(y *G.Node, targets ...*G.Node) error {
	a := audit{targets: targets, varies: map[*G.Node]bool{}, checked: map[string]bool{}}
	return a.visit(y)
}

type audit struct {
	targets []*G.Node
	varies  map[*G.Node]bool // whether each node seen so far depends on a target
	checked map[string]bool  // the ops, each with its shapes and the operands that vary
}

func (a audit) visit(x *G.Node) error {
	if _, seen := a.varies[x]; seen {
		return nil
	}
	a.varies[x] = slices.Contains(a.targets, x)

	operands := op.Operands(x)
	moving := make([]bool, len(operands))
	for i, operand := range operands {
		if err := a.visit(operand); err != nil {
			return err
		}
		rule, ok := x.Op().(G.SDOp)
		moving[i] = a.varies[operand] && (!ok || rule.DiffWRT(len(operands))[i])
	}
	if !slices.Contains(moving, true) {
		return nil
	}
	a.varies[x] = true

	key := fmt.Sprint(op.Describe(x), moving)
	if op.Defined(x) || a.checked[key] {
		return nil
	}
	a.checked[key] = true
	return auditOp(x, moving)
}

func auditOp(x *G.Node, moving []bool) error {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(like *G.Node) []float64 {
		data := make([]float64, num.Count(like.Shape()))
		for i := range data {
			data[i] = 0.2 + 0.6*random.Float64()
		}
		return data
	}

	var data [][]float64
	program, err := Compile(func(g *G.ExprGraph) []*G.Node {
		operands := op.Operands(x)
		var targets []*G.Node
		for i, operand := range operands {
			values := draw(operand)
			if !moving[i] && operand.IsScalar() { // it may be a count or an exponent
				values = valueOf(operand)
			}
			operands[i] = op.Input(g, values, operand.Shape()...)
			if moving[i] {
				data, targets = append(data, values), append(targets, operands[i])
			}
		}

		y := G.Must(G.ApplyOp(x.Op(), operands...))
		total := alg.Sum(alg.Hadamard(y, op.Input(g, draw(y), y.Shape()...)))
		return append([]*G.Node{total}, Grad(total, targets...)...)
	})
	if err != nil {
		// An op such as Repeat takes its shape from the nodes around it, and cannot be set apart.
		return nil //nolint:nilerr // as said above
	}

	for i := 0; err == nil && i < len(data); i++ {
		err = compareSlopes(program, i+1, data[i], random)
	}
	if err != nil {
		const text = "Gorgonia's gradient of %s cannot be used (%w); write that part with the package alg"
		return fmt.Errorf(text, op.Describe(x), err) //nolint:staticcheck // it begins with a name
	}
	return nil
}

func valueOf(x *G.Node) []float64 {
	lowered, err := op.Lower([]*G.Node{x})
	if err == nil {
		err = lowered.Run()
	}
	if err != nil {
		panic(err)
	}
	return lowered.Outputs[0]
}

// compareSlopes tests an output, the gradient of the first one with respect to x, along a random direction.
func compareSlopes(program *Program, output int, x []float64, random *rand.Rand) error {
	const h = 1e-7
	direction, before := make([]float64, len(x)), slices.Clone(x)
	for i := range direction {
		direction[i] = random.Float64() - 0.5
	}

	var value [3]float64
	var slope, size float64
	for i, t := range [3]float64{-h, h, 0} {
		floats.AddScaledTo(x, before, t, direction)
		out, err := program.Run()
		if err != nil {
			return err
		}
		value[i] = out[0][0]
		slope, size = floats.Dot(out[output], direction), floats.Norm(out[output], 2)
	}

	measured := (value[1] - value[0]) / (2 * h)
	allowed := 1e-3*size + 1e-7*math.Abs(value[2]) // the second term is for rounding in the difference
	if math.Abs(measured-slope) > allowed {
		return fmt.Errorf("it gives the slope %.3g for %.3g", slope, measured)
	}
	return nil
}
