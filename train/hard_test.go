package train_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// Problems that are hard for one geometry or another, with answers that are found without the solvers.

func table(t testing.TB, name string) dataset.Table {
	table, err := dataset.ReadTable("../testdata/"+name+".csv", "")
	require.NoError(t, err)
	return table
}

// rescaled returns x with each column divided by a figure of it.
func rescaled(x *mat.Dense, by func(column []float64) float64) *mat.Dense {
	y := mat.DenseCopyOf(x)
	for j := range x.RawMatrix().Cols {
		column := mat.Col(nil, j, x)
		y.SetCol(j, floats.ScaleTo(column, 1/by(column), column))
	}
	return y
}

func similarity(t testing.TB, x *mat.Dense, class []int) tasks.Problem {
	f, err := tasks.Similarity(x, class, 64)
	require.NoError(t, err)
	return f.Problem()
}

// withSpectrum returns a matrix with those eigenvalues and random eigenvectors. The same seed gives the same ones.
func withSpectrum(seed uint64, values ...float64) *mat.SymDense {
	d := len(values)
	vectors, m := scattered(1, d, 0, 1, seed), batch.New(1, d, d)
	_ = batch.SymEig(make([]float64, d), vectors, vectors) // it is finite
	batch.Spectral(m, vectors, values)
	return m.Sym(0)
}

// quadratic is ‖M − A‖², which is least at A with its negative eigenvalues set to zero.
func quadratic(a *mat.SymDense) tasks.Problem {
	d := a.SymmetricDim()
	return tasks.Problem{
		Dim: d,
		Full: func(x, grad tasks.Point) float64 {
			miss := floats.SubTo(make([]float64, d*d), x.Matrices.Data, a.RawSymmetric().Data)
			if !grad.IsZero() {
				floats.ScaleTo(grad.Matrices.Data, 2, miss)
			}
			return floats.Dot(miss, miss)
		},
	}
}

// elliptical is the mean of logdet M + rho((x − μ)'M⁻¹(x − μ)) over the rows x. Unless located, μ is zero.
func elliptical(x *mat.Dense, located bool, rho func(s float64) (value, slope float64)) tasks.Problem {
	n, d := x.Dims()
	p := tasks.Problem{Dim: d}
	if located {
		p.Vector = d
	}
	p.Full = func(at, grad tasks.Point) float64 {
		var factor mat.Cholesky
		var g mat.SymDense
		if !factor.Factorize(at.Matrices.Sym(0)) {
			return math.NaN()
		}
		_ = factor.InverseTo(&g) // it only warns of the condition number
		loss, pull := factor.LogDet(), mat.NewVecDense(d, nil)
		for i := range n {
			var u mat.VecDense
			r := mat.VecDenseCopyOf(x.RowView(i))
			if located {
				floats.Sub(r.RawVector().Data, at.Vector)
			}
			_ = factor.SolveVecTo(&u, r)
			value, slope := rho(mat.Dot(r, &u))
			loss += value / float64(n)
			g.SymRankOne(&g, -slope/float64(n), &u)
			pull.AddScaledVec(pull, -2*slope/float64(n), &u)
		}
		if !grad.IsZero() {
			copy(grad.Matrices.Data, mat.DenseCopyOf(&g).RawMatrix().Data)
			copy(grad.Vector, pull.RawVector().Data)
		}
		return loss
	}
	return p
}

func gaussian(s float64) (value, slope float64) { return s, 1 }

func student(freedom float64, d int) func(float64) (value, slope float64) {
	return func(s float64) (value, slope float64) {
		return (freedom + float64(d)) * math.Log1p(s/freedom), (freedom + float64(d)) / (freedom + s)
	}
}

func tyler(d int) func(float64) (value, slope float64) {
	return func(s float64) (value, slope float64) { return float64(d) * math.Log(s), float64(d) / s }
}

// reweighted solves an elliptical problem by the classical fixed-point iteration.
func reweighted(x *mat.Dense, located bool, rho func(float64) (value, slope float64)) tasks.Point {
	n, d := x.Dims()
	mean, m, weights := make([]float64, d), mat.NewSymDense(d, nil), make([]float64, n)
	floats.AddConst(1, weights)
	for range 500 {
		centred := mat.DenseCopyOf(x)
		for j := 0; j < d && located; j++ {
			mean[j] = stat.Mean(mat.Col(nil, j, x), weights)
		}
		m.Zero()
		for i := range n {
			floats.Sub(centred.RawRowView(i), mean)
			m.SymRankOne(m, weights[i]/float64(n), centred.RowView(i))
		}
		inverse := inverseOf(m)
		for i := range n {
			_, weights[i] = rho(mat.Inner(centred.RowView(i), inverse, centred.RowView(i)))
		}
	}
	answer := tasks.Point{Matrices: batch.Of(mat.DenseCopyOf(m).RawMatrix().Data, 1, d, d)}
	if located {
		answer.Vector = mean
	}
	return answer
}

func normalRows(n, d int, centre, spread float64, seed uint64) *mat.Dense {
	random, x := rand.New(rand.NewPCG(seed, 7)), mat.NewDense(n, d, nil)
	x.Apply(func(_, _ int, _ float64) float64 { return centre + spread*random.NormFloat64() }, x)
	return x
}

func nearness(t testing.TB, d int, condition float64) tasks.Problem {
	f, err := tasks.Nearness(tasks.NearnessOptions{Dim: d, Condition: condition})
	require.NoError(t, err)
	return f.Problem()
}

// A known is a problem with its least loss.
type known struct {
	name     string
	problem  tasks.Problem
	least    float64
	singular bool
}

func knownElliptical(name string, x *mat.Dense, located bool, rho func(float64) (value, slope float64)) known {
	p := elliptical(x, located, rho)
	return known{name: name, problem: p, least: p.Full(reweighted(x, located, rho), tasks.Point{})}
}
