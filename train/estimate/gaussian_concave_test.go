package estimate_test

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
	"github.com/spdopt/spdopt/train/estimate"
)

var densities = flag.Int("densities", 30, "how many random log-concave densities to fit; the full test has 500")

// A profile is a concave function of one variable, whose mean under a Gaussian is known.
type profile struct {
	at   func(v float64) (log, slope float64)
	mean func(mean, sd float64) float64
}

// ramp is −k·max(v − c, 0)ⁿ, for n of 1 or 2.
func ramp(k, c, n float64) profile {
	return profile{
		at: func(v float64) (_, _ float64) {
			if v <= c {
				return 0, 0
			}
			return -k * math.Pow(v-c, n), -k * n * math.Pow(v-c, n-1)
		},
		mean: func(mean, sd float64) float64 {
			t := (c - mean) / sd
			density, beyond := distuv.UnitNormal.Prob(t), math.Erfc(t/math.Sqrt2)/2
			if n == 1 {
				return -k * sd * (density - t*beyond)
			}
			return -k * sd * sd * ((1+t*t)*beyond - t*density)
		},
	}
}

// bell is −v²/2σ².
func bell(sigma float64) profile {
	return profile{
		at:   func(v float64) (_, _ float64) { return -v * v / (2 * sigma * sigma), -v / (sigma * sigma) },
		mean: func(mean, sd float64) float64 { return -(mean*mean + sd*sd) / (2 * sigma * sigma) },
	}
}

// exponential is −exp(k·(v − c)).
func exponential(k, c float64) profile {
	return profile{
		at:   func(v float64) (_, _ float64) { return -math.Exp(k * (v - c)), -k * math.Exp(k*(v-c)) },
		mean: func(mean, sd float64) float64 { return -math.Exp(k*(mean-c) + k*k*sd*sd/2) },
	}
}

// byQuadrature takes the mean by the trapezoidal rule, which converges fast for a smooth function.
func byQuadrature(at func(v float64) (log, slope float64)) profile {
	const spacing, reach = 0.05, 10
	return profile{at: at, mean: func(mean, sd float64) (sum float64) {
		for i := -reach / spacing; i <= reach/spacing; i++ {
			log, _ := at(mean + sd*spacing*i)
			sum += log * distuv.UnitNormal.Prob(spacing*i) * spacing
		}
		return sum
	}}
}

// A ridge is a profile of v = along'u.
type ridge struct {
	profile
	along []float64
}

// ridges are a log density, as their sum.
type ridges []ridge

func (p ridges) at(u, gradient []float64) (sum float64) {
	clear(gradient)
	for _, r := range p {
		log, slope := r.at(floats.Dot(r.along, u))
		sum += log
		floats.AddScaled(gradient, slope, r.along)
	}
	return sum
}

// bound is exact, since each ridge sees a Gaussian of one variable.
func (p ridges) bound(q estimate.Gaussian) float64 {
	d := len(q.Mean)
	logDet, _ := mat.LogDet(q.Root)
	sum := logDet + float64(d)*math.Log(2*math.Pi*math.E)/2
	for _, r := range p {
		var image mat.VecDense
		image.MulVec(q.Root.T(), mat.NewVecDense(d, r.along))
		sum += r.mean(floats.Dot(r.along, q.Mean), image.Norm(2))
	}
	return sum
}

// best returns the greatest bound, by L-BFGS in the coordinates of q. The bound is concave in the mean and the root
// (Challis and Barber, 2013), so the start does not matter.
func (p ridges) best(t *testing.T, q estimate.Gaussian) float64 {
	d := len(q.Mean)
	loss := func(x []float64) float64 {
		var mean mat.VecDense
		mean.MulVec(q.Root, mat.NewVecDense(d, x[:d]))
		mean.AddVec(&mean, mat.NewVecDense(d, q.Mean))

		root := mat.NewDense(d, d, nil)
		below := x[2*d:]
		for i := range d {
			root.Set(i, i, math.Exp(x[d+i]))
			below = below[copy(root.RawRowView(i)[:i], below):]
		}
		root.Mul(q.Root, root)
		return -p.bound(estimate.Gaussian{Mean: mean.RawVector().Data, Root: root})
	}
	n := d * (d + 3) / 2
	problem := tasks.Problem{Geometry: geometry.Euclidean{Rows: n}, Full: func(x, grad tasks.Point) float64 {
		grad.SetFlat(fd.Gradient(nil, loss, x.Flat(), &fd.Settings{Formula: fd.Central, Step: 1e-6}))
		return loss(x.Flat())
	}}
	end, err := train.Minimize(t.Context(), problem, train.Options{
		Optimizer: model.RLBFGS{}, Start: problem.View(make([]float64, n)), Tolerance: 1e-4, NoRemaining: true,
	})
	require.NoError(t, err)
	require.Equal(t, model.Converged, end.Stop)
	return -end.Loss
}

