package train_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
)

func dense(m batch.Matrices) *mat.Dense { return mat.NewDense(m.Rows, m.Cols, m.Data) }

func times(factors ...mat.Matrix) *mat.Dense {
	var p mat.Dense
	p.Product(factors...)
	return &p
}

// onParts poses a loss of some matrices, which returns its value and a gradient for each.
func onParts(g geometry.Geometry, f func(x []*mat.Dense) (float64, []*mat.Dense)) tasks.Problem {
	return tasks.Problem{Geometry: g, Full: func(x, grad tasks.Point) float64 {
		var parts []*mat.Dense
		for _, part := range x.Parts {
			parts = append(parts, dense(part))
		}
		loss, gradients := f(parts)
		for i, part := range grad.Parts {
			dense(part).Copy(gradients[i])
		}
		return loss
	}}
}

// misfit is ‖AX − B‖², with its gradient.
func misfit(a, x, b mat.Matrix) (float64, *mat.Dense) {
	r := times(a, x)
	r.Sub(r, b)
	g := times(a.T(), r)
	g.Scale(2, g)
	return math.Pow(mat.Norm(r, 2), 2), g
}

// leading is −tr X'AX, whose least value is minus the sum of the largest eigenvalues.
func leading(g geometry.Geometry, a mat.Matrix) tasks.Problem {
	return onParts(g, func(x []*mat.Dense) (float64, []*mat.Dense) {
		gradient := times(a, x[0])
		loss := -times(x[0].T(), gradient).Trace()
		gradient.Scale(-2, gradient)
		return loss, []*mat.Dense{gradient}
	})
}

// kronecker is the Gaussian likelihood of the covariance A ⊗ B, for data whose covariance is a ⊗ b.
func kronecker(a, b *mat.SymDense) known {
	p, q := a.SymmetricDim(), b.SymmetricDim()
	g := geometry.Product(geometry.AffineInvariant{Dim: p}, geometry.AffineInvariant{Dim: q})
	problem := onParts(g, func(x []*mat.Dense) (float64, []*mat.Dense) {
		inverses := []*mat.Dense{inverseOf(x[0]), inverseOf(x[1])}
		ratios := []*mat.Dense{times(inverses[0], a), times(inverses[1], b)}
		var gradients []*mat.Dense
		for i, size := range []int{q, p} {
			gradient := times(ratios[i], inverses[i])
			gradient.Apply(func(r, c int, v float64) float64 {
				return float64(size)*inverses[i].At(r, c) - ratios[1-i].Trace()*v
			}, gradient)
			gradients = append(gradients, gradient)
		}
		return float64(q)*math.Log(mat.Det(x[0])) + float64(p)*math.Log(mat.Det(x[1])) +
			ratios[0].Trace()*ratios[1].Trace(), gradients
	})
	return known{name: "Kronecker covariance", problem: problem,
		least: float64(q)*math.Log(mat.Det(a)) + float64(p)*math.Log(mat.Det(b)) + float64(p*q)}
}

// procrustes is the rotation that takes some rows nearest to others, whose least loss the SVD gives.
func procrustes() known {
	a, b := normalRows(12, 4, 0, 1, 1), normalRows(12, 4, 0, 0.7, 2)
	b.Add(a, b)
	var svd mat.SVD
	svd.Factorize(times(a.T(), b), mat.SVDNone)
	problem := onParts(geometry.Stiefel{Rows: 4, Cols: 4}, func(x []*mat.Dense) (float64, []*mat.Dense) {
		loss, gradient := misfit(a, x[0], b)
		return loss, []*mat.Dense{gradient}
	})
	return known{name: "Procrustes", problem: problem,
		least: math.Pow(mat.Norm(a, 2), 2) + math.Pow(mat.Norm(b, 2), 2) - 2*floats.Sum(svd.Values(nil))}
}

// nearest is the sum over the parts of the squared distance to a target, in units of that part's scale.
func nearest(g geometry.Geometry, scales []float64, targets ...mat.Matrix) tasks.Problem {
	return onParts(g, func(x []*mat.Dense) (sum float64, gradients []*mat.Dense) {
		for i, target := range targets {
			var miss mat.Dense
			miss.Sub(x[i], target)
			sum += math.Pow(mat.Norm(&miss, 2)/scales[i], 2)
			miss.Scale(2/(scales[i]*scales[i]), &miss)
			gradients = append(gradients, &miss)
		}
		return sum, gradients
	})
}

