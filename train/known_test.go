package train_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
)

func symmetric(entries ...float64) *mat.SymDense {
	return mat.NewSymDense(int(math.Sqrt(float64(len(entries)))), entries)
}

func stackOf(t testing.TB, matrices ...mat.Matrix) batch.Matrices {
	x, err := spd.Stack(matrices...)
	require.NoError(t, err)
	return x
}

// scattered returns n matrices expm(centre·I + spread·S), S a symmetrised normal matrix.
func scattered(n, d int, centre, spread float64, seed uint64) batch.Matrices {
	random, logs, x := rand.New(rand.NewPCG(seed, 0)), batch.New(n, d, d), batch.Identity(n, d)
	for i := range logs.Data {
		logs.Data[i] = centre*x.Data[i] + spread*random.NormFloat64()
	}
	batch.Symmetrize(logs, logs)
	batch.Expm(x, logs)
	return x
}

// meanOf is the mean squared distance to the matrices of x.
func meanOf(t testing.TB, x batch.Matrices, batchSize int) tasks.Problem {
	f, err := tasks.Clustering(x, make([]int, x.N), batchSize)
	require.NoError(t, err)
	return f.Problem()
}

func inverseOf(m mat.Matrix) *mat.Dense {
	var inverse mat.Dense
	_ = inverse.Inverse(m) // a singular matrix leaves entries that are not finite
	return &inverse
}

func setUpper(dst *mat.SymDense, m mat.Matrix) {
	for i := range dst.SymmetricDim() {
		for j := range i + 1 {
			dst.SetSym(j, i, m.At(j, i))
		}
	}
}

// gmmlCost is tr(S M) + tr(D M⁻¹), which is least where M S M = D.
func gmmlCost(s, d *mat.SymDense) tasks.Problem {
	return tasks.Func(s.SymmetricDim(), func(m, grad *mat.SymDense) float64 {
		var sm, dm, g mat.Dense
		inverse := inverseOf(m)
		sm.Mul(s, m)
		dm.Mul(d, inverse)
		if grad != nil {
			g.Mul(inverse, &dm)
			g.Sub(s, &g)
			setUpper(grad, &g)
		}
		return sm.Trace() + dm.Trace()
	})
}

// rootCost is the S-divergence of M to A plus that to I, which is least at the square root of A.
func rootCost(a *mat.SymDense) tasks.Problem {
	d := a.SymmetricDim()
	return tasks.Func(d, func(m, grad *mat.SymDense) float64 {
		var toA, toI, g mat.Dense
		toA.Add(m, a)
		toI.Add(m, batch.Identity(1, d).Sym(0))
		if grad != nil {
			g.Add(inverseOf(&toA), inverseOf(&toI))
			g.Sub(&g, inverseOf(m))
			setUpper(grad, &g)
		}
		return math.Log(mat.Det(&toA) * mat.Det(&toI) / mat.Det(m))
	})
}

// gaussians fits a covariance to each of two sets of points, whose means are the Euclidean part. It
// returns the problem and its answer, the sample moments.
func gaussians() (tasks.Problem, tasks.Point) {
	points := [][][]float64{
		{{1, 2}, {3, 1}, {0, -1}, {2, 4}, {-1, 0}},
		{{-2, 1}, {-1, 1.5}, {-3, -1}, {0, 0}},
	}
	p := tasks.Problem{Dim: 2, Matrices: 2, Vector: 4}
	p.Full = func(x, grad tasks.Point) (loss float64) {
		for k, set := range points {
			n, precision := float64(len(set)), inverseOf(x.Matrices.Sym(k))
			g, pull := mat.DenseCopyOf(precision), mat.NewVecDense(2, nil)
			loss += math.Log(mat.Det(x.Matrices.Sym(k)))
			for _, point := range set {
				var u mat.VecDense
				r := mat.NewVecDense(2, floats.SubTo(make([]float64, 2), point, x.Vector[2*k:2*k+2]))
				u.MulVec(precision, r)
				loss += mat.Dot(r, &u) / n
				g.RankOne(g, -1/n, &u, &u)
				pull.AddScaledVec(pull, -2/n, &u)
			}
			if grad.Vector != nil {
				copy(grad.Matrices.At(k), g.RawMatrix().Data)
				copy(grad.Vector[2*k:], pull.RawVector().Data)
			}
		}
		return loss
	}
	covariances := []float64{2, 1.4, 1.4, 2.96, 1.25, 0.4375, 0.4375, 0.921875}
	return p, tasks.Point{Matrices: batch.Of(covariances, 2, 2, 2), Vector: []float64{1, 1.2, -1.5, 0.375}}
}

// inOneBatch gives a problem the mini-batch that is all its data, so that stochastic solvers take their
// usual path, snapshots and transport included, and can still be exact.
func inOneBatch(p tasks.Problem) tasks.Problem {
	p.Samples, p.Batch = 8, 1
	p.Draw = func(uint64) tasks.Loss { return p.Full }
	return p
}
