package synthetic

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// eachKind poses a few problems of every kind, from starts near their optima.
func eachKind(test func(kind int, p tasks.Problem)) {
	const d = 3
	table := normalTable(1)
	for k, kind := range kinds {
		f := &family{table: table, problems: []problem{{
			loss: kind(d, source{rand.New(rand.NewPCG(1, uint64(k)))}), noise: noise{samples: 5 + 10*(k%2)},
			stretch: []float64{1, 2, 0.5, 2, 4, 1, 0.5, 1, 0.25},
		}}}
		test(k, tasks.Family{Dim: d, Members: 1, Full: func() tasks.Sample { return f.losses(nil) }, Draw: func(key uint64) tasks.Sample { return f.losses(&key) }}.Problem())
	}
}

func TestGradientsAgainstFiniteDifferences(t *testing.T) {
	eachKind(func(kind int, p tasks.Problem) {
		for _, loss := range []tasks.Loss{p.Full, p.Draw(7)} {
			const h = 1e-6
			direction := []float64{1, -2, 0.5, -2, 0.3, 1, 0.5, 1, -1}
			at := func(step float64, grad tasks.Point) float64 {
				m := batch.Identity(1, 3)
				batch.AddScaled(m.Data, step, direction)
				return loss(tasks.Point{Matrices: m}, grad)
			}
			grad := tasks.Point{Matrices: batch.New(1, 3, 3)}
			at(0.1, grad)
			slope := batch.Dot(grad.Matrices.Data, direction)
			assert.InDelta(t, (at(0.1+h, tasks.Point{})-at(0.1-h, tasks.Point{}))/(2*h), slope, 1e-6*(1+math.Abs(slope)), "kind %d", kind)
		}
	})
}

// The planted optima are real: a solver comes close to an excess of zero, and never passes it.
func TestTheLeastExcessIsZero(t *testing.T) {
	const d = 3
	for k, kind := range kinds {
		l, s := kind(d, source{rand.New(rand.NewPCG(2, uint64(k)))}), newScratch(new(work.Scratch), d)
		copy(s.moment.Data, s.identity.Data)
		p := tasks.Problem{Dim: d, Matrices: 1, Full: func(x, grad tasks.Point) float64 {
			excess := l.excess(s, s.grad, x.Matrices)
			copy(grad.Matrices.Data, s.grad.Data)
			return excess
		}}
		start := batch.Of([]float64{2, 0.3, 0, 0.3, 1, 0, 0, 0, 0.5}, 1, d, d)
		r, err := train.Minimize(t.Context(), p, train.Options{Start: tasks.Point{Matrices: start}})
		require.NoError(t, err)
		assert.GreaterOrEqual(t, r.Loss, -1e-13, "kind %d", k)
		assert.Less(t, r.Loss, 1e-5*r.StartLoss, "kind %d", k)
	}
}
