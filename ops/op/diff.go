package op

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/num"
)

func (o *instance) DiffWRT(n int) []bool { return slices.Repeat([]bool{!o.Constant}, n) }

func (o *instance) SymDiff(operands G.Nodes, out, grad *G.Node) (grads G.Nodes, err error) {
	defer Recover(&err)
	if home := o.nodes[0].Graph(); out.Graph() != home { // a clone
		defer redirect(home, func(x *G.Node) *G.Node { return counterparts(out.Graph(), x)[0] })()
	}

	grads = o.gradients(grad)
	for i, g := range grads {
		if g == nil {
			grads[i] = Fill(operands[i], 0)
		}
	}
	return grads, nil
}

// gradients builds the gradient of each operand from that of the node's value. Nil stands for zero.
func (o *instance) gradients(grad *G.Node) []*G.Node {
	grads := make([]*G.Node, len(o.operands))
	if parts := o.split(grad); parts != nil && !o.Constant {
		if o.Back == nil {
			panic(fmt.Errorf("the op %q has no derivative", o.Name))
		}
		copy(grads, o.Back(o.nodes, parts))
	}
	return grads
}

// A Rule builds the gradients of the operands of x from that of x. Nil stands for zero.
type Rule func(x, grad *G.Node) []*G.Node

// builtInRules guards the constant nodes that Gorgonia's own rules share between all graphs, and write to.
var builtInRules sync.Mutex

// OwnRule is the [Rule] that the op of x has itself. It panics with an error if there is none.
func OwnRule(x, grad *G.Node) []*G.Node {
	rule, ok := x.Op().(G.SDOp)
	if !ok {
		panic(fmt.Errorf("%s has no derivative", Describe(x)))
	}

	operands := Operands(x)
	wrt := rule.DiffWRT(len(operands))
	if !slices.Contains(wrt, true) {
		return nil
	}

	if !Defined(x) {
		builtInRules.Lock()
		defer builtInRules.Unlock()
	}
	grads, err := rule.SymDiff(operands, x, grad)
	if err != nil {
		panic(fmt.Errorf("the gradient of %s: %w", Describe(x), err))
	}

	for i := range grads {
		if !wrt[i] {
			grads[i] = nil
		}
	}
	return grads
}

// Backward is a reverse sweep. Given the gradients of some nodes y, of which any may be nil for zero, it
// builds those of the targets by the rule. A target that no gradient reaches gets nil.
// It is for writing a Back in terms of other ops; graph.Grad is the form for general use.
func Backward(rule Rule, y, grads, targets []*G.Node) []*G.Node {
	path, onPath := between(targets, y)
	terms, total := map[*G.Node][]*G.Node{}, map[*G.Node]*G.Node{}
	send := func(x, grad *G.Node) {
		if grad != nil && onPath[x] && !Zero(grad) {
			terms[x] = append(terms[x], shaped(grad, x))
		}
	}

	for i, x := range y {
		send(x, grads[i])
	}

	for _, x := range slices.Backward(path) {
		if len(terms[x]) == 0 {
			continue
		}
		total[x] = Add(terms[x][0], terms[x][1:]...)
		operands := Operands(x)
		if slices.ContainsFunc(operands, func(o *G.Node) bool { return onPath[o] }) {
			for i, grad := range rule(x, total[x]) {
				send(operands[i], grad)
			}
		}
	}

	result := make([]*G.Node, len(targets))
	for i, x := range targets {
		result[i] = total[x]
	}
	return result
}

// Fresh gives a new view of each node. As targets of [Backward] these give partial derivatives, even
// where one of the nodes is another or depends on it.
func Fresh(nodes ...*G.Node) []*G.Node {
	views := make([]*G.Node, len(nodes))
	for i, x := range nodes {
		views[i] = View(x, 0, Like(x))
	}
	return views
}

// shaped gives a gradient its node's shape, where an op took the two as flat lists of one size.
func shaped(grad, x *G.Node) *G.Node {
	if slices.Equal(grad.Shape(), x.Shape()) {
		return grad
	}
	if num.Count(grad.Shape()) != num.Count(x.Shape()) {
		panic(fmt.Errorf("%s gave a gradient of shape %v for an operand of shape %v",
			Describe(grad), grad.Shape(), x.Shape()))
	}
	return View(grad, 0, Result{Shape: x.Shape()})
}

func byAge(a, b *G.Node) int { return cmp.Compare(a.ID(), b.ID()) }

// between lists, in the order they were built, the nodes under y that depend on a target.
func between(targets, y []*G.Node) ([]*G.Node, map[*G.Node]bool) {
	if len(targets) == 0 {
		return nil, nil
	}

	var path []*G.Node
	depends, oldest := map[*G.Node]bool{}, slices.MinFunc(targets, byAge).ID()
	var visit func(*G.Node) bool
	visit = func(x *G.Node) bool {
		if found, seen := depends[x]; seen || x.ID() < oldest {
			return found
		}

		found := slices.Contains(targets, x)
		for _, operand := range Operands(x) {
			found = visit(operand) || found
		}
		depends[x] = found
		if found {
			path = append(path, x)
		}
		return found
	}

	for _, x := range y {
		visit(x)
	}
	slices.SortFunc(path, byAge)
	return path, depends
}
