package train_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
)

var cases = flag.Int("cases", 250, "the number of random problems on which the default solver is tried")

// A riddle is a random problem that can judge a point without any solver.
type riddle struct {
	problem tasks.Problem
	// miss is about the relative distance from a point to the nearest minimum. It is +Inf where there is none.
	miss func(x tasks.Point) float64
	hard bool // stiff, or without a minimum, so that not converging is an answer too
}

type dice struct{ *rand.Rand }

// log10 is spread evenly over the powers of ten between two.
func (r dice) log10(low, high float64) float64 { return math.Pow(10, low+(high-low)*r.Float64()) }

// values have a random size, and are spread over up to so many powers of ten.
func (r dice) values(d int, spread float64) []float64 {
	values, size, width := make([]float64, d), r.log10(-3, 3), spread*r.Float64()
	for i := range values {
		values[i] = size * r.log10(-width/2, width/2)
	}
	return values
}

// basis returns a maker of matrices that share their eigenvectors. Half of the time they are diagonal, which makes
// the identity a stationary point of many a loss.
func (r dice) basis() func(values []float64) *mat.SymDense {
	if seed := r.Uint64(); seed%2 == 0 {
		return func(values []float64) *mat.SymDense { return withSpectrum(seed, values...) }
	}
	return func(values []float64) *mat.SymDense {
		return diagonal(values...)
	}
}

func mapped(values []float64, f func(float64) float64) (images []float64) {
	for _, v := range values {
		images = append(images, f(v))
	}
	return images
}

func distanceTo(answer *mat.SymDense) func(tasks.Point) float64 {
	return func(x tasks.Point) float64 {
		distance, err := spd.Distance(spd.AffineInvariant, answer, x.Matrices.Sym(0))
		if err != nil {
			return math.Inf(1)
		}
		return distance
	}
}

// byLoss judges by the gap, which is about curvature·distance².
func byLoss(p tasks.Problem, least, curvature float64) riddle {
	return riddle{problem: p, miss: func(x tasks.Point) float64 {
		return math.Sqrt(max(0, p.Full(x, tasks.Point{})-least-1e-12*math.Abs(least)) / curvature)
	}}
}

// spectral is the loss f(tr SM, tr M, logdet M). f gives its three derivatives too.
func spectral(s *mat.SymDense,
	f func(product, trace, logDet float64) (loss, byProduct, byTrace, byLogDet float64)) tasks.Problem {
	d := s.SymmetricDim()
	return tasks.Func(d, func(m, grad *mat.SymDense) float64 {
		var factor mat.Cholesky
		var inverse mat.SymDense
		if !factor.Factorize(m) {
			return math.NaN()
		}
		_ = factor.InverseTo(&inverse) // it only warns of the condition number
		loss, byProduct, byTrace, byLogDet := f(times(s, m).Trace(), m.Trace(), factor.LogDet())
		for i := 0; grad != nil && i < d; i++ {
			for j := range i + 1 {
				grad.SetSym(j, i, byProduct*s.At(j, i)+byLogDet*inverse.At(j, i))
			}
			grad.SetSym(i, i, grad.At(i, i)+byTrace)
		}
		return loss
	})
}

func likelihood(s *mat.SymDense) tasks.Problem {
	return spectral(s, func(p, _, l float64) (_, _, _, _ float64) { return p - l, 1, 0, -1 })
}

// softWall is log(1 + exp(k·(tr SP − 1))) − logdet P. Its answer is a multiple of S⁻¹.
func softWall(s *mat.SymDense, k float64) (p tasks.Problem, multiple float64) {
	d := float64(s.SymmetricDim())
	wall := func(t float64) (value, slope float64) {
		z := k * (t - 1)
		return max(z, 0) + math.Log1p(math.Exp(-math.Abs(z))), k / (1 + math.Exp(-z))
	}
	low, high := 0.0, 2.0
	for range 100 {
		if _, slope := wall((low + high) / 2); slope*(low+high)/2 > d {
			high = (low + high) / 2
		} else {
			low = (low + high) / 2
		}
	}
	return spectral(s, func(p, _, l float64) (_, _, _, _ float64) {
		value, slope := wall(p)
		return value - l, slope, 0, -1
	}), low / d
}

