// Package formula computes with the plain numbers that each of many problems has, such as a count of steps or the
// length of a gradient. A formula is written once, as text, and is one op of a graph: the CPU runs it across all the
// problems at once, and a GPU gets it as instructions.
//
// The text is Go's, where every name is one number for each problem:
//
//	pace = 1 / (3 + age/4)
//	level += pace * clip(log(norm) - level, -20, 20)
//	if signal > 1 && age > 0 {
//		age -= 1
//	}
//
// It has assignments, if and else, arithmetic, comparisons, &&, || and !, and the functions min, max, clip, abs, sqrt,
// exp, log, pow, hypot, tanh, sigmoid, squash and finite. True is 1 and false is 0. There is no branch in the end: both
// sides of an if are computed, and the one that is not chosen has no effect, even if it is not finite.
//
// No gradient passes through a formula. A fault in one is a panic with an error, as with package alg.
package formula

import (
	"fmt"
	"maps"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/op"
)

// A Sheet has named numbers for n problems. Formulas read them, change them and add to them.
type Sheet struct {
	n     int
	cells map[string]cell
}

// A cell is where a name's numbers are. That of problem k is entry first + k·stride of the node.
type cell struct {
	node          *G.Node // nil for a constant
	first, stride int
	constant      float64
}

// Constants are numbers that all the problems share.
type Constants map[string]float64

// New returns a sheet that has the constants alone.
func New(n int, constants Constants) *Sheet {
	s := &Sheet{n, map[string]cell{}}
	for name, value := range constants {
		s.cells[name] = cell{constant: value}
	}
	return s
}

// Copy returns a sheet with the same numbers, whose formulas leave this one alone.
func (s *Sheet) Copy() *Sheet { return &Sheet{s.n, maps.Clone(s.cells)} }

// Set names the numbers of x, which has a row for each problem, or one for all, and a column for each name.
func (s *Sheet) Set(x *G.Node, names ...string) {
	stride := len(names)
	switch x.Shape().TotalSize() {
	case s.n * len(names):
	case len(names):
		stride = 0
	default:
		panic(fmt.Errorf("shape %v is not %v for %d problems", x.Shape(), names, s.n))
	}

	for i, name := range names {
		s.cells[name] = cell{node: x, first: i, stride: stride}
	}
}

// Do takes the statements of a formula, as one op.
func (s *Sheet) Do(text string) {
	c := newCompiler(s)
	assigned := c.statements(text)

	var values []int
	for _, name := range assigned {
		values = append(values, c.names[name])
	}
	table := c.apply(values, false)

	for row, name := range assigned {
		s.cells[name] = cell{node: table, first: row * s.n, stride: 1}
	}
}

// Get returns an expression's value for each problem, with shape [n].
func (s *Sheet) Get(expression string) *G.Node {
	c, known := s.cells[expression]
	if !known || c.node == nil || c.stride != 1 && s.n > 1 {
		c = cell{node: s.Table(expression), stride: 1}
	}
	return op.Stop(op.View(c.node, c.first, op.Result{Shape: []int{s.n}}))
}

// Table returns a row for each problem, with a column for each expression.
func (s *Sheet) Table(expressions ...string) *G.Node { return s.TableAfter("", expressions...) }

// TableAfter is [Sheet.Do] and then [Sheet.Table] as one op, which leaves the sheet as it is.
func (s *Sheet) TableAfter(text string, expressions ...string) *G.Node {
	c := newCompiler(s)
	c.statements(text)

	values := make([]int, len(expressions))
	for i, text := range expressions {
		values[i] = c.text(text)
	}
	return c.apply(values, true)
}
