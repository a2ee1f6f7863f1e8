package estimate_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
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
	fit, err := estimate.FitGaussian(t.Context(), p, x0, estimate.GaussianOptions{Seed: seed})
	require.NoError(t, err)
	assert.LessOrEqual(t, fit.Calls, 10_000)
	return fit
}

func TestAGaussianOfCondition1e10IsRecovered(t *testing.T) {
	const d = 8
	random, turn, white := rand.New(rand.NewPCG(1, 1)), mat.NewDense(d, d, nil), mat.NewDense(d, d, nil)
	turn.Apply(func(int, int, float64) float64 { return random.NormFloat64() }, turn)
	var qr mat.QR
	qr.Factorize(turn)
	qr.QTo(turn)
	white.Mul(mat.NewDiagDense(d, floats.LogSpan(make([]float64, d), math.Pow(10, -2.5), math.Pow(10, 2.5))), turn)
	mean := floats.Span(make([]float64, d), -300, 400)
	fit := fitted(t, estimate.DensityOf(func(u, gradient []float64) float64 {
		var z mat.VecDense
		z.MulVec(white, mat.NewVecDense(d, floats.SubTo(u, mean, u)))
		mat.NewVecDense(d, gradient).MulVec(white.T(), &z)
		return -mat.Dot(&z, &z) / 2
	}), make([]float64, d), 1)
	var identity mat.Dense
	identity.Product(white, fit.Root, fit.Root.T(), white.T())
	assert.True(t, mat.EqualApprox(&identity, mat.NewDiagDense(d, slices.Repeat([]float64{1}, d)), 1e-8))
	assert.InDeltaSlice(t, mean, fit.Mean, 1e-9)
	assert.InDelta(t, d*math.Log(2*math.Pi)/2, fit.ELBO, 1e-8)
	assert.Zero(t, fit.KHat)
	assert.Empty(t, fit.Notes)
}

func TestFitsHaveTheirClosedFormsInAnyUnits(t *testing.T) {
	for name, c := range map[string]struct {
		f        func(u float64) (log, slope float64)
		mean, sd float64
	}{
		"skewed":  {func(u float64) (_, _ float64) { return 5*u - math.Exp(u), 5 - math.Exp(u) }, math.Log(5) - 0.1, math.Sqrt(0.2)},
		"kinked":  {func(u float64) (_, _ float64) { return -math.Abs(u - 3), math.Copysign(1, 3-u) }, 3, math.Sqrt(math.Pi / 2)},
		"no bend": {func(u float64) (_, _ float64) { return -math.Pow(u-1, 4), -4 * (u - 1) * (u - 1) * (u - 1) }, 1, math.Pow(12, -0.25)},
	} {
		for seed, unit := range []float64{1e-6, 1, 1e6} {
			fit := fitted(t, independent(func(u float64) (_, _ float64) {
				log, slope := c.f(u / unit)
				return log, slope / unit
			}), make([]float64, 3), uint64(seed))
			assert.True(t, fit.Settled, name)
			for i, mean := range fit.Mean {
				assert.InDelta(t, c.mean, mean/unit, 0.06*c.sd, "%s in units of %g", name, unit)
				assert.InEpsilon(t, c.sd, math.Sqrt(fit.Covariance().At(i, i))/unit, 0.06, "%s in units of %g", name, unit)
			}
		}
	}
}

