package experiments

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sort"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
	"github.com/spdopt/spdopt/train/chart"
)

// An Eigenvector is a tuned solver's gap to the largest eigenvalue, relative to it, after some passes over the rows.
type Eigenvector struct {
	Solver string  `json:"solver"`
	Passes int     `json:"passes"`
	Gap    float64 `json:"gap"`
}

// eigenvector makes Figure 11: RSGD and RSVRG on the sphere, for the digits' first principal component.
func (l *lab) eigenvector() error {
	p := leadingEigenvector(dataset.Digits().Rows, 16)
	_, d := dataset.Digits().Rows.Dims()
	passes := quickOr(l, 3, 30)

	figure := chart.Chart{
		Title: "leading eigenvector of the digits", XLabel: "passes over the rows", YLabel: "relative gap", LogY: true,
	}
	for _, solver := range []struct {
		model.Optimizer
		batches int // the cost of a step, with its share of the full gradients
	}{{model.RSGD{}, 1}, {model.RSVRG{}, 3}} {
		c, err := train.Compare(l.env.Context, p, train.CompareOptions{
			Solvers:   []model.Optimizer{solver.Optimizer},
			Measures:  []train.Measure{{MeanLogGap: true}},
			RateOnly:  l.Quick,
			Steps:     passes * p.Samples / p.Batch / solver.batches,
			EveryStep: true,
			Seeds:     quickOr(l, 1, 5),
			Seed:      l.env.Seed,
			Start:     tasks.Point{Matrices: batch.Of(slices.Repeat([]float64{1}, d), 1, d, 1)},
			Trials:    filepath.Join(l.Out, "trials.jsonl"),
			Progress:  l.env.Reporter(solver.Name() + " for an eigenvector"),
		})
		if err != nil {
			return err
		}

		curve, line := c.Solvers[0], chart.Line{Name: solver.Name()}
		for pass := range passes + 1 {
			last := sort.SearchInts(curve.Evaluations, pass*p.Samples+1) - 1
			gap := max(leastGap, 1-curve.Loss[last]/c.Optimum)
			line.X, line.Y = append(line.X, float64(pass)), append(line.Y, gap)
			if pass > 0 && pass%(passes/3) == 0 {
				l.report.Eigenvector = append(l.report.Eigenvector, Eigenvector{solver.Name(), pass, gap})
			}
		}
		figure.Lines = append(figure.Lines, line)
	}
	return l.write("figure11.svg", figure.SVG())
}

// leadingEigenvector minimises minus the variance of the rows along a unit vector.
func leadingEigenvector(rows *mat.Dense, batchSize int) tasks.Problem {
	n, d := rows.Dims()
	z := mat.DenseCopyOf(rows)
	for j := range d {
		column := mat.Col(nil, j, z)
		floats.AddConst(-stat.Mean(column, nil), column)
		z.SetCol(j, column)
	}

	var covariance mat.SymDense
	covariance.SymOuterK(1/float64(n), z.T())

	return tasks.Problem{
		Name: "eigenvector", Geometry: geometry.Sphere(d), Samples: n, Batch: batchSize,
		Full: func(x, grad tasks.Point) float64 {
			var product mat.VecDense
			product.MulVec(&covariance, mat.NewVecDense(d, x.Matrices.Data))
			if !grad.IsZero() {
				floats.ScaleTo(grad.Matrices.Data, -2, product.RawVector().Data)
			}
			return -floats.Dot(x.Matrices.Data, product.RawVector().Data)
		},
		Draw: func(key uint64) tasks.Loss {
			return func(x, grad tasks.Point) (loss float64) {
				random := rand.New(rand.NewPCG(key, 0))
				clear(grad.Matrices.Data)
				for range batchSize {
					row := z.RawRowView(random.IntN(n))
					along := floats.Dot(row, x.Matrices.Data)
					loss -= along * along / float64(batchSize)
					if !grad.IsZero() {
						floats.AddScaled(grad.Matrices.Data, -2*along/float64(batchSize), row)
					}
				}
				return loss
			}
		},
		Optimum: func() float64 {
			var e mat.EigenSym
			e.Factorize(&covariance, false)
			return -floats.Max(e.Values(nil))
		},
	}
}
