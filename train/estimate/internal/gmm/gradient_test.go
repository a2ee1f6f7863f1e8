package gmm

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/tasks"
)

func TestEveryChartHasTheRightGradient(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	x := mat.NewDense(700, 3, nil)
	x.Apply(func(i, j int, _ float64) float64 { return float64(1+j)*random.NormFloat64() + float64(i%3*j) }, x)
	s, err := newSurvey(t.Context(), x)
	require.NoError(t, err)
	m, err := s.start(t.Context(), s.objective(x, startPenalty), 3, true, random)
	require.NoError(t, err)
	for name, solver := range solvers {
		for _, penalty := range []float64{0, 30} {
			o := s.objective(x, penalty)
			p, start := (&lossInForm{objective: o, form: solver.form(m, s.spread), origin: m}).problem(t.Context())
			e, err := o.evaluate(t.Context(), m)
			require.NoError(t, err)
			assert.InDelta(t, -e.value, p.Full(start, tasks.Point{}), 1e-12, "%s starts at the model", name)

			p.Start = func() tasks.Point { return start }
			check, err := tasks.CheckGradient(p, tasks.CheckOptions{})
			require.NoError(t, err)
			assert.True(t, check.OK, "%s: %v", name, check)
		}
	}
}
