package estimate_test

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/train/estimate"
)

// The logarithm u of a Gamma(5) variable has the log density 5u − exp(u). The nearest Gaussian has the variance 1/5.
func ExampleFitGaussian() {
	density, err := estimate.DensityOfExpression(1, func(u *G.Node) (*G.Node, error) {
		return alg.Sum(alg.Add(alg.Scale(5, u), alg.Scale(-1, alg.Exp(u)))), nil
	})
	if err != nil {
		log.Fatal(err)
	}
	fit, err := estimate.FitGaussian(context.Background(), density, []float64{0}, estimate.GaussianOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.1f %.1f %t\n", fit.Mean[0], fit.Covariance().At(0, 0), fit.Settled)
	// Output: 1.5 0.2 true
}

var seeds = flag.Uint64("seeds", 2, "with how many seeds to fit each Gaussian")

// independent has the same density in each coordinate, which f gives with its slope.
func independent(f func(u float64) (log, slope float64)) estimate.Density {
	return estimate.DensityOf(func(u, gradient []float64) (sum float64) {
		for i, x := range u {
			log, slope := f(x)
			sum, gradient[i] = sum+log, slope
		}
		return sum
	})
}

func fitted(t *testing.T, p estimate.Density, x0 []float64, seed uint64) *estimate.GaussianFit {
	t.Helper()
	fit, err := estimate.FitGaussian(t.Context(), p, x0, estimate.GaussianOptions{Seed: seed})
	require.NoError(t, err)
	assert.LessOrEqual(t, fit.Calls, max(10_000, 300*len(x0)))
	return fit
}

func spreadOf(fit *estimate.GaussianFit, i int) float64 { return math.Sqrt(fit.Covariance().At(i, i)) }

// Words of the notes.
const (
	wrongSpreads = "means or spreads are wrong"
	otherModes   = "other modes"
	improper     = "cannot be normalised"
)

func TestAGaussianOfCondition1e10IsRecovered(t *testing.T) {
	const d = 8
	random := rand.New(rand.NewPCG(1, 1))
	turn := mat.NewDense(d, d, nil)
	turn.Apply(func(int, int, float64) float64 { return random.NormFloat64() }, turn)
	var qr mat.QR
	qr.Factorize(turn)
	qr.QTo(turn)

	var white mat.Dense
	white.Mul(mat.NewDiagDense(d, floats.LogSpan(make([]float64, d), math.Pow(10, -2.5), math.Pow(10, 2.5))), turn)
	mean := floats.Span(make([]float64, d), -300, 400)
	fit := fitted(t, estimate.DensityOf(func(u, gradient []float64) float64 {
		var z mat.VecDense
		z.MulVec(&white, mat.NewVecDense(d, floats.SubTo(u, mean, u)))
		mat.NewVecDense(d, gradient).MulVec(white.T(), &z)
		return -mat.Dot(&z, &z) / 2
	}), make([]float64, d), 1)

	var identity mat.Dense
	identity.Product(&white, fit.Root, fit.Root.T(), white.T())
	assert.True(t, mat.EqualApprox(&identity, mat.NewDiagDense(d, slices.Repeat([]float64{1}, d)), 1e-8))
	assert.InDeltaSlice(t, mean, fit.Mean, 1e-9)
	assert.InDelta(t, d*math.Log(2*math.Pi)/2, fit.ELBO, 1e-8)
	assert.Zero(t, fit.KHat)
	assert.Empty(t, fit.Notes)
}

// Some logarithms of densities, with their slopes.

func logGamma(u float64) (log, slope float64) { return 5*u - math.Exp(u), 5 - math.Exp(u) }
func kinked(u float64) (log, slope float64)   { return -math.Abs(u - 3), math.Copysign(1, 3-u) }

func quartic(u float64) (log, slope float64) {
	cube := (u - 1) * (u - 1) * (u - 1)
	return -cube * (u - 1), -4 * cube
}

func huber(u float64) (log, slope float64) {
	core := min(max(u, -1.345), 1.345)
	return core*core/2 - core*u, -core
}

func walled(steepness, at float64) func(u float64) (log, slope float64) {
	return func(u float64) (_, _ float64) {
		depth := max(u-at, 0)
		return -u*u/2 - steepness*depth*depth, -u - 2*steepness*depth
	}
}

// noEvents is the posterior of the logarithm of a Poisson rate, with a wide prior.
func noEvents(u float64) (log, slope float64) { return -math.Exp(u) - u*u/2e4, -math.Exp(u) - u/1e4 }

func student(freedom float64) func(u float64) (log, slope float64) {
	return func(u float64) (_, _ float64) {
		return -(freedom + 1) / 2 * math.Log1p(u*u/freedom), -(freedom + 1) * u / (freedom + u*u)
	}
}

// The best Gaussians are those of closed forms, or of quadrature.
func TestFitsAreTheBestGaussiansInAnyUnits(t *testing.T) {
	for name, c := range map[string]struct {
		f        func(u float64) (log, slope float64)
		mean, sd float64
	}{
		"skewed":              {logGamma, math.Log(5) - 0.1, math.Sqrt(0.2)},
		"kinked":              {kinked, 3, math.Sqrt(math.Pi / 2)},
		"no bend":             {quartic, 1, math.Pow(12, -0.25)},
		"straight tails":      {huber, 0, 1.15},
		"a lighter tail":      {walled(1, 1.5), -0.04, 0.95},
		"a steep wall":        {walled(1e4, 2), -0.25, 0.60},
		"an exponential wall": {noEvents, -72.7, 11.65},
	} {
		within := 0.06
		if name == "an exponential wall" { // along which the bound falls by 0.0002 in that distance
			within = 0.12
		}
		for seed := range 2 * *seeds {
			d := []int{1, 3}[seed%2]
			unit := []float64{1, 1e-6, 1e6}[seed%3]
			fit := fitted(t, independent(func(u float64) (_, _ float64) {
				log, slope := c.f(u / unit)
				return log, slope / unit
			}), make([]float64, d), seed)

			assert.True(t, fit.Settled, "%s, seed %d", name, seed)
			for i, mean := range fit.Mean {
				assert.InDelta(t, c.mean, mean/unit, within*c.sd, "%s, seed %d", name, seed)
				assert.InEpsilon(t, c.sd, spreadOf(fit, i)/unit, 0.06, "%s, seed %d", name, seed)
			}
		}
	}
}

func TestWallsAreFoundInTenDimensions(t *testing.T) {
	for seed := range *seeds {
		fit := fitted(t, independent(walled(1e4, 2)), make([]float64, 10), seed)
		assert.True(t, fit.Settled)
		for i := range fit.Mean {
			assert.InEpsilon(t, 0.60, spreadOf(fit, i), 0.06)
		}
	}
}

// Along such a wall the bound is so flat that steps which take q's curvature for p's do not arrive.
func TestAFitTravelsFarAlongAWall(t *testing.T) {
	for seed := range *seeds {
		fit := fitted(t, amongGaussians(noEvents), make([]float64, 6), seed)
		assert.True(t, fit.Settled)
		assert.InDelta(t, -72.7, fit.Mean[5], 0.25*11.65)
	}
}

// twoModes is exp(weight)·N(0, sd²I) + N(centre, sd²I).
func twoModes(weight, sd float64, centre []float64) estimate.Density {
	return estimate.DensityOf(func(u, gradient []float64) float64 {
		near := weight - floats.Dot(u, u)/(2*sd*sd)
		far := -math.Pow(floats.Distance(u, centre, 2)/sd, 2) / 2
		log := floats.LogSumExp([]float64{near, far})
		floats.ScaleTo(gradient, -1/(sd*sd), u)
		floats.AddScaled(gradient, math.Exp(far-log)/(sd*sd), centre)
		return log
	})
}

func TestTheGreaterModeIsTaken(t *testing.T) {
	for name, c := range map[string]struct {
		weight, sd   float64
		centre, want []float64
		noted        bool
	}{
		"x0 is at the lesser":    {-10, 0.3, []float64{1.8, -1.8, 1.8}, []float64{1.8, -1.8, 1.8}, true},
		"in small units":         {-5, 1e-3, []float64{0.01, 0.02}, []float64{0.01, 0.02}, true},
		"in large units":         {-5, 1e3, []float64{-3e4}, []float64{-3e4}, true},
		"the lesser matters":     {1, 0.3, []float64{4, 4}, []float64{0, 0}, true},
		"the lesser has no mass": {10, 0.3, []float64{4, 4}, []float64{0, 0}, false},
	} {
		for seed := range *seeds {
			fit := fitted(t, twoModes(c.weight, c.sd, c.centre), make([]float64, len(c.centre)), seed)
			assert.True(t, fit.Settled, name)
			assert.InDeltaSlice(t, c.want, fit.Mean, 0.01*c.sd, name)
			assert.Equal(t, c.noted, strings.Contains(fmt.Sprint(fit.Notes), otherModes), name)
		}
	}
}

func TestAStartBetweenTwoModesIsLeft(t *testing.T) {
	wells := func(u float64) (_, _ float64) { return -(u*u - 4) * (u*u - 4), -4 * u * (u*u - 4) }
	for seed := range *seeds {
		fit := fitted(t, independent(wells), []float64{0}, seed)
		assert.InDelta(t, 2, math.Abs(fit.Mean[0]), 0.05)
		assert.Contains(t, fmt.Sprint(fit.Notes), otherModes)
	}
}

// At a kink Laplace's approximation is far too narrow, so its bound alone would favour a lesser mode that is Gaussian.
func TestModesAreJudgedByTheirBestGaussians(t *testing.T) {
	p := estimate.DensityOf(func(u, gradient []float64) float64 {
		near := -floats.Dot(u, u) / 2
		far := 2 - floats.Distance(u, []float64{12, 12}, 1)
		log := floats.LogSumExp([]float64{near, far})
		for i, x := range u {
			gradient[i] = -x*math.Exp(near-log) + math.Copysign(math.Exp(far-log), 12-x)
		}
		return log
	})
	for seed := range *seeds {
		assert.InDeltaSlice(t, []float64{12, 12}, fitted(t, p, make([]float64, 2), seed).Mean, 0.1)
	}
}

// schools is Rubin's eight schools, whose unknowns are the effects, their mean and the logarithm of their spread.
// Unless it is centred, the effects are in standard deviations from that mean.
func schools(centred bool) estimate.Density {
	y, sd := []float64{28, 8, -3, 7, -1, 1, 18, 12}, []float64{15, 10, 16, 11, 9, 11, 10, 18}
	return estimate.DensityOf(func(u, g []float64) float64 {
		mean, scale := u[8], math.Exp(u[9])
		sum := u[9] - mean*mean/50 - math.Log1p(scale*scale/25)
		g[8], g[9] = -mean/25, 1-2/(1+25/scale/scale)

		for j := range y {
			z, effect := u[j], mean+scale*u[j]
			if centred {
				z, effect = (u[j]-mean)/scale, u[j]
			}
			pull := (y[j] - effect) / sd[j] / sd[j]
			sum -= (z*z + pull*(y[j]-effect)) / 2

			if centred {
				sum -= u[9]
				g[j] = pull - z/scale
				g[8] += z / scale
				g[9] += z*z - 1
			} else {
				g[j] = pull*scale - z
				g[8] += pull
				g[9] += pull * scale * z
			}
		}
		return sum
	})
}

func TestAFunnelDoesNotTrapTheFit(t *testing.T) {
	for seed := range 2 * *seeds {
		fit := fitted(t, schools(true), make([]float64, 10), seed)
		assert.Greater(t, fit.Mean[9], 0.7, "from the neck alone it stays below 0")
		assert.NotContains(t, fmt.Sprint(fit.Notes), otherModes)
	}
}

func TestNoOneDrawRulesTheFit(t *testing.T) {
	for seed := range 3 * *seeds {
		assert.InDelta(t, 0.75, spreadOf(fitted(t, schools(false), make([]float64, 10), seed), 9), 0.06)
	}
}

// weibull is the posterior of a Weibull regression on 300 rows, of which some are censored. Its unknowns are two
// coefficients of the scale's logarithm, and the logarithm of the shape.
func weibull() estimate.Density {
	type row struct{ x, logTime, seen float64 }
	random := rand.New(rand.NewPCG(3, 3))
	rows := make([]row, 300)
	for i := range rows {
		x := random.NormFloat64()
		failure := 1 + x/2 + math.Log(random.ExpFloat64())/1.5
		rows[i] = row{x: x, logTime: min(failure, 1.5)}
		if failure < 1.5 {
			rows[i].seen = 1
		}
	}

	return estimate.DensityOf(func(u, gradient []float64) (sum float64) {
		shape := math.Exp(u[2])
		clear(gradient)
		for _, r := range rows {
			z := shape * (r.logTime - u[0] - u[1]*r.x)
			hazard := math.Exp(z)
			sum += r.seen*(u[2]+z) - hazard
			gradient[0] -= shape * (r.seen - hazard)
			gradient[1] -= shape * (r.seen - hazard) * r.x
			gradient[2] += r.seen + (r.seen-hazard)*z
		}
		return sum
	})
}

// multivariateStudent has a heavy tail that all its coordinates share.
func multivariateStudent(freedom float64) estimate.Density {
	return estimate.DensityOf(func(u, gradient []float64) float64 {
		power, square := freedom+float64(len(u)), floats.Dot(u, u)
		floats.ScaleTo(gradient, -power/(freedom+square), u)
		return -power / 2 * math.Log1p(square/freedom)
	})
}

// amongGaussians has a density in its last coordinate, and N(0, 1) in the others.
func amongGaussians(f func(u float64) (log, slope float64)) estimate.Density {
	return estimate.DensityOf(func(u, gradient []float64) float64 {
		last := len(u) - 1
		floats.ScaleTo(gradient, -1, u)
		log, slope := f(u[last])
		gradient[last] = slope
		return log - floats.Dot(u[:last], u[:last])/2
	})
}

func TestTheWarningFollowsTheMeansAndSpreads(t *testing.T) {
	for name, c := range map[string]struct {
		p     estimate.Density
		d     int
		wrong bool
	}{
		"Cauchy":                        {independent(student(1)), 1, true},
		"40 Cauchy coordinates":         {independent(student(1)), 40, true},
		"3 degrees of freedom":          {independent(student(3)), 2, true},
		"one of ten has 3":              {amongGaussians(student(3)), 10, true},
		"ten share 3":                   {multivariateStudent(3), 10, true},
		"a wall":                        {independent(walled(1e4, 2)), 1, true},
		"eight schools":                 {schools(false), 10, true},
		"30 degrees of freedom":         {independent(student(30)), 1, false},
		"20 coordinates with 10":        {independent(student(10)), 20, false},
		"ten share 30":                  {multivariateStudent(30), 10, false},
		"a censored Weibull regression": {weibull(), 3, false},
	} {
		for seed := range *seeds {
			fit := fitted(t, c.p, make([]float64, c.d), seed)
			assert.True(t, fit.Settled, "%s, seed %d", name, seed)
			if c.wrong {
				assert.Contains(t, fmt.Sprint(fit.Notes), wrongSpreads, "%s, seed %d", name, seed)
			} else {
				assert.Empty(t, fit.Notes, "%s, seed %d", name, seed)
			}
		}
	}
}

func TestADensityWithNoFiniteIntegralIsNoSuccess(t *testing.T) {
	for name, f := range map[string]func(u float64) (log, slope float64){
		"flat":           func(float64) (_, _ float64) { return 0, 0 },
		"the wrong sign": func(u float64) (_, _ float64) { return u * u, 2 * u },
		"separable":      func(u float64) (_, _ float64) { return -math.Log1p(math.Exp(-u)), 1 / (1 + math.Exp(u)) },
		"slow tails":     func(u float64) (_, _ float64) { return -0.45 * math.Log1p(u*u), -0.9 * u / (1 + u*u) },
	} {
		for seed := range *seeds {
			fit := fitted(t, independent(f), []float64{1}, seed)
			assert.Contains(t, fmt.Sprint(fit.Notes), improper, name)
			assert.False(t, fit.Settled, name)
		}
	}
}

// Where p is 1 between two bounds, the bound is the entropy of q cut off at them.
func TestTheBoundIsThatOfTheGaussianInsideTheSupport(t *testing.T) {
	uniform := func(u float64) (log, slope float64) {
		if math.Abs(u) > 1 {
			return math.Inf(-1), 0
		}
		return 0, 0
	}
	fit := fitted(t, independent(uniform), []float64{0}, 1)
	assert.Contains(t, fmt.Sprint(fit.Notes), "not finite at")

	sd, normal := spreadOf(fit, 0), distuv.UnitNormal
	low, high := (-1-fit.Mean[0])/sd, (1-fit.Mean[0])/sd
	share := normal.CDF(high) - normal.CDF(low)
	entropy := math.Log(math.Sqrt(2*math.Pi*math.E)*sd*share) + (low*normal.Prob(low)-high*normal.Prob(high))/(2*share)
	require.Less(t, share, 0.98, "or the test could not tell the sign of its logarithm")
	assert.InDelta(t, entropy, fit.ELBO, 0.025)
}

func TestAFitKeepsToItsCalls(t *testing.T) {
	for _, limit := range []int{200, 500, 2000} {
		calls := 0
		counted := func(logs []float64, gradients, points *mat.Dense) {
			calls += len(logs)
			schools(true)(logs, gradients, points)
		}
		o := estimate.GaussianOptions{Calls: limit}
		fit, err := estimate.FitGaussian(t.Context(), counted, make([]float64, 10), o)
		require.NoError(t, err)
		assert.Equal(t, calls, fit.Calls)
		assert.LessOrEqual(t, calls, limit)
		assert.ErrorContains(t, fit.Notes[0], "has not settled")
	}
}

// Each call estimates the density N(3, 0.1²) from one mini-batch, which all its points share.
func TestADensityOnMiniBatches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	p := func(logs []float64, gradients, points *mat.Dense) {
		centre := 3 + 0.2*random.NormFloat64()
		independent(func(u float64) (_, _ float64) {
			return -50 * (u - centre) * (u - centre), -100 * (u - centre)
		})(logs, gradients, points)
	}
	for seed := range *seeds {
		fit := fitted(t, p, []float64{0}, seed)
		assert.InDelta(t, 3, fit.Mean[0], 0.015)
		assert.InEpsilon(t, 0.1, spreadOf(fit, 0), 0.06)
		assert.Contains(t, fmt.Sprint(fit.Notes), "differs from call to call")
	}
}