// schools is Rubin's eight schools, whose unknowns are the effects, their mean and the logarithm of their spread. Unless it is
// centred, the effects are in standard deviations from that mean.
func schools(centred bool) estimate.Density {
	y, sd := []float64{28, 8, -3, 7, -1, 1, 18, 12}, []float64{15, 10, 16, 11, 9, 11, 10, 18}
	return estimate.DensityOf(func(u, g []float64) float64 {
		mean, scale := u[8], math.Exp(u[9])
		sum := u[9] - mean*mean/50 - math.Log1p(scale*scale/25)
		g[8], g[9] = -mean/25, 1-2/(1+25/scale/scale)
		for j := range y {
			z, effect := u[j], mean+scale*u[j]
			if centred {
				z, effect, sum = (u[j]-mean)/scale, u[j], sum-u[9]
			}
			pull := (y[j] - effect) / sd[j] / sd[j]
			if sum -= (z*z + pull*(y[j]-effect)) / 2; centred {
				g[j], g[8], g[9] = pull-z/scale, g[8]+z/scale, g[9]+z*z-1
			} else {
				g[j], g[8], g[9] = pull*scale-z, g[8]+pull, g[9]+pull*scale*z
			}
		}
		return sum
	})
}

func TestAFunnelDoesNotTrapTheFit(t *testing.T) {
	for seed := range uint64(4) {
		assert.Greater(t, fitted(t, schools(true), make([]float64, 10), seed).Mean[9], 0.7, "from the neck alone it stays below 0")
	}
}

func TestNoOneDrawRulesTheFit(t *testing.T) {
	for seed := range uint64(20) {
		assert.InDelta(t, 0.75, math.Sqrt(fitted(t, schools(false), make([]float64, 10), seed).Covariance().At(9, 9)), 0.06)
	}
}

func TestAFitSaysWhenNotToTrustIt(t *testing.T) {
	const improper = "cannot be normalised"
	for name, c := range map[string]struct {
		f    func(u float64) (log, slope float64)
		says string
	}{
		"heavy tails":    {func(u float64) (_, _ float64) { return -math.Log1p(u * u), -2 * u / (1 + u*u) }, "khat is"},
		"a bound":        {func(u float64) (_, _ float64) { return 2*math.Log(u) - u, 2/u - 1 }, "not finite at"},
		"flat":           {func(float64) (_, _ float64) { return 0, 0 }, improper},
		"the wrong sign": {func(u float64) (_, _ float64) { return u * u, 2 * u }, improper},
		"separable":      {func(u float64) (_, _ float64) { return -math.Log1p(math.Exp(-u)), 1 / (1 + math.Exp(u)) }, improper},
		"slow tails":     {func(u float64) (_, _ float64) { return -0.45 * math.Log1p(u*u), -0.9 * u / (1 + u*u) }, improper},
	} {
		fit := fitted(t, independent(c.f), []float64{1}, 1)
		assert.Contains(t, fmt.Sprint(fit.Notes), c.says, name)
		assert.False(t, fit.Settled && c.says == improper, name)
	}
	short, err := estimate.FitGaussian(t.Context(), schools(false), make([]float64, 10), estimate.GaussianOptions{Calls: 500})
	require.NoError(t, err)
	assert.LessOrEqual(t, short.Calls, 500)
	assert.ErrorContains(t, short.Notes[0], "has not settled")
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
	assert.InDelta(t, 0.1, fitted(t, independent(single), []float64{0}, 1).Root.At(0, 0), 1e-3, "rounding is no fault")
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
	assert.InDelta(t, -1-math.Log(2*math.Pi), stat.Mean(logs, nil), 0.02, "minus the entropy, as the determinant is 1")
}

// The shapes are those of ArviZ 1.3.
func TestParetoShape(t *testing.T) {
	for _, c := range [][3]float64{{1000, 0.2, 0.29625599685383}, {1000, 0.9, 0.83093400254341}, {60, 0.5, 0.54798521793687}, {4000, -0.4, -0.51478591996323}} {
		var ratios []float64
		for i := 1.0; i <= c[0]; i++ {
			ratios = append(ratios, -c[1]*math.Log(math.Mod(i*0.6180339887498949, 1))+0.1*math.Sin(i))
		}
		assert.InDelta(t, c[2], estimate.ParetoShape(ratios), 1e-10)
	}
	assert.True(t, math.IsInf(estimate.ParetoShape([]float64{1, 2, 3}), 1))
}
