package batch_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
)

func Example() {
	a := batch.Of([]float64{5, 4, 4, 5, 9, 0, 0, 16}, 2, 2, 2)
	values := make([]float64, 4)
	vectors := batch.New(2, 2, 2)
	roots := batch.New(2, 2, 2)
	if err := batch.SymEig(values, vectors, a); err != nil {
		panic(err)
	}
	for i, v := range values {
		values[i] = math.Sqrt(v)
	}
	batch.Spectral(roots, vectors, values)
	fmt.Printf("%.3f\n%.3f\n", roots.At(0), roots.At(1))
	// Output:
	// [2.000 1.000 1.000 2.000]
	// [3.000 0.000 0.000 4.000]
}

func random(r *rand.Rand, n, rows, cols int) batch.Matrices {
	m := batch.New(n, rows, cols)
	for i := range m.Data {
		m.Data[i] = r.NormFloat64()
	}
	return m
}

// dense is the matrix that an ordinary stack gives to place i of a batch.
func dense(m batch.Matrices, i int) *mat.Dense { return mat.NewDense(m.Rows, m.Cols, m.At(i%m.N)) }

func TestStacksPairUpAndSum(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	const n = 45
	for _, shape := range [][2]int{{1, 1}, {2, 2}, {5, 3}, {3, 5}, {20, 35}} {
		for options := range 16 {
			count := func(bit int) int { return max(1, n*(options>>bit&1)) }
			rows, cols := shape[0], shape[1]
			x := random(r, count(0), rows, rows)
			w := random(r, count(1), rows, cols)
			dst := random(r, count(2), cols, cols)
			batch.Symmetrize(x, x)
			operand := w
			if count(3) == n {
				operand = w.T().Clone().T()
			}
			want := batch.New(dst.N, cols, cols)
			for i := range max(x.N, w.N, dst.N) {
				var term mat.Dense
				term.Product(dense(w, i).T(), dense(x, i), dense(w, i))
				sum := dense(want, i)
				sum.Add(sum, &term)
			}
			same := func(what string) {
				require.True(t, mat.EqualApprox(mat.NewVecDense(len(dst.Data), want.Data),
					mat.NewVecDense(len(dst.Data), dst.Data), 1e-11),
					"%s %v %04b", what, shape, options)
			}

			batch.Congruence(dst, x, operand)
			same("congruence")
			half := batch.New(max(x.N, w.N), rows, cols)
			batch.Mul(half, x, operand)
			clear(dst.Data)
			batch.AddMul(dst, operand.T(), half)
			same("products")
		}
	}
}

func TestSpectralSumsRectangularMatrices(t *testing.T) {
	v, sum := batch.Of([]float64{1, 2, 3, 4}, 2, 1, 2), batch.New(1, 2, 2)
	batch.Spectral(sum, v, []float64{10, -1})
	require.Equal(t, []float64{1, 8, 8, 24}, sum.Data)
}

func TestFailuresNameTheFirstMatrixAndSpareTheRest(t *testing.T) {
	a := batch.Of([]float64{4, -1, math.NaN(), 9}, 4, 1, 1)
	out := batch.New(4, 1, 1)
	values := make([]float64, 4)
	require.EqualError(t, batch.Cholesky(out, a), "matrix 2 is not positive definite")
	require.Equal(t, "[2 NaN NaN 3]", fmt.Sprint(out.Data))
	require.EqualError(t, batch.SymEig(values, out, a), "matrix 3 holds a NaN or an infinity")
	require.Equal(t, "[4 -1 NaN 9]", fmt.Sprint(values))
}

func TestMismatchedShapesPanic(t *testing.T) {
	square := batch.New(2, 2, 2)
	wide := batch.New(2, 2, 3)
	three := batch.New(3, 2, 2)
	for name, call := range map[string]func(){
		"of":          func() { batch.Of(square.Data, 1, 2, 2) },
		"inner":       func() { batch.Mul(square, wide, square) },
		"count":       func() { batch.Mul(square, three, square) },
		"destination": func() { batch.Mul(square.T(), square, square) },
		"symmetric":   func() { batch.MulSym(wide, square, wide) },
		"congruence":  func() { batch.Congruence(square, square, wide) },
		"spectral":    func() { batch.Spectral(square, square, make([]float64, 3)) },
		"eigenvalues": func() { _ = batch.SymEig(make([]float64, 3), square, square) },
		"expm":        func() { batch.Expm(three, square) },
		"bound":       func() { batch.Bound(wide, 2) },
	} {
		require.PanicsWithValue(t, mat.ErrShape, call, name)
	}
}

func TestPivotedCholeskyRebuildsASemidefiniteMatrix(t *testing.T) {
	a := batch.Of([]float64{1, 2, 0, 2, 4, 0, 0, 0, 9}, 1, 3, 3)
	rows := batch.New(1, 3, 3)
	back := batch.New(1, 3, 3)
	assert.Equal(t, []int{2, 1, 0}, batch.PivotedCholesky(rows, a, []float64{1, 1, 1}))
	batch.MulSym(back, rows.T(), rows)
	assert.InDeltaSlice(t, a.Data, back.Data, 1e-15)
	assert.Equal(t, 0, batch.PivotedCholesky(rows, a, []float64{0.1, 1, 1})[0])
}
