package formula

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/tape"
)

// A step makes one value from earlier ones, which are known by their places in the list of steps.
type step struct {
	op       operation
	a, b, c  int
	constant float64
}

// An operation is one of a tape's from tape.Mul on, or one of these.
type operation tape.Op

const (
	constant operation = -1 - iota
	load               // entry b + k·c of operand a, for problem k
	add
	subtract
	choose // b where a is not 0, and else c
)

// A compiler turns text into steps.
type compiler struct {
	sheet *Sheet
	steps []step
	known map[step]int
	names map[string]int // of what has been assigned

	operands []*G.Node
}

func newCompiler(s *Sheet) *compiler {
	return &compiler{sheet: s, known: map[step]int{}, names: map[string]int{}}
}

func (c *compiler) add(s step) int {
	if _, ok := c.known[s]; !ok {
		c.known[s] = len(c.steps)
		c.steps = append(c.steps, s)
	}
	return c.known[s]
}

func (c *compiler) number(x float64) int { return c.add(step{op: constant, constant: x}) }

// binary adds a step, or works it out at once if its operands are constants. A function of one number ignores b.
func (c *compiler) binary(op operation, a, b int) int {
	x, y := c.steps[a], c.steps[b]
	switch {
	case x.op == constant && y.op == constant:
		return c.number(op.of(x.constant, y.constant))
	case op == operation(tape.Div) && y.op == constant:
		return c.binary(operation(tape.Mul), a, c.number(1/y.constant))
	}
	return c.add(step{op: op, a: a, b: b})
}

func (op operation) of(a, b float64) float64 {
	switch op {
	case add:
		return a + b
	case subtract:
		return a - b
	}
	return tape.Op(op).Of(a, b)
}

func (c *compiler) do(op tape.Op, a, b int) int { return c.binary(operation(op), a, b) }
func (c *compiler) not(a int) int               { return c.do(tape.Equal, a, c.number(0)) }
func (c *compiler) negate(a int) int            { return c.do(tape.Mul, a, c.number(-1)) }

// name returns the present value of a name, if it has one.
func (c *compiler) name(name string) (value int, ok bool) {
	if value, ok := c.names[name]; ok {
		return value, true
	}

	cell, ok := c.sheet.cells[name]
	if cell.node == nil {
		return c.number(cell.constant), ok
	}

	if !slices.Contains(c.operands, cell.node) {
		c.operands = append(c.operands, cell.node)
	}
	return c.add(step{op: load, a: slices.Index(c.operands, cell.node), b: cell.first, c: cell.stride}), true
}

// statements compiles a formula, and returns the names that it assigns.
func (c *compiler) statements(text string) []string {
	c.block(parse("func() {" + text + "\n}").(*ast.FuncLit).Body)
	return slices.Sorted(maps.Keys(c.names))
}

func (c *compiler) text(expression string) int { return c.expression(parse(expression)) }

// parsed keeps the formulas' trees, of which there are few.
var parsed sync.Map

func parse(text string) ast.Expr {
	if x, ok := parsed.Load(text); ok {
		return x.(ast.Expr)
	}

	x, err := parser.ParseExpr(text)
	if err != nil {
		panic(fmt.Errorf("a formula cannot be read: %w", err))
	}
	parsed.Store(text, x)
	return x
}

func (c *compiler) block(statement ast.Stmt) {
	switch s := statement.(type) {
	case nil:
	case *ast.BlockStmt:
		for _, inner := range s.List {
			c.block(inner)
		}
	case *ast.AssignStmt:
		c.assign(s)
	case *ast.IfStmt:
		c.branch(s)
	default:
		panic(fmt.Errorf("a formula has a statement of the kind %T", s))
	}
}

var updates = map[token.Token]token.Token{
	token.ADD_ASSIGN: token.ADD, token.SUB_ASSIGN: token.SUB, token.MUL_ASSIGN: token.MUL, token.QUO_ASSIGN: token.QUO,
}

func (c *compiler) assign(s *ast.AssignStmt) {
	operator, isUpdate := updates[s.Tok]
	if len(s.Lhs) != 1 || !isUpdate && s.Tok != token.ASSIGN {
		panic(fmt.Errorf("a formula assigns to %v in a way that it may not", s.Lhs))
	}

	value := s.Rhs[0]
	if isUpdate {
		value = &ast.BinaryExpr{X: s.Lhs[0], Op: operator, Y: value}
	}
	c.names[s.Lhs[0].(*ast.Ident).Name] = c.expression(value)
}

