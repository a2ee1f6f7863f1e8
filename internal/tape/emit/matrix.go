package emit

import (
	"fmt"
	"math"

	"github.com/spdopt/spdopt/internal/tape"
)

// A Matrix is a view of a buffer, times a number. A stack of matrices is one tall matrix.
type Matrix struct {
	Rows, Cols int

	b     *Builder
	view  tape.View
	scale float64
}

// viewing is another view with the scale of m. The stride along a side of length 1 is 0, so that equal views compare
// equal.
func (m Matrix) viewing(v tape.View, rows, cols int) Matrix {
	if rows == 1 {
		v.Row = 0
	}
	if cols == 1 {
		v.Col = 0
	}
	m.view = v
	m.Rows, m.Cols = rows, cols
	return m
}

// Builder returns the one that m belongs to.
func (m Matrix) Builder() *Builder { return m.b }

// Size counts the entries.
func (m Matrix) Size() int { return m.Rows * m.Cols }

// maxScale bounds a scale that is put off, and its inverse. A larger one could overflow where the entries would not.
const maxScale = 1e30

// Scale is alpha·m. A scale of zero gives zeros, whatever m has.
func (m Matrix) Scale(alpha float64) Matrix {
	m.scale *= alpha

	switch size := math.Abs(m.scale); {
	case size == 0:
		return m.b.Number(0).Repeat(m.Rows, m.Cols)
	case !m.constant() && (size > maxScale || size < 1/maxScale):
		return m.b.emit(combination(m))
	}
	return m
}

// Shift adds c to every entry.
func (m Matrix) Shift(c float64) Matrix { return Add(m, m.b.Number(c)) }

// T is the transpose.
func (m Matrix) T() Matrix { return m.viewing(m.view.T(), m.Cols, m.Rows) }

// Block is the rows × cols entries from entry (i, j) on.
func (m Matrix) Block(i, j, rows, cols int) Matrix {
	mustFit(min(i, j) >= 0 && i+rows <= m.Rows && j+cols <= m.Cols, "block", m)
	return m.viewing(m.view.From(i, j), rows, cols)
}

// Row is row i.
func (m Matrix) Row(i int) Matrix { return m.Block(i, 0, 1, m.Cols) }

// Col is column j.
func (m Matrix) Col(j int) Matrix { return m.Block(0, j, m.Rows, 1) }

// Every is the rows first, first + step, first + 2·step and so on.
func (m Matrix) Every(first, step int) Matrix {
	v := m.view.From(first, 0)
	v.Row *= step
	return m.viewing(v, (m.Rows-first+step-1)/step, m.Cols)
}

// Diagonal is that of a square matrix, as a column.
func (m Matrix) Diagonal() Matrix {
	v := m.view
	v.Row += v.Col
	return m.viewing(v, m.Rows, 1)
}

// Repeat stretches each side of length 1 to the given length.
func (m Matrix) Repeat(rows, cols int) Matrix {
	mustFit(
		(m.Rows == rows || m.Rows == 1) && (m.Cols == cols || m.Cols == 1),
		"repeat",
		m,
		Matrix{Rows: rows, Cols: cols},
	)
	return m.viewing(m.view, rows, cols)
}

// Reshape gives the entries, row by row, another shape. It copies them if they are not evenly spaced.
func (m Matrix) Reshape(rows, cols int) Matrix {
	mustFit(m.Size() == rows*cols, "reshape", m, Matrix{Rows: rows, Cols: cols})
	if m.Rows == rows {
		return m
	}

	v := m.view
	switch {
	case m.Cols == 1:
		v.Col = v.Row
	case m.Rows > 1 && v.Row != m.Cols*v.Col:
		return m.b.emit(combination(m)).Reshape(rows, cols)
	}
	v.Row = cols * v.Col
	return m.viewing(v, rows, cols)
}

// Flat is the entries as one row.
func (m Matrix) Flat() Matrix { return m.Reshape(1, m.Size()) }

// Split cuts a stack into its n matrices.
func (m Matrix) Split(n int) []Matrix {
	mustFit(m.Rows%n == 0, "split", m)
	parts := make([]Matrix, n)
	for k := range parts {
		parts[k] = m.Block(k*m.Rows/n, 0, m.Rows/n, m.Cols)
	}
	return parts
}

// Stack puts matrices of one width one below the other.
func Stack(parts ...Matrix) Matrix { return join(parts, 1, 0) }

// Beside puts matrices of one height side by side.
func Beside(parts ...Matrix) Matrix { return join(parts, 0, 1) }

// join lays the parts out downward or across, whichever is 1.
func join(parts []Matrix, down, across int) Matrix {
	first := parts[0]
	if len(parts) == 1 {
		return first
	}

	rows, cols := first.Rows, first.Cols
	for _, part := range parts[1:] {
		mustFit(down*part.Cols+across*part.Rows == down*first.Cols+across*first.Rows, "join", parts...)
		rows += down * part.Rows
		cols += across * part.Cols
	}

	key := fmt.Sprint(down, parts)
	return first.b.Once(key, func() []Matrix { return []Matrix{first.b.assemble(parts, rows, cols)} })[0]
}

// assemble copies the parts into a new matrix, each to the right of the last or, if there is no room, below it.
func (b *Builder) assemble(parts []Matrix, rows, cols int) Matrix {
	whole := b.buffer(tape.Buffer{Space: tape.Scratch}, rows, cols)
	i, j := 0, 0
	for _, part := range parts {
		in := combination(part)
		in.Out = whole.Block(i, j, part.Rows, part.Cols).view
		b.add(in)

		j += part.Cols
		if j == cols {
			i, j = i+part.Rows, 0
		}
	}
	return whole
}

// Gather is the rows of a table whose numbers are in a column. The caller answers for their range.
func Gather(table, numbers Matrix) Matrix {
	mustFit(numbers.Cols == 1, "gather", table, numbers)
	in := tape.Instruction{Op: tape.Gather, Rows: numbers.Rows, Cols: table.Cols, Inner: table.Rows}
	in.A, in.B = table.view, numbers.plain()
	return table.b.emit(in).Scale(table.scale)
}

func (m Matrix) constant() bool { return m.view.Buffer == m.b.one.Buffer }
func (m Matrix) zero() bool     { return m.scale == 0 }

// plain is a view that has the entries with no scale left over.
func (m Matrix) plain() tape.View {
	switch {
	case m.scale == 1:
		return m.view
	case m.constant():
		return m.b.number(m.scale)
	}
	return m.b.emit(combination(m)).view
}