func TestWhatAFitRefuses(t *testing.T) {
	for want, f := range map[string]func(u float64) (log, slope float64){
		"the gradient is wrong": func(u float64) (_, _ float64) { return -u * u / 2, -1.2 * u },
		"not finite at x0":      func(u float64) (_, _ float64) { return math.Log(u), 1 / u },
	} {
		_, err := estimate.FitGaussian(t.Context(), independent(f), make([]float64, 4), estimate.GaussianOptions{})
		require.ErrorIs(t, err, fault.ErrInput)
		assert.ErrorContains(t, err, want)
	}

	single := func(u float64) (_, _ float64) {
		x := float32(u) - 5
		return float64(-1e4 - 50*x*x), float64(-100 * x)
	}
	fit := fitted(t, independent(single), []float64{0}, 1)
	assert.InDelta(t, 0.1, spreadOf(fit, 0), 1e-3, "rounding is no fault")
	assert.Empty(t, fit.Notes)
}

func TestDrawsAndDensitiesOfAGaussian(t *testing.T) {
	q := estimate.Gaussian{Mean: []float64{1, -2}, Root: mat.NewDense(2, 2, []float64{2, 0, -1, 0.5})}
	draws, err := q.Sample(t.Context(), 20_000, 1)
	require.NoError(t, err)
	var covariance mat.SymDense
	stat.CovarianceMatrix(&covariance, draws, nil)
	assert.True(t, mat.EqualApprox(&covariance, q.Covariance(), 0.05))
	logs, err := q.LogDensities(draws)
	require.NoError(t, err)
	assert.InDelta(t, -1-math.Log(2*math.Pi), stat.Mean(logs, nil), 0.02, "minus the entropy, as det L is 1")
}

// The shapes are those of ArviZ 1.3.
func TestParetoShape(t *testing.T) {
	for _, c := range []struct{ draws, tail, want float64 }{
		{1000, 0.2, 0.29625599685383},
		{1000, 0.9, 0.83093400254341},
		{60, 0.5, 0.54798521793687},
		{4000, -0.4, -0.51478591996323},
	} {
		var ratios []float64
		for i := 1.0; i <= c.draws; i++ {
			ratios = append(ratios, -c.tail*math.Log(math.Mod(i*0.6180339887498949, 1))+0.1*math.Sin(i))
		}
		assert.InDelta(t, c.want, estimate.ParetoShape(ratios), 1e-10)
	}
	assert.True(t, math.IsInf(estimate.ParetoShape([]float64{1, 2, 3}), 1))
}
