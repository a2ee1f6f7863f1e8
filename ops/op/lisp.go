package op

import (
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/spdopt/spdopt/internal/num"
)

// A backwardPass is what an op's Back builds, as a small program of its own.
type backwardPass struct {
	lowered *Lowered
	grad    []float64   // of the node's value
	reads   []*G.Node   // nodes of the op's graph
	inputs  [][]float64 // where their values go
	targets []int       // the operand that each output is the gradient of
}

// DoDiff adds to the gradients of the operands, for a LispMachine.
func (o *instance) DoDiff(_ G.ExecutionContext, operands G.Nodes, out *G.Node) (err error) {
	defer Recover(&err)
	value, err := out.Grad()
	if err != nil {
		return err
	}

	// The machine asks every op, even one that has no derivative and that the cost does not depend on.
	grad := floats(value)
	if o.Constant || !slices.ContainsFunc(grad, func(v float64) bool { return v != 0 }) {
		return nil
	}

	o.running.Lock()
	defer o.running.Unlock()
	if o.backward == nil {
		o.backward = o.compileBackward()
	}

	b := o.backward
	copy(b.grad, grad)
	for i, x := range counterparts(out.Graph(), b.reads...) {
		copy(b.inputs[i], floats(x.Value()))
	}
	if err := b.lowered.Run(); err != nil {
		return err
	}

	for k, i := range b.targets {
		if err := accumulate(operands[i], b.lowered.Outputs[k]); err != nil {
			return err
		}
	}
	return nil
}

// compileBackward builds Back in a new graph, whose inputs stand for the op's operands and value.
func (o *instance) compileBackward() *backwardPass {
	g, b := G.NewGraph(), &backwardPass{grad: make([]float64, num.Count(o.shape))}

	standIns := map[*G.Node]*G.Node{}
	var standIn func(x *G.Node) *G.Node
	standIn = func(x *G.Node) *G.Node {
		if standIns[x] != nil {
			return standIns[x]
		}

		operands := Operands(x)
		if len(operands) == 0 || ours(x) == o || slices.Contains(o.operands, x) {
			data := make([]float64, num.Count(x.Shape()))
			b.reads, b.inputs = append(b.reads, x), append(b.inputs, data)
			standIns[x] = View(Input(g, data, x.Shape()...), 0, Like(x))
			return standIns[x]
		}

		// The machine may not have run any other node, so that is computed again.
		for i, operand := range operands {
			operands[i] = standIn(operand)
		}
		standIns[x] = reapply(x, operands...)
		return standIns[x]
	}
	defer redirect(o.nodes[0].Graph(), standIn)()

	var outputs []*G.Node
	for i, grad := range o.gradients(Input(g, b.grad, o.shape...)) {
		if grad != nil {
			outputs, b.targets = append(outputs, redirected(grad)), append(b.targets, i)
		}
	}

	var err error
	if b.lowered, err = Lower(outputs); err != nil {
		panic(err)
	}
	return b
}

func accumulate(x *G.Node, grad []float64) error {
	total, err := x.Grad()
	if err != nil {
		return err
	}

	if dense, ok := total.(*tensor.Dense); ok && len(grad) > 1 {
		_, err = tensor.Add(dense, wrap(grad, dense.Shape()), tensor.UseUnsafe())
		return err
	}
	floats(total)[0] += grad[0]
	return nil
}
