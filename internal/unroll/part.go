package unroll

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/guard"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// A part is the matrices of the problems, or their vectors, with the rule that moves them.
type part struct {
	rule   graph.Rule
	shape  []int
	vector bool
	in     graph.Inputs

	// A bare rule has only the Point, its own state and the Result.
	guard.State
}

func (o Options) parts(r graph.Rule) []*part {
	parts := []*part{{rule: r, shape: []int{o.Problems * o.Matrices, o.Dim, o.Dim}}}
	if o.Vector > 0 {
		parts = append(parts, &part{rule: *r.Vector, shape: []int{o.Problems, 1, o.Vector}, vector: true})
	}

	for _, p := range parts {
		p.Rule = make([]*G.Node, len(stateOf(p.rule, p.shape[0], p.shape[2])))
		p.Sums = make([]*G.Node, len(p.gradients(&p.in)))
	}
	return parts
}

// gradients points to the forms of the gradient among a rule's inputs. The length of the first is the one that counts.
func (p *part) gradients(in *graph.Inputs) []**G.Node {
	if p.vector {
		return []**G.Node{&in.FactorGradient}
	}
	return []**G.Node{&in.Frame, &in.Gradient, &in.FactorGradient}
}

// A slot is one array that the parts carry from one unroll to the next.
type slot struct {
	node **G.Node
	op.Result
}

// slots lists them: the points, each rule's state with its result, and then what each guard keeps. Checkpoints depend
// on the order.
func slots(parts []*part) (all []slot) {
	for _, p := range parts {
		all = append(all, p.like(&p.Point))
	}

	for _, p := range parts {
		for i, shape := range stateOf(p.rule, p.shape[0], p.shape[2]) {
			all = append(all, slot{&p.Rule[i], shape})
		}
		if p.rule.Move != nil {
			all = append(all, p.like(&p.Result))
		}
	}

	for _, p := range parts {
		if p.rule.Guarded {
			all = append(all, p.guardSlots()...)
		}
	}
	return all
}

func (p *part) like(node **G.Node) slot { return slot{node, op.Result{Shape: p.shape}} }

func (p *part) guardSlots() []slot {
	numbers := func(count int) op.Result { return op.Result{Shape: []int{p.shape[0], count}} }
	all := []slot{
		{&p.Tally, numbers(guard.TallySize)},
		{&p.Record, numbers(guard.RecordSize)},
		p.like(&p.Before),
		p.like(&p.Home),
	}

	for i := range p.Sums {
		sum := p.like(&p.Sums[i])
		sum.Symmetric = !p.vector && i < len(p.Sums)-1
		all = append(all, sum)
	}

	pull := p.like(&p.Pull)
	pull.Symmetric = !p.vector
	return append(all, pull)
}

// others points to the points beside the Point. Between unrolls each is kept as its difference from that, so that a new
// problem needs only its start, and zeros.
func (p *part) others() []**G.Node {
	return slices.DeleteFunc([]**G.Node{&p.Result, &p.Before, &p.Home}, func(x **G.Node) bool { return *x == nil })
}

func (p *part) unpack() {
	for _, other := range p.others() {
		*other = alg.Add(p.Point, *other)
	}
}

func (p *part) pack() {
	for _, other := range p.others() {
		*other = alg.Sub(*other, p.Point)
	}
}

// advance takes the gradients that are in p.in.
func (p *part) advance(retraction graph.Retraction) {
	in := p.in
	in.Factor, in.State = p.Point, p.Rule
	if !p.rule.Guarded {
		p.State = guard.Bare(p.State, Propose(p.rule, in, retraction))
		return
	}

	var forms []*G.Node
	for _, form := range p.gradients(&in) {
		forms = append(forms, *form)
	}
	propose := func(sums []*G.Node, slowing *G.Node) guard.Proposal {
		for i, form := range p.gradients(&in) {
			*form = sums[i]
		}
		in.Slowing = slowing
		return Propose(p.rule, in, retraction)
	}
	p.State = guard.Act(guard.Collect(p.State, forms), guard.Rule{Propose: propose, Lasting: p.rule.Lasting})
}
