package synthetic

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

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
		test(
			k,
			tasks.Family{
				Dim:     d,
				Members: 1,
				Full:    func() tasks.Sample { return sample{family: f} },
				Draw:    func(key uint64) tasks.Sample { return sample{family: f, key: &key} },
			}.Problem(),
		)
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
			assert.InDelta(t, (at(0.1+h, tasks.Point{})-at(0.1-h, tasks.Point{}))/(2*h), slope,
				1e-6*(1+math.Abs(slope)), "kind %d", kind)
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

// The planted optimum of a stream or a head is where the mean of its mini-batches' gradients is zero.
func TestStreamsAndHeadsAreUnbiasedAndHaveTheirGradients(t *testing.T) {
	const members, draws = 12, 3600
	for number, f := range Families(members, 1)[Steady+2:] {
		for k := range members {
			p := f.Some([]int{k})
			x := f.Origin(1)
			for _, loss := range []tasks.Loss{p.Full, p.Draw(3)} {
				grad, step, h := f.Origin(1), f.Origin(1), 1e-6
				loss(x, grad)
				at := func(t float64) float64 {
					floats.ScaleTo(step.Matrices.Data, 1+t, x.Matrices.Data)
					return loss(step, tasks.Point{})
				}
				slope := floats.Dot(grad.Matrices.Data, x.Matrices.Data)
				assert.InDelta(t, (at(h)-at(-h))/(2*h), slope, 1e-5*(1+math.Abs(slope)), "family %d, member %d", number,
					k)
			}

			r, err := train.Minimize(
				t.Context(),
				tasks.Problem{Dim: p.Dim, Matrices: p.Matrices, Full: p.Full},
				train.Options{},
			)
			require.NoError(t, err)
			assert.Less(t, r.Loss, 1e-8)

			slopes, grad := make([]float64, draws), f.Origin(1)
			for step := range slopes {
				batch := f.Draw(tasks.Key(uint64(step)))
				if timed, ok := batch.(sample); ok && timed.problems[k].stream.drift == nil {
					batch = timed.After([]int{step})
				}
				batch.Losses(make([]float64, 1), grad, r.Point, []int{k})
				slopes[step] = grad.Matrices.Data[0]
			}
			mean, deviation := stat.MeanStdDev(slopes, nil)
			assert.Less(t, math.Abs(mean), 4*deviation/math.Sqrt(draws), "family %d, member %d", number, k)
		}
	}
}
