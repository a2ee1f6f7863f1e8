package model_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train"
)

func general(t testing.TB) model.Optimizer {
	o, err := model.Pretrained()
	require.NoError(t, err)
	return o
}

func minimize(t *testing.T, p tasks.Problem, o train.Options) train.Result {
	o.Optimizer = general(t)
	r, err := train.Minimize(t.Context(), p, o)
	require.NoError(t, err)
	return r
}

func nearnessProblem(t testing.TB, d int, seed uint64) tasks.Problem {
	f, err := tasks.Nearness(tasks.NearnessOptions{Dim: d, Seed: seed})
	require.NoError(t, err)
	return f.Problem()
}

func textureMeans(t *testing.T) tasks.Problem {
	textures, _ := dataset.Textures()
	f, err := tasks.Clustering(textures.Matrices, textures.Labels.Class, 24)
	require.NoError(t, err)
	return f.Problem()
}

// altered wraps each of a problem's losses.
func altered(p tasks.Problem, wrap func(tasks.Loss) tasks.Loss) tasks.Problem {
	full, draw := p.Full, p.Draw
	p.Full, p.Draw = wrap(full), func(key uint64) tasks.Loss { return wrap(draw(key)) }
	return p
}

func TestGeneralSolvesNearnessAtAnySize(t *testing.T) {
	for d := 1; d <= 32; d++ {
		assert.Less(t, minimize(t, nearnessProblem(t, d, uint64(d)), train.Options{Steps: 100}).Loss, 1e-8, "d = %d", d)
	}
}

func TestGeneralIgnoresTheScaleOfTheLoss(t *testing.T) {
	for _, p := range []tasks.Problem{nearnessProblem(t, 7, 1), textureMeans(t)} {
		want := pointAfter(t, general(t), p, 10)
		for _, scale := range []float64{1e-200, 1e-12, 1e12, 1e200} {
			scaled := altered(p, func(f tasks.Loss) tasks.Loss {
				return func(x, grad tasks.Point) float64 {
					defer floats.Scale(scale, grad.Matrices.Data)
					return scale * f(x, grad)
				}
			})
			assert.InDeltaSlice(t, want, pointAfter(t, general(t), scaled, 10), 1e-9*floats.Max(want), "%s times %g",
				p.Name, scale)
		}
	}
}

// The problem f(B M B') from the start B⁻¹B⁻ᵀ is f from I in other coordinates, and in a rotated frame.
func TestGeneralIgnoresTheFrame(t *testing.T) {
	const d = 4
	p, b, random := nearnessProblem(t, d, 1), batch.New(1, d, d), rand.New(rand.NewPCG(1, 2))
	for i := range b.Data {
		b.Data[i] = random.NormFloat64()
	}
	moved := altered(p, func(f tasks.Loss) tasks.Loss {
		return func(x, grad tasks.Point) float64 {
			m, g := batch.New(1, d, d), batch.New(1, d, d)
			batch.Congruence(m, x.Matrices, b.T())
			loss := f(tasks.Point{Matrices: m}, tasks.Point{Matrices: g})
			if grad.Matrices.Data != nil {
				batch.Congruence(grad.Matrices, g, b)
			}
			return loss
		}
	})
	start, inverse, got := batch.New(1, d, d), batch.New(1, d, d), batch.New(1, d, d)
	require.NoError(t, mat.NewDense(d, d, inverse.Data).Inverse(mat.NewDense(d, d, b.Data)))
	batch.MulSym(start, inverse, inverse.T())
	batch.Congruence(
		got,
		minimize(t, moved, train.Options{Steps: 10, Start: tasks.Point{Matrices: start}}).Point.Matrices,
		b.T(),
	)
	assert.InDeltaSlice(t, pointAfter(t, general(t), p, 10), got.Data, 1e-8)
}