// fixedTrace is tr SX + k·(tr X − 1)².
func fixedTrace(s *mat.SymDense, k float64) tasks.Problem {
	return spectral(s, func(p, t, _ float64) (_, _, _, _ float64) { return p + k*(t-1)*(t-1), 1, 2 * k * (t - 1), 0 })
}

// inflection is (logdet X)³ + (logdet X)⁴, which is flat to second order at I.
func inflection(d int) tasks.Problem {
	return spectral(mat.NewSymDense(d, nil), func(_, _, l float64) (_, _, _, _ float64) {
		return l * l * l * (1 + l), 0, 0, l * l * (3 + 4*l)
	})
}

// throughCorrelation is p at D^-½XD^-½, with D the diagonal of X.
func throughCorrelation(p tasks.Problem) tasks.Problem {
	d := p.Dim
	return tasks.Problem{Dim: d, Full: func(x, grad tasks.Point) float64 {
		m, c, g := x.Matrices.Data, batch.New(1, d, d), batch.New(1, d, d)
		unit := func(k int) float64 { return 1 / math.Sqrt(m[k/d*(d+1)]) / math.Sqrt(m[k%d*(d+1)]) }
		for k := range m {
			c.Data[k] = m[k] * unit(k)
		}
		loss := p.Full(tasks.Point{Matrices: c}, tasks.Point{Matrices: g})
		for k := range grad.Matrices.Data {
			grad.Matrices.Data[k] = g.Data[k] * unit(k)
			if i := k / d; i == k%d {
				grad.Matrices.Data[k] -= floats.Dot(g.Data[i*d:][:d], c.Data[i*d:][:d]) / m[k]
			}
		}
		return loss
	}}
}

// ofVector poses a loss of plain numbers.
func ofVector(n int, f func(x, grad []float64) float64) tasks.Problem {
	return tasks.Problem{Geometry: geometry.Euclidean{Rows: n}, Full: func(x, grad tasks.Point) float64 {
		g := make([]float64, n)
		defer copy(grad.Matrices.Data, g)
		return f(x.Matrices.Data, g)
	}}
}