// A chooser returns a random number, whose logarithm is uniform.
type chooser func(low, high float64) float64

// sides are the profiles of v, and those of −v.
type sides struct{ right, left []profile }

func rightOnly(profiles ...profile) sides { return sides{right: profiles} }

// kinds of log-concave density of one variable.
var kinds = map[string]func(between chooser) sides{
	"a Gaussian core with straight tails": func(between chooser) sides {
		return sides{[]profile{bell(1), ramp(-0.5, between(0.3, 3), 2)}, []profile{ramp(-0.5, between(0.3, 3), 2)}}
	},
	"a Gaussian core with a lighter tail": func(between chooser) sides {
		return rightOnly(bell(1), ramp(between(0.3, 30), between(0.5, 3), 2))
	},
	"a kink": func(between chooser) sides {
		return sides{[]profile{ramp(between(0.1, 100), 0, 1)}, []profile{ramp(between(0.1, 10), 0, 1)}}
	},
	"a Gaussian with a wall": func(between chooser) sides {
		return rightOnly(bell(1), ramp(between(1e2, 1e8), between(1, 6)-2, 2))
	},
	"a Gaussian with a straight wall": func(between chooser) sides {
		return rightOnly(bell(1), ramp(between(10, 1e6), between(1, 6)-2, 1))
	},
	"a slope against a wall": func(between chooser) sides {
		return sides{[]profile{ramp(between(1e2, 1e6), 0, 2)}, []profile{ramp(1, 0, 1)}}
	},
	"flat between walls": func(between chooser) sides {
		return sides{[]profile{ramp(between(1, 1e6), 1, 2)}, []profile{ramp(between(1, 1e6), 1, 2)}}
	},
	"an exponential wall": func(between chooser) sides {
		return rightOnly(bell(between(1, 100)), exponential(1, between(1, 5)-2))
	},
	"logistic": func(between chooser) sides {
		side := byQuadrature(func(v float64) (_, _ float64) {
			return -max(v, 0) - math.Log1p(math.Exp(-math.Abs(v))), -1 / (1 + math.Exp(-v))
		})
		return sides{[]profile{side, bell(between(1, 30))}, []profile{side}}
	},
}

// randomDensity has a kind along each of d random directions, and at times along one more, so that it is no product.
func randomDensity(d int, random *rand.Rand) (p ridges, names []string) {
	between := func(low, high float64) float64 { return low * math.Pow(high/low, random.Float64()) }
	units := make([]float64, d)
	for i := range units {
		units[i] = between(1e-2, 1e2)
	}

	all := slices.Sorted(maps.Keys(kinds))
	for range d + random.IntN(2) {
		along := make([]float64, d)
		for i, unit := range units {
			along[i] = random.NormFloat64() / unit
		}
		name := all[random.IntN(len(all))]
		names = append(names, name)

		kind := kinds[name](between)
		for _, f := range kind.right {
			p = append(p, ridge{f, along})
		}
		for _, f := range kind.left {
			p = append(p, ridge{f, floats.ScaleTo(make([]float64, d), -1, along)})
		}
	}
	return p, names
}

func TestNoLogConcaveFitSucceedsFarFromTheBest(t *testing.T) {
	var successes int
	var worst float64
	for seed := range uint64(*densities) {
		random := rand.New(rand.NewPCG(seed, 0))
		d := 1 + int(seed%3)
		p, names := randomDensity(d, random)
		x0 := make([]float64, d)
		if seed%2 == 1 { // the other half start at a kink or a mode
			floats.ScaleTo(x0, random.NormFloat64()/floats.Dot(p[0].along, p[0].along), p[0].along)
		}
		for !(p.at(x0, make([]float64, d)) > -1e100) {
			floats.Scale(0.5, x0)
		}

		fit := fitted(t, estimate.DensityOf(p.at), x0, seed)
		assert.NotContains(t, fmt.Sprint(fit.Notes), otherModes, "density %d, %q", seed, names)
		if !fit.Settled {
			continue
		}

		exact := p.bound(fit.Gaussian)
		gap := p.best(t, fit.Gaussian) - exact
		assert.Less(t, gap, 0.1, "density %d, %q", seed, names)
		assert.InDelta(t, exact, fit.ELBO, 0.01+5*fit.ELBOError, "density %d, %q", seed, names)
		successes++
		worst = max(worst, gap)
	}
	t.Logf("%d of %d succeed, and the worst of those is %.3f below the best", successes, *densities, worst)
	assert.GreaterOrEqual(t, float64(successes), 0.95*float64(*densities))
}