func TestGeneralBacksOffFromWhatIsNotFinite(t *testing.T) {
	// The optimum, 20 I, is just inside the loss's domain.
	for _, outside := range []float64{math.NaN(), math.Inf(1)} {
		refused := 0
		p := tasks.Func(2, func(m, grad *mat.SymDense) float64 {
			if m.Trace() > 40.5 {
				refused++
				return outside
			}
			det := m.At(0, 0)*m.At(1, 1) - m.At(0, 1)*m.At(0, 1)
			if grad != nil {
				grad.SetSym(0, 0, 0.05-m.At(1, 1)/det)
				grad.SetSym(1, 1, 0.05-m.At(0, 0)/det)
				grad.SetSym(0, 1, m.At(0, 1)/det)
			}
			return 0.05*m.Trace() - math.Log(det)
		})
		r := minimize(t, p, train.Options{})
		assert.Positive(t, refused)
		assert.Equal(t, model.Converged, r.Stop)
		assert.InDeltaSlice(t, []float64{20, 0, 0, 20}, r.Point.Matrices.Data, 1e-6)
	}

	// One mini-batch in eight has a gradient that is not finite, wherever the point is.
	p := nearnessProblem(t, 5, 1)
	draw := p.Draw
	p.Draw = func(key uint64) tasks.Loss {
		return func(x, grad tasks.Point) float64 {
			loss := draw(key)(x, grad)
			if key%8 == 0 && grad.Matrices.Data != nil {
				grad.Matrices.Data[3] = math.NaN()
			}
			return loss
		}
	}
	assert.Less(t, minimize(t, p, train.Options{Steps: 500}).Loss, 1e-8)
}

func TestGeneralLeavesThePointAloneOnAZeroGradient(t *testing.T) {
	p, flat := nearnessProblem(t, 3, 1), false
	draw := p.Draw
	p.Draw = func(key uint64) tasks.Loss {
		return func(x, grad tasks.Point) float64 {
			loss := draw(key)(x, grad)
			if flat {
				clear(grad.Matrices.Data)
			}
			return loss
		}
	}
	it, err := model.NewIterate(p, tasks.Point{}, 0)
	require.NoError(t, err)
	step, err := general(t).Start(it)
	require.NoError(t, err)
	for k := 0; it.Loss() > 1e-8; k++ {
		require.Less(t, k, 200)
		before := slices.Clone(it.Point().Matrices.Data)
		flat = k%4 == 0
		require.NoError(t, it.Advance(step))
		assert.Equal(t, flat, slices.Equal(before, it.Point().Matrices.Data), "step %d", k)
	}
}

// The gap falls as 1/t, also where the optimum is singular.
func TestGeneralKeepsConverging(t *testing.T) {
	table, err := dataset.Reader{}.Table("../testdata/wine.csv")
	require.NoError(t, err)
	wine, err := tasks.Similarity(table.Rows, table.Labels.Class, 64)
	require.NoError(t, err)
	for _, p := range []tasks.Problem{textureMeans(t), wine.Problem()} {
		least, err := train.Minimize(t.Context(), p, train.Options{})
		require.NoError(t, err)
		gap := func(steps int) float64 {
			var gaps []float64
			for seed := range uint64(3) {
				gaps = append(
					gaps,
					minimize(t, p, train.Options{Steps: steps, Seed: seed, NoRemaining: true}).Loss-least.Loss,
				)
			}
			return slices.Sorted(slices.Values(gaps))[1]
		}
		early, middle, late := gap(100), gap(1000), gap(10_000)
		assert.Less(t, middle, early/4, p.Name)
		assert.Less(t, late, middle/4, p.Name)
	}
}

func TestGeneralMovesAEuclideanPartAtItsOwnScale(t *testing.T) {
	for _, n := range []int{1, 3, 4, 50} {
		for _, scale := range []float64{1e-6, 1, 1e4, 1e8} {
			base := nearnessProblem(t, 2, 1)
			p := tasks.Problem{Dim: 2, Matrices: 1, Vector: n, Full: func(x, grad tasks.Point) float64 {
				loss := base.Full(x, grad)
				for i, v := range x.Vector {
					miss := v/scale - float64(i%5) - 1
					if loss += miss * miss; grad.Vector != nil {
						grad.Vector[i] = 2 * miss / scale
					}
				}
				return loss
			}}
			assert.Less(t, minimize(t, p, train.Options{Steps: 300, Tolerance: 1e-30}).Loss, 1e-12,
				"a vector of %d at %g", n, scale)
		}
	}
}