var riddles = []struct {
	name string
	make func(r dice, d int) riddle
}{
	{"quadratic", func(r dice, d int) riddle {
		a := r.basis()(r.values(d, 7))
		return riddle{problem: quadratic(a), miss: distanceTo(a)}
	}},
	{"singular", func(r dice, d int) riddle {
		build, values := r.basis(), r.values(d, 4)
		floats.Scale(-1, values[:1+r.IntN(d-1)])
		answer := build(mapped(values, func(v float64) float64 { return max(v, 0) }))
		return riddle{problem: quadratic(build(values)), miss: func(x tasks.Point) float64 {
			return floats.Distance(x.Matrices.Data, answer.RawSymmetric().Data, 2) / mat.Norm(answer, 2)
		}}
	}},
	{"GMML", func(r dice, d int) riddle {
		build, values, s := r.basis(), r.values(d, 4), r.values(d, 4)
		return riddle{problem: gmmlCost(build(s), build(floats.MulTo(make([]float64, d), s,
			mapped(values, func(v float64) float64 { return v * v })))), miss: distanceTo(build(values))}
	}},
	{"likelihood", func(r dice, d int) riddle {
		build, values := r.basis(), r.values(d, 7)
		return riddle{problem: likelihood(build(values)),
			miss: distanceTo(build(mapped(values, func(v float64) float64 { return 1 / v })))}
	}},
	{"Student t", func(r dice, d int) riddle {
		spread := r.log10(-4, 4)
		c := knownElliptical("", normalRows(30, d, spread*r.log10(-1, 4), spread, r.Uint64()), true, student(4, d))
		return byLoss(c.problem, c.least, 1)
	}},
	{"Tyler", func(r dice, d int) riddle {
		c := knownElliptical("", times(normalRows(30, d, 0, 1, r.Uint64()), r.basis()(r.values(d, 2))), false, tyler(d))
		return byLoss(c.problem, c.least, 1)
	}},
	{"Kronecker", func(r dice, d int) riddle {
		c := kronecker(r.basis()(r.values(d, 3)), r.basis()(r.values(2, 3)))
		return byLoss(c.problem, c.least, 1)
	}},
	{"correlation", func(r dice, d int) riddle { // max-cut's relaxation, on a graph whose best cut takes every edge
		signs := mapped(make([]float64, d), func(float64) float64 { return float64(2*r.IntN(2) - 1) })
		weights := mat.NewSymDense(d, nil)
		weights.SymRankOne(weights, -1, mat.NewVecDense(d, signs))
		return byLoss(throughCorrelation(spectral(weights,
			func(p, _, _ float64) (_, _, _, _ float64) { return p, 1, 0, 0 })), -float64(d*d), 1)
	}},
	{"inflection", func(_ dice, d int) riddle { return byLoss(inflection(d), -27.0/256, 1) }},
	{"eigenvectors", func(r dice, d int) riddle {
		values, k := r.values(d+1, 2), 1+r.IntN(d)
		p := leading(geometry.Stiefel{Rows: d + 1, Cols: k}, r.basis()(values))
		slices.Sort(values)
		return byLoss(p, -floats.Sum(values[d+1-k:]), values[d])
	}},
	{"low rank", func(r dice, d int) riddle {
		values, k := r.values(d, 2), 1+r.IntN(d-1)
		p := nearest(geometry.BuresWasserstein{Reference: batch.Identity(1, d), Rank: k},
			[]float64{1}, r.basis()(values))
		slices.Sort(values)
		return byLoss(p, floats.Dot(values[:d-k], values[:d-k]), values[d-1]*values[d-1])
	}},
	{"plain numbers", func(r dice, d int) riddle {
		a, answer := r.basis()(r.values(d, 4)), normalRows(d, 1, 0, r.log10(0, 3), r.Uint64())
		p := onParts(geometry.Euclidean{Rows: d}, func(x []*mat.Dense) (float64, []*mat.Dense) {
			loss, gradient := misfit(a, x[0], times(a, answer))
			return loss, []*mat.Dense{gradient}
		})
		return riddle{problem: p, miss: func(x tasks.Point) float64 {
			return floats.Distance(x.Matrices.Data, answer.RawMatrix().Data, 2) / max(1, mat.Norm(answer, 2))
		}}
	}},
	{"product", func(r dice, d int) riddle {
		a, axis := r.basis()(r.values(d, 2)), mat.NewDense(3, 1, []float64{-1, 0, 0})
		g := geometry.Product(geometry.AffineInvariant{Dim: d}, geometry.Sphere(3), geometry.Euclidean{Rows: 1})
		p := nearest(g, []float64{r.log10(-3, 3), r.log10(-3, 3), r.log10(-3, 3)},
			a, axis, mat.NewDense(1, 1, []float64{3}))
		return riddle{problem: p, miss: func(x tasks.Point) float64 {
			return distanceTo(a)(x) + floats.Distance(x.Parts[1].Data, axis.RawMatrix().Data, 2) +
				math.Abs(x.Parts[2].Data[0]/3-1)
		}}
	}},
	{"soft wall", func(r dice, d int) riddle {
		build, values := r.basis(), r.values(d, 2)
		p, multiple := softWall(build(values), r.log10(2, 9))
		return riddle{p, distanceTo(build(mapped(values, func(v float64) float64 { return multiple / v }))), true}
	}},
	{"fixed trace", func(r dice, d int) riddle {
		k, values := r.log10(2, 14), floats.LogSpan(make([]float64, d), 1, 100)
		c := byLoss(fixedTrace(r.basis()(values), k), 1-1/(4*k), 100)
		c.hard = true
		return c
	}},
	{"no minimum", func(r dice, d int) riddle {
		s := r.basis()(r.values(d, 2))
		largest := 1e3 * s.Trace() // so that no start has underflowed already, where the loss is simply zero
		return riddle{[]tasks.Problem{
			gmmlCost(mat.NewSymDense(d, nil), s),
			spectral(s, func(_, _, l float64) (_, _, _, _ float64) { return -l, 0, 0, -1 }),
			spectral(s, func(p, _, l float64) (_, _, _, _ float64) { return p + l, 1, 0, 1 }),
			spectral(s, func(p, _, _ float64) (_, _, _, _ float64) {
				return math.Exp(-p / largest), -math.Exp(-p/largest) / largest, 0, 0
			}),
			spectral(mat.NewSymDense(d, slices.Repeat([]float64{1}, d*d)), func(p, _, _ float64) (_, _, _, _ float64) {
				return math.Log(p), 1 / p, 0, 0
			}),
			ofVector(2, func(x, grad []float64) float64 {
				grad[0], grad[1] = 2*x[0], -1
				return x[0]*x[0] - x[1]
			}),
			ofVector(1, func(x, grad []float64) float64 {
				grad[0] = -1 / (1 + math.Exp(x[0]))
				return math.Log1p(math.Exp(-x[0]))
			}),
		}[r.IntN(7)], func(tasks.Point) float64 { return math.Inf(1) }, true}
	}},
}

