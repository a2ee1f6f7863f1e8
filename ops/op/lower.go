package op

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/num"
)

// Lowered is a graph rewritten so that a TapeMachine runs it safely and fast. It has only what
// the outputs need; no op in it writes to an operand; no two nodes share a hash, which Gorgonia's
// compiler would merge; views cost nothing; and a value's memory is used again after its last
// reader, so that it is still in cache. Package graph runs every graph this way.
type Lowered struct {
	Graph *G.ExprGraph

	// Outputs is the memory in which a run leaves each output.
	Outputs [][]float64

	ops   []*instance
	calls []call
}

// compact lays the calls' lists side by side, in the order in which they are read.
func (l *Lowered) compact() {
	var all [][]float64
	for _, c := range l.calls {
		all = append(append(all, c.out...), c.in...)
	}

	for i := range l.calls {
		c := &l.calls[i]
		c.out, all = all[:len(c.out)], all[len(c.out):]
		c.in, all = all[:len(c.in)], all[len(c.in):]
	}
}

// Failure returns the error, as it was raised, of the op that stopped the last run.
func (l *Lowered) Failure() error {
	for _, o := range l.ops {
		if o.failure != nil {
			return o.failure
		}
	}
	return nil
}

// Ops lists the names of the ops, each once and in order.
func (l *Lowered) Ops() []string {
	names := make([]string, len(l.ops))
	for i, o := range l.ops {
		names[i] = o.Name
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Run evaluates the outputs by calling the ops in order, with no machine.
func (l *Lowered) Run() error { return l.run(0, len(l.calls)) }

// run calls a range of the ops.
func (l *Lowered) run(from, to int) (err error) {
	i := from
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: %v", l.ops[i].Name, cause)
		}
	}()

	for ; i < to && err == nil; i++ {
		err = l.calls[i].do()
	}
	return err
}

// Fused does the work of l in fewer nodes, each a run of small ops or one large one. A TapeMachine's cost for a node is
// more than that of a small op, and it compiles in time quadratic in their number.
func (l *Lowered) Fused() (*Lowered, error) {
	const enough = 1 << 14 // numbers written by one node
	const perOp = 64       // an op costs as much as writing so many

	return Build(func(g *G.ExprGraph) []*G.Node {
		last := Input(g, []float64{0})
		for next := 0; next < len(l.ops); {
			from := next
			for written := 0; next < len(l.ops) && written < enough; next++ {
				written += perOp + num.Count(l.ops[next].shape)
			}

			to := next
			run := func(_, _ [][]float64) error { return l.run(from, to) }
			last = Apply(Def{Name: "fused", Results: []Result{{}}, Run: run}, last)[0]
		}
		return []*G.Node{last}
	})
}

// source is a range of the value of a node that is not a view.
type source struct {
	node *G.Node
	span
}

func resolve(x *G.Node) source {
	if roleOf(x) != views {
		return source{x, span{0, num.Count(x.Shape())}}
	}
	s, part := resolve(Operands(x)[0]), ours(x).part
	return source{s.node, span{s.from + part.from, part.size}}
}

// Build calls build on a new graph, and lowers the nodes that it returns. A panic in build is returned as the error.
func Build(build func(g *G.ExprGraph) []*G.Node) (_ *Lowered, err error) {
	defer Recover(&err)
	return Lower(build(G.NewGraph()))
}

// Lower rewrites the graph that computes the outputs. Inputs keep their memory.
func Lower(outputs []*G.Node) (l *Lowered, err error) {
	defer Recover(&err)
	nodes, reads := needed(outputs)

	// Each attempt draws new serial numbers, and so new hashes.
	for range 100 {
		g, twins := G.NewGraph(), map[*G.Node]*G.Node{}
		hashes := map[uint32]bool{}
		for _, x := range nodes {
			twins[x] = twin(g, x, reads[x], twins)
			hashes[twins[x].Hashcode()] = true
		}
		if len(hashes) < len(nodes) {
			continue
		}

		kept := make([]source, len(outputs))
		for i, x := range outputs {
			kept[i] = resolve(x)
			kept[i].node = twins[kept[i].node]
		}
		return allocate(g, kept)
	}
	return nil, fmt.Errorf("%d nodes are too many for Gorgonia's 32-bit hashes; unroll fewer steps", len(nodes))
}

