package vi

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

// A Result is the end of a fit.
type Result struct {
	Gaussian
	LogRatios []float64 // log p − log q, at new draws of q
	Calls     int
	Settled   bool
	Improper  bool // it grew without end
}

const (
	// A fit has settled when, at two looks in a row, the later half of the run has changed no mean or standard deviation by more than stillShare
	// of that, and the whole by a divergence of at most stillDivergence for each dimension.
	stillShare, stillDivergence = 0.02, 0.002
	lastSlack                   = 6   // times that is still of no concern, though worth going on for while there are calls
	firstLook                   = 100 // steps; each look is √2 times as late as the last

	// Evenness is the range of log ratios that may be rounding. Within it, the fit is perfect.
	Evenness = 1e-5
	vast     = 1e20 // times the start's size is a mean or a standard deviation that has grown without end
)

// Fit takes at most so many calls of the density. An eighth of them, or 2,000, are for the last ratios.
func Fit(ctx context.Context, density Density, x0 []float64, limit int, seed uint64) (Result, error) {
	side := int(math.Sqrt(float64(min(limit/8, 2000))))
	kept := side * side // for which every version of ParetoShape's rule takes the same tail
	t := &target{ctx: ctx, density: density, limit: limit - kept - 4, random: rand.New(rand.NewPCG(seed, 23))}
	if log, _ := t.one(x0); math.IsNaN(log) && ctx.Err() == nil {
		return Result{}, fault.Inputf("the log density or its gradient is not finite at x0; start inside the support, " +
			"and give a parameter that must be positive by its logarithm")
	}
	if err := t.check(standard(x0)); err != nil {
		return Result{}, err
	}
	start, trusted := t.start(x0)
	if err := t.check(start); err != nil {
		return Result{}, err
	}
	r, ratios := Result{Gaussian: start}, t.logRatios(start, Noise(16, len(x0), t.random))
	if r.Settled = slices.Max(ratios)-slices.Min(ratios)+0x1p-52*math.Abs(ratios[0]) < Evenness/100; !r.Settled {
		run := t.descend(start)
		if !trusted {
			run = t.race(run, t.descend(standard(x0)))
		}
		r = run.settle(vast * (1 + floats.Norm(x0, math.Inf(1))))
	}
	t.limit = limit
	r.Improper = r.Improper || t.neverFalls(r.Gaussian, x0)
	r.Settled = r.Settled && !r.Improper
	for len(r.LogRatios) < kept { // in pieces, so that a density may hold something for each draw and each datum
		r.LogRatios = append(r.LogRatios, t.logRatios(r.Gaussian, Noise(min(256, kept-len(r.LogRatios)), len(x0), t.random))...)
	}
	r.Calls = t.calls
	return r, ctx.Err()
}

// race returns the run that has the better bound after a few steps. A start in the neck of a funnel may have a good one, and
// yet be a long way from the best.
func (t *target) race(first, second *descent) *descent {
	first.until(firstLook)
	second.until(firstLook)
	z := Noise(4*judges, len(first.start.Mean), t.random)
	own, _ := t.bound(first.result(), z)
	if other, _ := t.bound(second.result(), z); other > own {
		return second
	}
	return first
}

// settle goes on until the fit has settled, or the calls are spent.
func (run *descent) settle(end float64) (r Result) {
	var looks []Gaussian
	still := false
	for next, going := float64(firstLook), true; going && !r.Settled && !r.Improper; next *= math.Sqrt2 {
		going = run.until(int(next))
		r.Gaussian = run.result()
		for i, mean := range r.Mean {
			r.Improper = r.Improper || !(math.Abs(mean)+r.spread(i) < end)
		}
		if looks = append(looks, r.Gaussian); len(looks) > 2 && !run.diverged {
			before, slack := looks[len(looks)-3], 1.0
			if !going && len(looks) > 3 { // the last look comes early
				before, slack = looks[len(looks)-4], lastSlack
			}
			divergence, largest := r.from(before)
			was := still
			still = divergence < slack*slack*stillDivergence*float64(len(r.Mean)) && largest < slack*stillShare
			r.Settled = still && (was || !going)
		}
	}
	return r
}

// neverFalls reports whether, a million standard deviations from a draw of q, the density has fallen no faster than 1/x. It looks
// on along the way that the fit has come, and both ways along its widest axis.
func (t *target) neverFalls(q Gaussian, x0 []float64) bool {
	const far = 1e6
	d := len(x0)
	z, image := Noise(4, d, t.random), batch.New(1, 1, d)
	way, widest := z.Data[d:2*d], batch.Of(z.Data[2*d:3*d], 1, 1, d)
	copy(way, q.Mean)
	Gaussian{x0, q.Root}.Whiten(way)
	for range 10 {
		batch.Mul(image, widest, q.Root.T())
		batch.Mul(widest, image, q.Root)
		floats.Scale(1/floats.Norm(widest.Data, 2), widest.Data)
	}
	floats.ScaleTo(z.Data[3*d:], -1, widest.Data)
	for row := range slices.Chunk(z.Data[d:], d) {
		floats.AddScaledTo(row, z.Data[:d], far/max(floats.Norm(row, 2), 1e-300), row)
	}
	logs, _ := t.at(q.At(z))
	least := logs[0] - math.Log(far)
	return logs[1] > least && !slices.Equal(q.Mean, x0) || logs[2] > least || logs[3] > least
}
