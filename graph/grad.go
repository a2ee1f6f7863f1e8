package graph

import (
	"cmp"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/op"
)

// Grad builds the gradient of the sum of loss's entries with respect to each target.
//
// Unlike gorgonia.Grad, it may be called any number of times on one graph, its targets may be any
// nodes, and a target that the loss does not depend on gets zeros. It panics with an error if an
// op on the way has no derivative.
func Grad(loss *G.Node, targets ...*G.Node) []*G.Node {
	path, onPath := between(targets, loss)
	terms := map[*G.Node][]*G.Node{loss: {op.Fill(loss, 1)}}
	total := map[*G.Node]*G.Node{}
	for _, x := range slices.Backward(path) {
		if len(terms[x]) == 0 {
			continue
		}
		total[x] = op.Add(terms[x][0], terms[x][1:]...)
		operands := op.Operands(x)
		if !slices.ContainsFunc(operands, func(o *G.Node) bool { return onPath[o] }) {
			continue
		}
		rule, ok := x.Op().(G.SDOp)
		if !ok {
			panic(fmt.Errorf("%v has no derivative", x.Op()))
		}
		wrt := rule.DiffWRT(len(operands))
		if !slices.Contains(wrt, true) {
			continue
		}
		grads, err := rule.SymDiff(operands, x, total[x])
		if err != nil {
			panic(err)
		}
		for i, operand := range operands {
			if wrt[i] && onPath[operand] && !op.Zero(grads[i]) {
				terms[operand] = append(terms[operand], shaped(grads[i], operand))
			}
		}
	}
	grads := make([]*G.Node, len(targets))
	for i, x := range targets {
		if grads[i] = total[x]; grads[i] == nil {
			grads[i] = op.Fill(x, 0)
		}
	}
	return grads
}

// shaped gives a gradient its node's shape, where an op took the two as flat lists of one size.
func shaped(grad, x *G.Node) *G.Node {
	if slices.Equal(grad.Shape(), x.Shape()) {
		return grad
	}
	if grad.Shape().TotalSize() != x.Shape().TotalSize() {
		panic(fmt.Errorf("%v gave a gradient of shape %v for an operand of shape %v", grad.Op(), grad.Shape(), x.Shape()))
	}
	return op.View(grad, 0, op.Result{Shape: x.Shape()})
}

// between lists, in the order they were built, the nodes under loss that depend on a target.
func between(targets []*G.Node, loss *G.Node) ([]*G.Node, map[*G.Node]bool) {
	var path []*G.Node
	depends := map[*G.Node]bool{}
	var visit func(*G.Node) bool
	visit = func(x *G.Node) bool {
		if found, seen := depends[x]; seen {
			return found
		}
		found := slices.Contains(targets, x)
		for _, operand := range op.Operands(x) {
			found = visit(operand) || found
		}
		if depends[x] = found; found {
			path = append(path, x)
		}
		return found
	}
	visit(loss)
	slices.SortFunc(path, func(a, b *G.Node) int { return cmp.Compare(a.ID(), b.ID()) })
	return path, depends
}