// inEveryGeometry has a problem with a known least loss for each geometry.
func inEveryGeometry() []known {
	spectrum, reference := withSpectrum(1, 5, 3, 2, 1, 0.5, 0.2), scattered(1, 6, 0, 0.1, 4)
	mixed := geometry.Product(geometry.AffineInvariant{Dim: 2}, geometry.Sphere(3),
		geometry.Euclidean{Rows: 2, Scale: 1e3},
		geometry.BuresWasserstein{Reference: batch.Identity(1, 3)})
	one := []float64{1}
	return []known{
		{name: "affine-invariant", problem: gmmlCost(symmetric(1, 0, 0, 2), symmetric(6, 6, 6, 9)), least: 12},
		{name: "Bures-Wasserstein", problem: nearest(geometry.BuresWasserstein{Reference: reference},
			one, withSpectrum(1, 3, 2, 2, 1, 1, -1)), least: 1},
		{name: "rank 2", problem: nearest(geometry.BuresWasserstein{Reference: reference, Rank: 2}, one, spectrum),
			least: 5.29},
		{name: "leading eigenvector", problem: leading(geometry.Sphere(6), spectrum), least: -5},
		{name: "leading eigenvectors", problem: leading(geometry.Stiefel{Rows: 6, Cols: 3}, spectrum), least: -10},
		{name: "leading subspace", problem: leading(geometry.Grassmann{Rows: 6, Cols: 3}, spectrum), least: -10},
		{name: "correlation", problem: nearest(geometry.Correlation{Dim: 3}, one,
			symmetric(2, 0.5, 0.2, 0.5, 1, -0.3, 0.2, -0.3, 1)), least: 1},
		{name: "correlation of rank 2", problem: nearest(geometry.Correlation{Dim: 3, Rank: 2},
			one, symmetric(1, -1, -1, -1, 1, -1, -1, -1, 1)), least: 1.5},
		procrustes(),
		{name: "Euclidean", problem: nearest(geometry.Euclidean{Rows: 3, Cols: 2, Scale: 1e6},
			[]float64{1e6}, normalRows(3, 2, 0, 1e6, 1))},
		kronecker(scattered(1, 8, 0, 0.3, 1).Sym(0), scattered(1, 6, 0.5, 0.3, 2).Sym(0)),
		{name: "Gaussian", problem: nearest(geometry.Gaussian{Dim: 2}, []float64{1, 1},
			mat.NewDense(2, 1, []float64{3, -1}), symmetric(2, 1, 1, 2))},
		{name: "Gaussian and more", problem: nearest(geometry.Product(geometry.AffineInvariant{Dim: 1},
			geometry.Gaussian{Dim: 2}, geometry.Euclidean{Rows: 1}),
			[]float64{1, 1, 1, 1}, symmetric(2), mat.NewDense(2, 1, []float64{3, -1}),
			symmetric(2, 1, 1, 2), mat.NewDense(1, 1, []float64{-2}))},
		{name: "one of each", least: 4, problem: nearest(mixed, []float64{1, 1, 1e3, 1},
			symmetric(2, 1, 1, 2), mat.NewDense(3, 1, []float64{1, 2, 2}),
			normalRows(2, 1, 0, 1e3, 1), withSpectrum(2, 2, 1, 0.5))},
	}
}

