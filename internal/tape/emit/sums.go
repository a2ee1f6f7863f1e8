package emit

import "github.com/spdopt/spdopt/internal/tape"

const (
	// shortRow is the most entries that one lane adds up alone.
	shortRow = 64

	// dotPiece is the most entries of one Dot. A longer sum is shared among warps.
	dotPiece = 1024
)

// Product is the matrix product of two or more factors, from the left.
func Product(x, y Matrix, more ...Matrix) Matrix {
	mustFit(x.Cols == y.Rows, "product", x, y)
	if len(more) > 0 {
		return Product(Product(x, y), more[0], more[1:]...)
	}
	if x.Cols == 1 {
		return Mul(x, y)
	}

	in := tape.Instruction{Op: tape.Product, Rows: x.Rows, Cols: y.Cols, Inner: x.Cols, Alpha: 1, A: x.view, B: y.view}
	return x.b.emit(in).Scale(x.scale * y.scale)
}

// Sym is (x + x')/2, for each square matrix of a stack.
func Sym(x Matrix) Matrix { return Add(x, x.Batch(x.Rows/x.Cols).T().Tall()).Scale(0.5) }

// Dot is the sum of x's entries times y's.
func Dot(x, y Matrix) Matrix {
	both := alike(x, y)
	x, y = both[0], both[1]
	if x.Size() == 1 {
		return Mul(x, y)
	}
	if x.Size() <= dotPiece {
		in := tape.Instruction{Op: tape.Dot, Rows: x.Rows, Cols: x.Cols, Alpha: 1, A: x.view, B: y.view}
		return x.b.emit(in).Scale(x.scale * y.scale)
	}

	var pieces []Matrix
	height := max(1, dotPiece/x.Cols)
	for i := 0; i < x.Rows; i += height {
		for j := 0; j < x.Cols; j += dotPiece {
			rows, cols := min(height, x.Rows-i), min(dotPiece, x.Cols-j)
			pieces = append(pieces, Dot(x.Block(i, j, rows, cols), y.Block(i, j, rows, cols)))
		}
	}
	return Sum(Stack(pieces...))
}

// Sum adds up all the entries.
func Sum(x Matrix) Matrix { return Dot(x, x.b.Number(1)) }

// RowSums is the column of each row's sum.
func RowSums(x Matrix) Matrix {
	const few = 4 // columns, for which a tile of a product would be mostly empty
	switch {
	case x.Cols <= few:
		terms := make([]Matrix, x.Cols)
		for j := range terms {
			terms[j] = x.Col(j)
		}
		return Add(terms...)
	case x.Rows == 1:
		return Sum(x)
	}
	return Product(x, x.b.Number(1).Repeat(x.Cols, 1))
}

// ColSums is the row of each column's sum.
func ColSums(x Matrix) Matrix { return RowSums(x.T()).T() }

// Dots cuts x and y into n equal blocks, and is the column of their inner products.
func Dots(n int, x, y Matrix) Matrix {
	if n == 1 {
		return Dot(x, y.Reshape(x.Rows, x.Cols))
	}
	return RowSums(Mul(x.Reshape(n, x.Size()/n), y.Reshape(n, x.Size()/n)))
}

// Norms cuts x into n equal blocks, and is the column of their lengths. No square overflows or underflows on the way.
func Norms(n int, x Matrix) Matrix {
	x = x.Reshape(n, x.Size()/n)
	if x.Cols <= shortRow {
		return x.b.emit(tape.Instruction{Op: tape.Norm, Rows: n, Cols: x.Cols, A: x.plain()})
	}

	const piece = shortRow / 2
	whole := x.Cols / piece * piece
	pieces := Norms(n*whole/piece, x.Block(0, 0, n, whole)).Reshape(n, whole/piece)
	if whole < x.Cols {
		pieces = Beside(pieces, Norms(n, x.Block(0, whole, n, x.Cols-whole)))
	}
	return Norms(n, pieces)
}

// ScaleEach cuts x into as many equal blocks as there are factors, and multiplies each block by its factor.
func ScaleEach(factors, x Matrix) Matrix { return Blockwise(Mul, factors, x) }

// Blockwise applies a function of entries to each of the numbers and to its own block of x, as [ScaleEach] does.
func Blockwise(f func(number, x Matrix) Matrix, numbers, x Matrix) Matrix {
	n := numbers.Size()
	if n == 1 {
		return f(numbers, x)
	}
	return f(numbers.Reshape(n, 1), x.Reshape(n, x.Size()/n)).Reshape(x.Rows, x.Cols)
}

// ColMax is the row of each column's largest entry.
func ColMax(x Matrix) Matrix {
	for x.Rows > 1 {
		half := (x.Rows + 1) / 2
		x = Max(x.Block(0, 0, half, x.Cols), x.Block(x.Rows-half, 0, half, x.Cols))
	}
	return x
}
