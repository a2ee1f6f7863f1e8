package main

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

// A rowLoss is the loss of m on the rows x. It sets the gradient, which arrives zeroed, less that of the
// term ±log det m, whose sign it returns.
type rowLoss func(x, m, inverse, grad batch.Matrices) (loss, sign float64)

// overRows poses a loss on the standardised rows of a table.
func overRows(name string, table *mat.Dense, size int, f rowLoss) tasks.Problem {
	n, d := table.Dims()
	all := batch.New(1, n, d)
	for j := range d {
		column := mat.Col(nil, j, table)
		mean, deviation := stat.MeanStdDev(column, nil)
		for i, v := range column {
			all.Data[i*d+j] = (v - mean) / deviation
		}
	}
	on := func(x batch.Matrices) tasks.Loss {
		return func(at, grad tasks.Point) float64 {
			root, inverse, g := batch.New(1, d, d), batch.New(1, d, d), batch.New(1, d, d)
			if batch.Cholesky(root, at.Matrices) != nil {
				return math.NaN()
			}
			batch.InvertLower(g, root)
			batch.MulSym(inverse, g.T(), g)
			clear(g.Data)
			loss, sign := f(x, at.Matrices, inverse, g)
			for i := range d {
				loss += 2 * sign * math.Log(root.Data[i*d+i])
			}
			floats.AddScaled(g.Data, sign, inverse.Data)
			copy(grad.Matrices.Data, g.Data)
			return loss
		}
	}
	return tasks.Problem{Name: name, Dim: d, Samples: n, Batch: size, Full: on(all), Draw: func(key uint64) tasks.Loss {
		x, random := batch.New(1, size, d), rand.New(rand.NewPCG(key, 0))
		for i := range size {
			copy(x.Data[i*d:], all.Data[random.IntN(n)*d:][:d])
		}
		return on(x)
	}}
}

// scatter is mean ρ(x'M⁻¹x) + log det M.
func scatter(rho func(s, d float64) (value, slope float64)) rowLoss {
	return func(x, _, inverse, grad batch.Matrices) (loss, sign float64) {
		n, d, solved := float64(x.Rows), x.Cols, x.Clone()
		batch.Mul(solved, x, inverse)
		for i := range x.Rows {
			row := solved.Data[i*d:][:d]
			value, slope := rho(floats.Dot(row, x.Data[i*d:][:d]), float64(d))
			loss += value / n
			floats.Scale(math.Sqrt(slope/n), row)
		}
		batch.MulSym(grad, solved.T(), solved)
		floats.Scale(-1, grad.Data)
		return loss, 1
	}
}

func tyler(s, d float64) (value, slope float64) { return d * math.Log(s), d / s }

func student(s, d float64) (value, slope float64) {
	return (4 + d) * math.Log1p(s/4), (4 + d) / (4 + s)
}

// sparsePrecision is mean x'Mx − log det M + 0.1·Σ √(M_ij² + 1e-4) over i ≠ j.
func sparsePrecision(x, m, _, grad batch.Matrices) (loss, sign float64) {
	batch.MulSym(grad, x.T(), x)
	floats.Scale(1/float64(x.Rows), grad.Data)
	loss = floats.Dot(grad.Data, m.Data)
	for i, v := range m.Data {
		if i%(m.Rows+1) != 0 {
			size := math.Sqrt(v*v + 1e-4)
			loss, grad.Data[i] = loss+0.1*size, grad.Data[i]+0.1*v/size
		}
	}
	return loss, -1
}