// branch computes both sides, and chooses between them for each name. A name that only one side has is lost.
func (c *compiler) branch(s *ast.IfStmt) {
	condition := c.expression(s.Cond)
	before := c.names
	side := func(body ast.Stmt) map[string]int {
		c.names = maps.Clone(before)
		c.block(body)
		return c.names
	}
	yes, no := side(s.Body), side(s.Else)

	valueIn := func(names map[string]int, name string) (int, bool) {
		c.names = names
		return c.name(name)
	}
	after := map[string]int{}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(yes)), slices.Sorted(maps.Keys(no))) {
		a, inYes := valueIn(yes, name)
		b, inNo := valueIn(no, name)
		if a == b && inYes && inNo {
			after[name] = a
		} else if inYes && inNo {
			after[name] = c.add(step{op: choose, a: condition, b: a, c: b})
		}
	}
	c.names = after
}

func (c *compiler) expression(expression ast.Expr) int {
	switch x := expression.(type) {
	case *ast.ParenExpr:
		return c.expression(x.X)
	case *ast.BasicLit:
		if number, err := strconv.ParseFloat(x.Value, 64); err == nil {
			return c.number(number)
		}
	case *ast.Ident:
		if value, ok := c.name(x.Name); ok {
			return value
		}
	case *ast.UnaryExpr:
		if x.Op == token.SUB {
			return c.negate(c.expression(x.X))
		}
		if x.Op == token.NOT {
			return c.not(c.expression(x.X))
		}
	case *ast.BinaryExpr:
		return c.operator(x.Op, c.expression(x.X), c.expression(x.Y))
	case *ast.CallExpr:
		var arguments []int
		for _, argument := range x.Args {
			arguments = append(arguments, c.expression(argument))
		}
		return c.call(fmt.Sprint(x.Fun), arguments)
	}
	panic(fmt.Errorf("a formula has %v, which is not known", expression))
}

// operator has Go's meaning, but that <= and >= are true of a NaN, as they are the opposites of > and <.
func (c *compiler) operator(operator token.Token, a, b int) int {
	switch operator {
	case token.ADD:
		return c.binary(add, a, b)
	case token.SUB:
		return c.binary(subtract, a, b)
	case token.MUL, token.LAND:
		return c.do(tape.Mul, a, b)
	case token.QUO:
		return c.do(tape.Div, a, b)
	case token.LOR:
		return c.do(tape.Max, a, b)
	case token.LSS:
		return c.do(tape.Less, a, b)
	case token.GTR:
		return c.do(tape.Less, b, a)
	case token.LEQ:
		return c.not(c.do(tape.Less, b, a))
	case token.GEQ:
		return c.not(c.do(tape.Less, a, b))
	case token.EQL:
		return c.do(tape.Equal, a, b)
	case token.NEQ:
		return c.not(c.do(tape.Equal, a, b))
	}
	panic(fmt.Errorf("a formula has the operator %v", operator))
}

var functions = map[string]tape.Op{
	"sqrt": tape.Sqrt, "exp": tape.Exp, "log": tape.Log, "tanh": tape.Tanh, "sigmoid": tape.Sigmoid,
}

func (c *compiler) call(name string, x []int) int {
	is := func(function string, arguments int) bool { return name == function && len(x) == arguments }

	switch op, plain := functions[name]; {
	case plain && len(x) == 1:
		return c.do(op, x[0], x[0])
	case is("min", 2):
		return c.do(tape.Min, x[0], x[1])
	case is("max", 2):
		return c.do(tape.Max, x[0], x[1])
	case (name == "min" || name == "max") && len(x) > 2:
		return c.call(name, []int{x[0], c.call(name, x[1:])})
	case is("clip", 3):
		return c.do(tape.Min, c.do(tape.Max, x[0], x[1]), x[2])
	case is("abs", 1):
		return c.do(tape.Max, x[0], c.negate(x[0]))
	case is("hypot", 2): // of two lengths, whose squares may overflow
		larger := c.do(tape.Max, x[0], x[1])
		ratio := c.do(tape.Div, c.do(tape.Min, x[0], x[1]), c.do(tape.Max, larger, c.number(1e-300)))
		return c.do(tape.Mul, larger, c.call("sqrt", []int{c.binary(add, c.number(1), c.do(tape.Mul, ratio, ratio))}))
	case is("finite", 1):
		return c.do(tape.Less, c.call("abs", x), c.number(math.Inf(1)))
	case is("pow", 2): // of a positive number
		return c.call("exp", []int{c.do(tape.Mul, x[1], c.call("log", x[:1]))})
	case is("squash", 1): // x/√(1 + x²), which is close to x near 0, and to ±1 far from it
		y := c.call("clip", []int{x[0], c.number(-1e9), c.number(1e9)})
		return c.do(tape.Div, y, c.call("sqrt", []int{c.binary(add, c.number(1), c.do(tape.Mul, y, y))}))
	}
	panic(fmt.Errorf("a formula calls %s with %d arguments, and there is no such function", name, len(x)))
}
