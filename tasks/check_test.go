package tasks

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

func TestEveryTasksGradientPassesTheCheckAndAWrongOneFails(t *testing.T) {
	for _, d := range []int{1, 2, 7} {
		for _, f := range threeTasks(t, d) {
			p := f.Problem()
			for seed, right := range []Loss{p.Full, p.Draw(1), p.Draw(2)} {
				o := CheckOptions{Seed: uint64(seed)}
				p.Full = right
				c, err := CheckGradient(p, o)
				require.NoError(t, err)
				require.True(t, c.OK, "%s, size %d: %v", f.Name, d, c)
				require.InDelta(t, 2, c.Slope, 0.05)

				p.Full = func(x, grad Point) float64 {
					defer floats.Scale(1.001, grad.Matrices.Data)
					return right(x, grad)
				}
				c, err = CheckGradient(p, o)
				require.NoError(t, err)
				require.False(t, c.OK, "%s, size %d: %v", f.Name, d, c)
				require.InDelta(t, 1, c.Slope, 0.1)
			}
		}
	}
}

func TestCheckAcceptsALossThatIsLinearAlongGeodesics(t *testing.T) {
	c, err := CheckGradient(Func(3, func(m, grad *mat.SymDense) float64 {
		var factor mat.Cholesky
		require.True(t, factor.Factorize(m))
		if grad != nil {
			require.NoError(t, factor.InverseTo(grad))
		}
		return factor.LogDet()
	}), CheckOptions{})
	require.NoError(t, err)
	require.True(t, c.OK, c)
}

func TestCheckSeesTheEuclideanPartAndAsymmetry(t *testing.T) {
	check := func(matrixGrad []float64, vectorGrad float64) GradientCheck {
		c, err := CheckGradient(Problem{Dim: 2, Matrices: 1, Vector: 1, Full: func(x, grad Point) float64 {
			copy(grad.Matrices.Data, matrixGrad)
			copy(grad.Vector, []float64{vectorGrad})
			return x.Matrices.Data[1] + 3*x.Vector[0]
		}}, CheckOptions{})
		require.NoError(t, err)
		return c
	}
	require.True(t, check([]float64{0, 0.5, 0.5, 0}, 3).OK)
	require.Contains(t, check([]float64{0, 0.5, 0.5, 0}, 2).String(), "wrong")
	require.Contains(t, check([]float64{0, 1, 0, 0}, 3).String(), "not symmetric")
}

func TestCheckRefusesAPointThatDoesNotServe(t *testing.T) {
	p := Func(2, func(_, _ *mat.SymDense) float64 { return math.NaN() })
	for want, at := range map[string]batch.Matrices{
		"size 3×3": batch.Identity(1, 3), "loss is NaN": batch.Identity(1, 2), "matrix": batch.New(1, 2, 2),
	} {
		_, err := CheckGradient(p, CheckOptions{At: Point{Matrices: at}})
		require.ErrorIs(t, err, fault.ErrInput)
		require.ErrorContains(t, err, want)
	}
}
