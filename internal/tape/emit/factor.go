package emit

import (
	"fmt"

	"github.com/spdopt/spdopt/internal/tape"
)

// quarters cuts a square matrix that is too large for one warp into [a ·; b c].
func quarters(m Matrix) (a, b, c Matrix) {
	k, rest := m.Rows/2, m.Rows-m.Rows/2
	return m.Block(0, 0, k, k), m.Block(k, 0, rest, k), m.Block(k, k, rest, rest)
}

// lower is [a 0; b c].
func lower(a, b, c Matrix) Matrix {
	zeros := a.b.Number(0).Repeat(a.Rows, c.Cols)
	return Stack(Beside(a, zeros), Beside(b, c))
}

func factorise(op tape.Op, m Matrix) Matrix {
	mustFit(m.Rows == m.Cols, "factorise", m)
	return m.b.emit(tape.Instruction{Op: op, Rows: m.Rows, Cols: m.Cols, A: m.plain()})
}

// Cholesky is the lower triangular L with LL' = m. It has NaN in it if m is not positive definite.
func Cholesky(m Matrix) Matrix {
	if m.Rows <= tape.MaxFactor {
		return factorise(tape.Cholesky, m)
	}

	a, b, c := quarters(m)
	first := Cholesky(a)
	below := Product(b, InvertLower(first).T())
	return lower(first, below, Cholesky(Sub(c, Product(below, below.T()))))
}

// InvertLower is the inverse of a lower triangular matrix.
func InvertLower(l Matrix) Matrix {
	if l.Rows <= tape.MaxFactor {
		return factorise(tape.InvertLower, l)
	}

	a, b, c := quarters(l)
	first, second := InvertLower(a), InvertLower(c)
	return lower(first, Product(second, b, first).Scale(-1), second)
}

// Eigen decomposes the symmetric part of m. The values are a column in no order, and the vectors are columns.
func Eigen(m Matrix) (values, vectors Matrix) {
	d := m.Rows
	if d > tape.MaxFactor {
		panic(
			fmt.Errorf("it needs eigenvalues, which a GPU finds only up to d = %d, and here d = %d", tape.MaxFactor, d),
		)
	}

	both := factorise(tape.Eigen, m).Split(2)
	return both[0].Diagonal(), both[1]
}

// Spectral is U·diag(f)·U', for a column f.
func Spectral(u, f Matrix) Matrix { return Product(Mul(u, f.T()), u.T()) }

// Ascending is the permutation matrix P for which Pv is a column v in ascending order.
func Ascending(v Matrix) Matrix {
	place := v.b.Count(v.Rows)
	ties := Gate(Less(place, place.T()), Equal(v, v.T()))
	rank := ColSums(Add(Less(v, v.T()), ties))
	return Equal(place, rank)
}
