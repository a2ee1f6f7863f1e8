package emit

import (
	"slices"

	"github.com/spdopt/spdopt/internal/tape"
)

// The functions of this file work entry by entry, and repeat an operand along any side of length 1.

// alike repeats the operands to one shape.
func alike(operands ...Matrix) []Matrix {
	rows, cols := 1, 1
	for _, x := range operands {
		rows, cols = max(rows, x.Rows), max(cols, x.Cols)
	}

	repeated := make([]Matrix, len(operands))
	for i, x := range operands {
		repeated[i] = x.Repeat(rows, cols)
	}
	return repeated
}

// combination is the copy that adds one or two terms of one shape.
func combination(terms ...Matrix) tape.Instruction {
	x := terms[0]
	in := tape.Instruction{Op: tape.Copy, Rows: x.Rows, Cols: x.Cols, A: x.view, Alpha: x.scale}
	if len(terms) > 1 {
		in.C, in.Beta = terms[1].view, terms[1].scale
	}
	return in
}

// Add is the sum. It adds the two terms that are ready first, again and again, which takes the fewest levels.
func Add(terms ...Matrix) Matrix {
	terms = alike(terms...)
	b, first := terms[0].b, terms[0]
	terms = slices.DeleteFunc(terms, Matrix.zero)
	if len(terms) == 0 {
		return first
	}

	for len(terms) > 1 {
		slices.SortStableFunc(terms, func(x, y Matrix) int { return b.ready[x.view.Buffer] - b.ready[y.view.Buffer] })
		terms = append(terms[2:], b.emit(combination(terms[0], terms[1])))
	}
	return terms[0]
}

// Sub is x − y.
func Sub(x, y Matrix) Matrix { return Add(x, y.Scale(-1)) }

// binary applies an op to the views alone, and leaves their scales to the caller.
func binary(op tape.Op, x, y Matrix) Matrix {
	both := alike(x, y)
	x, y = both[0], both[1]
	return x.b.emit(tape.Instruction{Op: op, Rows: x.Rows, Cols: x.Cols, Alpha: 1, A: x.view, B: y.view})
}

func (m Matrix) unscaled() Matrix {
	m.view, m.scale = m.plain(), 1
	return m
}

// Mul is the product.
func Mul(x, y Matrix) Matrix {
	switch both := alike(x, y); {
	case x.constant():
		return both[1].Scale(x.scale)
	case y.constant():
		return both[0].Scale(y.scale)
	}
	return binary(tape.Mul, x, y).Scale(x.scale * y.scale)
}

// Div is the quotient.
func Div(x, y Matrix) Matrix {
	if y.constant() {
		return alike(x, y)[0].Scale(1 / y.scale)
	}
	return binary(tape.Div, x.unscaled(), y.unscaled())
}

// Apply is any op from tape.Max on. Those of one operand take x alone.
func Apply(op tape.Op, x Matrix, y ...Matrix) Matrix {
	if len(y) == 0 {
		return x.b.emit(tape.Instruction{Op: op, Rows: x.Rows, Cols: x.Cols, Alpha: 1, A: x.plain()})
	}
	return binary(op, x.unscaled(), y[0].unscaled())
}

// Max is the larger, or NaN if either is.
func Max(x, y Matrix) Matrix { return Apply(tape.Max, x, y) }

// Min is the smaller, or NaN if either is.
func Min(x, y Matrix) Matrix { return Apply(tape.Min, x, y) }

// Less is 1 where x < y, and else 0.
func Less(x, y Matrix) Matrix { return Apply(tape.Less, x, y) }

// Equal is 1 where x = y, and else 0.
func Equal(x, y Matrix) Matrix { return Apply(tape.Equal, x, y) }

// Not is 1 where x is 0, and else 0.
func Not(x Matrix) Matrix { return Equal(x, x.b.Number(0)) }

// Gate is x where the condition is not 0, and else 0, even if x is not finite.
func Gate(condition, x Matrix) Matrix {
	if x.zero() {
		return alike(condition, x)[1]
	}
	return binary(tape.Gate, condition.unscaled(), x).Scale(x.scale)
}

// Select is x where the condition is not 0, and else y.
func Select(condition, x, y Matrix) Matrix { return Add(Gate(condition, x), Gate(Not(condition), y)) }

// Sqrt is the square root.
func Sqrt(x Matrix) Matrix { return Apply(tape.Sqrt, x) }

// Exp is the exponential.
func Exp(x Matrix) Matrix { return Apply(tape.Exp, x) }

// Log is the natural logarithm.
func Log(x Matrix) Matrix { return Apply(tape.Log, x) }

// Tanh is the hyperbolic tangent.
func Tanh(x Matrix) Matrix { return Apply(tape.Tanh, x) }

// Sigmoid is the logistic function.
func Sigmoid(x Matrix) Matrix { return Apply(tape.Sigmoid, x) }

// Abs is the absolute value.
func Abs(x Matrix) Matrix { return Max(x, x.Scale(-1)) }

// Inverse is 1/x.
func Inverse(x Matrix) Matrix { return Div(x.b.Number(1), x) }

// TanhRatio is tanh(x)/x, and 1 at 0. An error in a small x hardly changes it, so divided differences that are written
// with it do not cancel.
func TanhRatio(x Matrix) Matrix { return Select(x, Div(Tanh(x), x), x.b.Number(1)) }

// ShapedAlike gives matrices of one size the shape of the first.
func ShapedAlike(all ...Matrix) []Matrix {
	shaped := make([]Matrix, len(all))
	for i, x := range all {
		shaped[i] = x.Reshape(all[0].Rows, all[0].Cols)
	}
	return shaped
}