// needed lists, in the order they were built, the nodes other than views that the outputs depend on, and the ranges of
// each that are read.
func needed(outputs []*G.Node) (nodes []*G.Node, reads map[*G.Node][]span) {
	reads = map[*G.Node][]span{}
	var visit func(*G.Node)
	visit = func(x *G.Node) {
		s := resolve(x)
		seen := len(reads[s.node]) > 0
		reads[s.node] = append(reads[s.node], s.span)
		if seen {
			return
		}

		nodes = append(nodes, s.node)
		for _, operand := range Operands(s.node) {
			visit(operand)
		}
	}

	for _, x := range outputs {
		visit(x)
	}
	slices.SortFunc(nodes, byAge)
	return nodes, reads
}

// twin adds to g the node that stands for x, of whose value only the given ranges are read.
func twin(g *G.ExprGraph, x *G.Node, reads []span, twins map[*G.Node]*G.Node) *G.Node {
	operands := Operands(x)
	if len(operands) == 0 {
		return Input(g, leaf(x), x.Shape()...)
	}

	o := &instance{}
	if old := ours(x); old != nil {
		o.Def = old.Def
	} else {
		o.Def = adapt(x, operands)
	}

	for i, operand := range operands {
		s := resolve(operand)
		operands[i], o.reads = twins[s.node], append(o.reads, s.span)
	}
	node := o.apply(operands)

	for i, r := range o.results {
		overlaps := func(s span) bool { return s.from < r.from+r.size && r.from < s.from+s.size }
		if o.Results[i].Optional && !slices.ContainsFunc(reads, overlaps) {
			o.results[i] = span{}
		}
	}
	return node
}

// leaf gives the numbers of an input or a constant, refusing those that Gorgonia may have merged
// with another without a word.
func leaf(x *G.Node) []float64 {
	switch {
	case x.Value() == nil:
		panic(fmt.Errorf("%s has no value", x.Name()))
	case x.Op() != nil && x.Dims() > 0:
		panic(errors.New("tensor constants that print alike become one node; " +
			"make an input with op.Input in place of NewConstant"))
	case x.Op() == nil && strings.HasSuffix(x.Name(), "()"):
		panic(errors.New("inputs of one shape and no name become one node; give each a unique name"))
	}
	return floats(x.Value())
}

// adapt wraps one of Gorgonia's own ops, so that it runs in its copying form.
func adapt(x *G.Node, operands []*G.Node) Def {
	shapes := make([][]int, len(operands))
	for i, operand := range operands {
		shapes[i] = operand.Shape()
	}

	name := Describe(x)
	return Def{
		Name: x.Op().String(), Results: []Result{{Shape: x.Shape()}},
		Run: func(out, in [][]float64) error {
			values := make([]G.Value, len(in))
			for i := range in {
				values[i] = wrap(in[i], shapes[i])
			}
			v, err := x.Op().Do(values...)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}

			data := floats(v)
			if len(data) != len(out[0]) {
				return fmt.Errorf("%s gave shape %v, not %v", name, v.Shape(), x.Shape())
			}
			copy(out[0], data)
			return nil
		},
	}
}

// allocate gives each node memory, in the order in which the machine will run them.
func allocate(g *G.ExprGraph, outputs []source) (*Lowered, error) {
	order, err := G.Sort(g)
	if err != nil {
		return nil, err
	}

	readers := map[*G.Node]int{}
	for _, s := range outputs {
		readers[s.node]++
	}
	for _, x := range order {
		for _, operand := range Operands(x) {
			readers[operand]++
		}
	}

	l := &Lowered{Graph: g}
	memory, free := map[*G.Node][]float64{}, map[int][][]float64{}
	for _, x := range slices.Backward(order) {
		o := ours(x)
		if o == nil {
			memory[x] = floats(x.Value())
			continue
		}

		n := num.Count(o.shape)
		if last := len(free[n]) - 1; last >= 0 {
			memory[x], free[n] = free[n][last], free[n][:last]
		} else {
			memory[x] = make([]float64, n)
		}
		o.value, o.out = wrap(memory[x], o.shape), o.parts(memory[x])
		o.in = make([][]float64, len(o.operands))
		l.ops, l.calls = append(l.ops, o), append(l.calls, o.call(o.out, o.in))

		for i, operand := range o.operands {
			o.in[i] = o.reads[i].of(memory[operand])
			readers[operand]--
			if readers[operand] == 0 && ours(operand) != nil {
				spent := memory[operand]
				free[len(spent)] = append(free[len(spent)], spent)
			}
		}
	}

	l.compact()
	for _, s := range outputs {
		l.Outputs = append(l.Outputs, s.of(memory[s.node]))
	}
	return l, nil
}