func TestTheLawsOfEveryGeometry(t *testing.T) {
	for _, c := range inEveryGeometry() {
		t.Run(c.name, func(t *testing.T) {
			p, g, random := c.problem, c.problem.Space(), rand.New(rand.NewPCG(1, 2))
			_, _, size := geometry.Sizes(g)
			tangent := func(x geometry.Point) []float64 {
				v := make([]float64, size)
				for i := range v {
					v[i] = random.NormFloat64()
				}
				g.Project(v, x)
				return v
			}
			along := func(x geometry.Point, v []float64, t0 float64) geometry.Point {
				y := x.Clone()
				require.True(t, g.Retract(y, x, floats.ScaleTo(make([]float64, size), t0, v)))
				return y
			}
			isTangent := func(v []float64, x geometry.Point, what string) {
				projected := slices.Clone(v)
				g.Project(projected, x)
				assert.InDeltaSlice(t, v, projected, 1e-11, what)
			}
			same := func(a, b []float64, what string) {
				assert.Less(t, floats.Distance(a, b, 2), 1e-12*floats.Norm(a, 2), what)
			}
			x, err := p.Place(tasks.Point{})
			require.NoError(t, err)
			for range 5 {
				x = along(x, tangent(x), 0.2)
				u, v := tangent(x), tangent(x)
				isTangent(u, x, "projecting twice is projecting once")
				assert.Positive(t, g.Inner(x, u, u))
				assert.InDelta(t, g.Inner(x, u, v), g.Inner(x, v, u), 1e-12)
				assert.InDelta(t, g.Inner(x, u, u)+3*g.Inner(x, u, v),
					g.Inner(x, u, floats.AddScaledTo(make([]float64, size), u, 3, v)), 1e-11)
				same(x.Value, along(x, u, 0).Value, "no step, no move")
				placed := x.Clone()
				require.NoError(t, g.Place(placed))
				same(x.Value, placed.Value, "a step stays in the space")

				euclidean, gradient := make([]float64, len(x.Value)), make([]float64, size)
				p.Full(p.View(x.Value), p.View(euclidean))
				g.Gradient(gradient, x, euclidean)
				isTangent(gradient, x, "the gradient")
				const h = 1e-5
				slope := (p.Full(p.View(along(x, u, h).Value), tasks.Point{}) - p.Full(p.View(along(x, u, -h).Value),
					tasks.Point{})) / (2 * h)
				assert.InEpsilon(t, slope, g.Inner(x, gradient, u), 1e-6, "the gradient gives the slope along a step")

				y, carried := along(x, u, 1e-3), slices.Clone(v)
				g.Transport(carried, x, y)
				isTangent(carried, y, "a transported vector")
				assert.InEpsilon(t, g.Inner(x, v, v), g.Inner(y, carried, carried), 1e-4,
					"transport keeps lengths, to first order")
			}
		})
	}
}

func TestEverySolverInEveryGeometry(t *testing.T) {
	for _, c := range inEveryGeometry() {
		t.Run(c.name, func(t *testing.T) {
			everySolver(t, func(t *testing.T, solver model.Optimizer) {
				switch o := solver.(type) {
				case *model.Learned:
					if !slices.Contains([]string{"affine-invariant", "Euclidean", "Kronecker covariance",
						"Gaussian", "Gaussian and more"}, c.name) {
						_, err := train.Minimize(t.Context(), c.problem, train.Options{Optimizer: o})
						assert.ErrorContains(t, err, "choose a classical solver")
						return
					}
				case model.RAdam:
					solver = model.RAdam{Decay: 0.01} // its steps do not shrink with the gradient
				}
				r, err := train.Minimize(t.Context(), inOneBatch(c.problem),
					train.Options{Optimizer: solver, Steps: 5000})
				require.NoError(t, err)
				assert.Equal(t, model.Converged, r.Stop)
				assert.InDelta(t, c.least, r.Loss, 1e-10)
			})
		})
	}
}

func TestBadGeometriesAreRefused(t *testing.T) {
	for want, g := range map[string]geometry.Geometry{
		"swap Rows and Cols": geometry.Stiefel{Rows: 2, Cols: 3},
		"must be 1 or more":  geometry.Euclidean{},
		"no parts":           geometry.Product(),
		"is nil":             geometry.Product(geometry.Sphere(2), nil),
		"scale is -1":        geometry.Euclidean{Rows: 1, Scale: -1},
		"the rank is 3":      geometry.BuresWasserstein{Reference: batch.Identity(1, 2), Rank: 3},
		"no entry can move":  geometry.Correlation{Dim: 3, Rank: 1},
		"reference":          geometry.BuresWasserstein{Reference: batch.New(1, 2, 2)},
		"the limits":         geometry.AffineInvariant{Dim: 1 << 20},
	} {
		_, err := train.Minimize(t.Context(), nearest(g, nil), train.Options{})
		assert.ErrorContains(t, err, want)
	}
}
