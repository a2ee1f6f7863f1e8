package learned_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/internal/learned"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// BenchmarkStack takes 1,000 steps on small matrices whose gradients are noisy. It is for profiling:
// benchmark_stacks.py, among the Python package's tests, has the ratio to Adam.
func BenchmarkStack(b *testing.B) {
	const n, d, steps = 10_000, 3, 1000
	general, err := model.Pretrained()
	require.NoError(b, err)
	stack, err := general.Stack(geometry.AffineInvariant{Dim: d, Matrices: n}, nil)
	require.NoError(b, err)

	noise, gradient := make([]float64, n*d*d+7*steps), make([]float64, n*d*d)
	for i := range noise {
		noise[i] = 0.3 * rand.NormFloat64()
	}

	for b.Loop() {
		stack.Rows = make([]float64, n*stack.Width())
		value, optimum := batch.Identity(n, d).Data, batch.Identity(n, d).Data
		view := learned.View[float64]{Stack: stack, Value: learned.Parts[float64]{value}}

		for step := range steps {
			copy(gradient, noise[7*step:])
			batch.AddScaled(gradient, 1, value)
			batch.AddScaled(gradient, -2, optimum)
			require.NoError(b, view.Step(learned.Parts[float64]{gradient}, nil))
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n*steps), "ns/matrix")
}
