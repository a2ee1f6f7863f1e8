package emit

// A Batch is a stack seen as its matrices, or as their transposes. One of a single matrix goes with all of another's.
type Batch struct {
	tall       Matrix
	n          int
	transposed bool
}

// Where at least manyMatrices are at most smallSide wide, an instruction takes one row of each of them. A task for each
// matrix would leave most of its warp idle.
const manyMatrices, smallSide = 8, 4

// Batch sees m as a stack of n matrices.
func (m Matrix) Batch(n int) Batch {
	mustFit(m.Rows%n == 0, "batch", m)
	return Batch{tall: m, n: n}
}

// T transposes each matrix, at no cost.
func (x Batch) T() Batch {
	x.transposed = !x.transposed
	return x
}

// At is matrix k.
func (x Batch) At(k int) Matrix {
	rows := x.tall.Rows / x.n
	m := x.tall.Block(k%x.n*rows, 0, rows, x.tall.Cols)
	if x.transposed {
		return m.T()
	}
	return m
}

func (x Batch) small() bool { return max(x.At(0).Rows, x.At(0).Cols) <= smallSide }

// across has row i of each matrix as its own rows.
func (x Batch) across(i int) Matrix {
	flat, width := x.tall.Reshape(x.n, x.tall.Size()/x.n), x.tall.Cols
	if x.transposed {
		return flat.T().Every(i, width).T()
	}
	return flat.Block(0, i*width, x.n, width)
}

// fromRows undoes across.
func fromRows(count int, row func(i int) Matrix) Matrix {
	rows := make([]Matrix, count)
	for i := range rows {
		rows[i] = row(i)
	}
	return Beside(rows...).Reshape(rows[0].Rows*count, rows[0].Cols)
}

// Map is the stack of what f gives for each k below n.
func Map(n int, f func(k int) Matrix) Matrix {
	parts := make([]Matrix, n)
	for k := range parts {
		parts[k] = f(k)
	}
	return Stack(parts...)
}

// Tall is the stack as one matrix.
func (x Batch) Tall() Matrix {
	switch {
	case !x.transposed:
		return x.tall
	case x.n >= manyMatrices && x.small():
		return fromRows(x.tall.Cols, x.across)
	}
	return Map(x.n, x.At)
}

// Times is the product of each pair of matrices.
func (x Batch) Times(y Batch) Batch {
	n := max(x.n, y.n)
	switch {
	case y.n == 1 && !x.transposed:
		return Product(x.tall, y.At(0)).Batch(n)
	case n < manyMatrices || !x.small() || !y.small():
		return Map(n, func(k int) Matrix { return Product(x.At(k), y.At(k)) }).Batch(n)
	}

	return fromRows(x.At(0).Rows, func(i int) Matrix {
		terms := make([]Matrix, x.At(0).Cols)
		for k := range terms {
			terms[k] = Mul(x.across(i).Col(k), y.across(k))
		}
		return Add(terms...)
	}).Batch(n)
}

// Total is the sum of the matrices.
func (x Batch) Total() Matrix {
	terms := make([]Matrix, x.n)
	for k := range terms {
		terms[k] = x.At(k)
	}
	return Add(terms...)
}

// Congruence is w'xw for each pair of matrices.
func Congruence(x, w Batch) Batch { return w.T().Times(x.Times(w)) }

// IdentityLike is I in the place of each square matrix of a stack.
func IdentityLike(x Matrix) Matrix {
	d := x.Cols
	return x.b.Identity(d).Flat().Repeat(x.Rows/d, d*d).Reshape(x.Rows, d)
}

// Traces is the column of the traces of a stack's square matrices.
func Traces(x Matrix) Matrix {
	d := x.Cols
	if x.Rows == d {
		return Sum(x.Diagonal())
	}
	return RowSums(x.Reshape(x.Rows/d, d*d).T().Every(0, d+1).T())
}