// BenchmarkGeneralStep times the first hundred steps of general and of RSGD by turns, gradients included.
func BenchmarkGeneralStep(b *testing.B) {
	for _, d := range []int{22, 32, 128} {
		random := rand.New(rand.NewPCG(1, 2))
		rows, roots, x := batch.New(1, 1000, d), batch.New(288, 3*d, d), batch.New(288, d, d)
		for _, m := range []batch.Matrices{rows, roots} {
			for i := range m.Data {
				m.Data[i] = random.NormFloat64() / math.Sqrt(float64(d))
			}
		}
		batch.MulSym(x, roots.T(), roots)
		classes := slices.Repeat([]int{0, 1, 2, 3}, 250)
		means, err := tasks.Clustering(x, classes[:x.N], 32)
		require.NoError(b, err)
		similarity, err := tasks.Similarity(mat.NewDense(1000, d, rows.Data), classes, 160)
		require.NoError(b, err)
		for _, p := range []tasks.Problem{nearnessProblem(b, d, 1), means.Problem(), similarity.Problem()} {
			b.Run(fmt.Sprintf("%s-%d", p.Name, d), func(b *testing.B) {
				rate, err := train.Probe(b.Context(), p, train.Options{Steps: 10})
				require.NoError(b, err)
				var elapsed [2]time.Duration
				var steps [2]int
				for b.Loop() {
					for i, o := range []model.Optimizer{general(b), model.RSGD{Rate: rate / 2}} {
						r, err := train.Minimize(
							b.Context(),
							p,
							train.Options{Optimizer: o, Steps: 100, Tolerance: 1e-300},
						)
						require.NoError(b, err)
						elapsed[i], steps[i] = elapsed[i]+r.Elapsed, steps[i]+r.Steps
					}
				}
				ours, theirs := elapsed[0].Seconds()/float64(steps[0]), elapsed[1].Seconds()/float64(steps[1])
				b.ReportMetric(ours*1e6, "µs/step")
				b.ReportMetric(ours/theirs, "times-rsgd")
			})
		}
	}
}

// BenchmarkStepAlone times the first hundred steps of general and of RSGD by turns, less the time in the loss.
func BenchmarkStepAlone(b *testing.B) {
	for _, d := range []int{32, 128} {
		b.Run(fmt.Sprint(d), func(b *testing.B) {
			f, err := tasks.Nearness(tasks.NearnessOptions{Dim: d, Condition: 1e4})
			require.NoError(b, err)
			p, inLoss := f.Problem(), time.Duration(0)
			rate, err := train.Probe(b.Context(), p, train.Options{Steps: 10})
			require.NoError(b, err)
			draw := p.Draw
			p.Draw = func(key uint64) tasks.Loss {
				return func(x, grad tasks.Point) float64 {
					defer func(began time.Time) { inLoss += time.Since(began) }(time.Now())
					return draw(key)(x, grad)
				}
			}
			var spent [2]time.Duration
			for b.Loop() {
				for i, o := range []model.Optimizer{general(b), model.RSGD{Rate: rate / 2}} {
					it, err := model.NewIterate(p, tasks.Point{}, 1)
					require.NoError(b, err)
					step, err := o.Start(it)
					inLoss = 0
					began := time.Now()
					for err == nil && it.Steps() < 100 {
						err = it.Advance(step)
					}
					spent[i] += time.Since(began) - inLoss
					require.NoError(b, err)
				}
			}
			b.ReportMetric(spent[0].Seconds()*1e4/float64(b.N), "µs/step")
			b.ReportMetric(spent[0].Seconds()/spent[1].Seconds(), "times-rsgd")
		})
	}
}
