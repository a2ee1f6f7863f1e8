// Package vi finds the Gaussian q that is nearest to a density p, by KL(q, p). That is variational inference, and is
// the same as raising the bound E[log p − log q], with the mean taken under q.
//
// [Fit] has four stages. It guesses, by Laplace's approximation at each mode that it finds (start.go). It descends
// from the best guess (descent.go). It lets the bound choose among what it has met. Last, it measures how far the
// means and spreads of that Gaussian are from the density's (misfit.go).
package vi

import (
	"context"
	"math"
	"math/rand/v2"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
)

// A Result is the end of a fit.
type Result struct {
	Gaussian
	Bound
	LogRatios []float64 // log p − log q, at new and independent draws of q
	Calls     int

	// Settled says that the bound is well measured, that no other Gaussian met has a higher one, and that its gradient
	// is zero within its error.
	Settled    bool
	Improper   bool   // p seems to have no finite integral
	Stochastic bool   // p differs from call to call, as on mini-batches
	Misfit     Misfit // the worst; it is measured only if the fit has settled, and p is not stochastic
	Rivals     []Rival
}

// A budget has the calls for each stage but the descent, which takes what they leave.
type budget struct {
	searches int // for other modes
	race     int // for each start, if there are several
	verdict  int // for each Gaussian among which the result is chosen
	ratios   int // for LogRatios; the bound takes up to half as many again
	misfit   int
}

func budgetOf(limit int) budget {
	// With a square number of ratios, every version of the rule for their Pareto shape takes the same tail.
	side := 2 * int(math.Sqrt(float64(min(limit/10, 2000)))/2)
	return budget{
		searches: min(limit/12, 2500),
		race:     limit / 12,
		verdict:  min(limit/60, 500),
		ratios:   side * side,
		misfit:   limit / 6,
	}
}

// afterDescent is the number of calls that the descent must leave.
func (b budget) afterDescent() int {
	return finalists*b.verdict + neverFallsCalls + b.ratios*3/2 + b.misfit
}

// mostBoundError, times the root of the dimension, is the standard error above which a bound is not well measured.
// A few draws then rule it, so there may be worse that none has met.
const mostBoundError = 0.06

// Fit takes at most so many calls of the density.
func Fit(ctx context.Context, density Density, x0 []float64, limit int, seed uint64) (Result, error) {
	calls := budgetOf(limit)
	t := &target{ctx: ctx, density: density, seed: seed, random: rand.New(rand.NewPCG(seed, 23))}
	t.limit = limit - calls.afterDescent()

	log, _ := t.one(x0)
	if !num.Finite(log) && ctx.Err() == nil {
		return Result{}, fault.Inputf("the log density or its gradient is not finite at x0; start inside the " +
			"support, and give a parameter that must be positive by its logarithm")
	}
	if err := t.checkGradient(standard(x0)); err != nil {
		return Result{}, err
	}

	starts, modes := t.starts(x0, calls.searches)
	if err := t.checkGradient(starts[0].Gaussian); err != nil {
		return Result{}, err
	}
	if t.stochastic {
		t.limit += calls.misfit // which is not measured
	}
	run := t.race(starts, calls.race)
	run.run(t.room())

	t.limit = limit
	r := Result{Stochastic: t.stochastic}
	r.Gaussian, r.Settled = run.verdict(starts[0], calls.verdict)
	r.Improper = run.q.vast() || t.neverFalls(r.Gaussian, x0)
	r.Bound, r.LogRatios = t.measure(r.Gaussian, run.walls, calls.ratios)
	r.Rivals = rivalsOf(guess{r.Gaussian, r.Bound}, modes)

	measured := r.Error <= mostBoundError*math.Sqrt(float64(len(x0))) || t.stochastic
	r.Settled = r.Settled && measured && !r.Improper
	if r.Settled && !t.stochastic {
		r.Misfit = t.misfit(r.Gaussian, min(calls.misfit, t.room()))
	}
	r.Calls = t.calls
	return r, ctx.Err()
}

// finalists is the number of Gaussians that verdict judges.
const finalists = 3

// verdict returns the best, on common draws, of the descent's result, the best that it passed, and the best start.
// It reports whether that has settled. A settled result yields only to one that is better beyond doubt.
func (run *descent) verdict(start guess, draws int) (q Gaussian, settled bool) {
	settled = run.tail.settled()
	if run.stochastic { // the bound's noise is then the density's, which draws cannot have in common
		return run.result(), settled
	}

	best := run.judge(run.result(), run.walls, draws)
	for _, other := range []guess{run.best, start} {
		other = run.judge(other.Gaussian, run.walls, draws)
		if other.clearlyBeats(best.Bound) || !settled && other.merit() > best.merit() {
			best, settled = other, false
		}
	}
	return best.Gaussian, settled
}

// measure returns the bound of q, and the log ratios at n independent draws of q, which are part of its sample.
func (t *target) measure(q Gaussian, known walls, n int) (Bound, []float64) {
	p := planWithin(n/2, known.from(q).centres())
	p.own = n / 2
	s := t.sample(q, p, Noise(n, len(q.Mean), t.random), t.random)
	return s.bound(), s.ratios[:n:n]
}