// pose gives a riddle a random scale, geometry, start and tolerance.
func pose(seed int) (name string, c riddle, o train.Options) {
	r, kind := dice{rand.New(rand.NewPCG(uint64(seed), 21))}, riddles[seed%len(riddles)]
	c, name = kind.make(r, 2+r.IntN(4)), kind.name
	full, scale := c.problem.Full, r.log10(-6, 6)
	c.problem.Full = func(x, grad tasks.Point) float64 {
		loss := full(x, grad)
		for _, part := range append([]batch.Matrices{grad.Matrices, {Data: grad.Vector}},
			grad.Parts[min(1, len(grad.Parts)):]...) {
			floats.Scale(scale, part.Data)
		}
		return scale * loss
	}
	if r.IntN(4) == 0 {
		o.Tolerance, name = scale*r.log10(-9, -4), name+", a tolerance"
	}
	if c.problem.Space().Parts()[0].Kind != geometry.Definite {
		return name, c, o
	}
	d := c.problem.Space().Parts()[0].Rows
	values := slices.Repeat([]float64{1}, d)
	switch r.IntN(6) {
	case 0:
		values[0], name = r.log10(-12, -6), name+", a collapsed start"
	case 1:
		floats.Scale(r.log10(-12, 0), values)
		name += ", a small start"
	case 2:
		values, name = r.values(d, 3), name+", a random start"
	}
	o.Start.Matrices = batch.Of(r.basis()(values).RawSymmetric().Data, 1, d, d)
	if c.problem.Dim > 0 && r.IntN(5) == 0 {
		c.problem, name = c.problem.BuresWasserstein(0), name+", Bures-Wasserstein"
	}
	return name, c, o
}

// Each of these cases goes wrong without one rule of the test of convergence, which few others need.
var telling = []int{44, 143, 201, 205, 221, 249, 289, 349, 364, 380, 444, 888, 2328, 13728, 14368}

// Run it in full with: go test ./train -run NeverClaims -cases 2000 -v
func TestTheDefaultNeverClaimsAWrongPoint(t *testing.T) {
	var mutex sync.Mutex
	var posed, converged, calls int
	seeds := slices.Clone(telling)
	for seed := range *cases {
		if !slices.Contains(telling, seed) {
			seeds = append(seeds, seed)
		}
	}
	require.NoError(t, work.Each(t.Context(), len(seeds), func(i int) error {
		seed := seeds[i]
		name, c, o := pose(seed)
		r, err := train.Minimize(t.Context(), c.problem, o)
		if err != nil {
			return fmt.Errorf("seed %d, %s: %w", seed, name, err)
		}
		allowed := 1e-4
		if o.Tolerance > 0 {
			allowed = 0.05
		}
		mutex.Lock()
		defer mutex.Unlock()
		miss := c.miss(r.Point)
		if r.Stop == model.Converged {
			assert.Less(t, miss, allowed, "seed %d, %s", seed, name)
		}
		if c.hard {
			return nil
		}
		posed, calls = posed+1, calls+r.Calls
		if r.Stop == model.Converged {
			converged++
		} else {
			assert.NotContains(t, telling, seed, "%s: %s", name, r.Stop)
			t.Logf("seed %d, %s: %s after %d calls, %.1g away", seed, name, r.Stop, r.Calls, miss)
		}
		return nil
	}))
	t.Logf("%d of %d well-posed problems converged, in %d calls on average", converged, posed, calls/posed)
	assert.GreaterOrEqual(t, float64(converged), 0.95*float64(posed))
}
