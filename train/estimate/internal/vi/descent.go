package vi

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
)

// A descent lowers KL(q, p), which raises the bound. Each round estimates Newton's step δ from two samples, whose
// difference gives its noise, and moves with Nesterov's momentum:
//
//	v ← β·v + rate·δ,   q moves by β·v + rate·δ,   β = k/(k + patience).
//
// So it gathers speed where the bound is flat, as along a funnel. The count k begins again when δ points against v
// (O'Donoghue and Candès, 2015), unless mild noise explains that. If strong noise does, the samples grow (Kesten,
// 1958). A step is no longer than a radius, and is taken back if the bound falls. The result is the mean of a [tail].
type descent struct {
	*target
	q     Gaussian
	walls walls
	tail  tail

	best guess  // of those that it has passed, by their own samples
	last *guess // where the last step began, unless that has been taken back

	draws    float64 // in each sample
	noise    float64 // the recent mean of a direction's noise, times its draws
	velocity step    // v
	streak   float64 // k
	radius   float64
}

// The momentum.
const (
	rate          = 0.7 // a whole step overshoots where the tails are lighter than a Gaussian's
	patience      = 3   // the k at which β is a half
	longestStreak = 30  // with β nearer to 1, the noise that v gathers shakes the run
	overshoot     = 6   // times its noise is a gain that is not chance
)

// The samples.
const (
	leastDraws    = 20   // in the first, which have one for each dimension if that is more
	walledForAxis = 10   // for each dimension, among walls; a [trend] needs so many
	nearGain      = 1    // above which many small samples get further than a few with a trend
	growth        = 1.25 // at a time
	mildNoise     = 0.02 // of a round, for each dimension; with more, q strays so far that its mean is biased
	mildAxes      = 10   // the most dimensions that count towards that
	tailSamples   = 16   // a tail with more than so many samples' draws is long, and they grow with it
	ampleDraws    = 256  // at which they stop growing, since from there on a mean of rounds does as well
	ampleForAxis  = 8    // likewise, for each dimension
	ampleForWall  = 32   // and for each wall
	mostAtWalls   = 4096 // so that memory does not grow with the walls
)

// The trust region.
const (
	mostRadius   = 1    // beyond this, the curvature says little
	leastRadius  = 1e-3 // so that a run can recover
	radiusGrowth = 2    // after each step
	radiusCut    = 4    // of a step that is taken back
	setback      = 2    // the fall of the bound, beyond its error, for which a step is taken back
)

func (t *target) descend(start guess) *descent {
	d := len(start.Mean)
	return &descent{
		target: t, q: start.Gaussian, best: start,
		draws: float64(max(leastDraws, d)), velocity: make(step, d*(d+1)), radius: mostRadius,
	}
}

// run goes on until the result is precise, q has grown without end, or so many more calls are spent.
func (run *descent) run(calls int) {
	end := run.calls + calls
	for !run.tail.precise() && !run.q.vast() {
		run.walls = run.walls.from(run.q)
		room := min(end-run.calls, run.room()) / 2 // for each sample
		p := planFor(min(int(run.draws), room), run.walls.centres())
		if p.calls() > room || float64(room) < run.draws/2 {
			return
		}

		before := run.calls
		run.round(p)
		if run.calls == before { // q's draws have overflowed, and the budget would never end
			return
		}
	}
}

func (run *descent) round(p plan) {
	d := len(run.q.Mean)
	first := run.sample(run.q, p, evenPairs(p.own, d, run.random), run.random)
	second := run.sample(run.q, p, evenPairs(p.own, d, run.random), run.random)
	run.walls = run.walls.after(first, second)

	here := guess{run.q, first.bound().with(second.bound())}
	way, noise := directionOf(first, second, len(p.walls) > 0)
	if run.fellTo(here) || !num.Finite(way.gain()) {
		run.retreat()
		return
	}
	run.last = &here
	if here.merit()-here.Error > run.best.merit()-run.best.Error {
		run.best = here
	}

	const memory = 0.6 // of the noise, which one round measures too roughly
	draws := float64(2 * p.calls())
	run.noise = memory*run.noise + (1-memory)*noise*draws
	noise = run.noise / draws

	run.pace(way, noise)
	cut := run.advance(way.newton)
	if cut {
		run.tail = tail{}
	} else {
		run.tail.add(run.q, way, noise, draws)
	}
}

// fellTo reports whether the last step made the bound much worse. The new error is no excuse: past a wall, it is as
// large as the fall.
func (run *descent) fellTo(here guess) bool {
	if run.last == nil {
		return false
	}
	if run.stochastic {
		return here.Share == 0
	}
	return here.merit() < run.last.merit()-setback-sure*run.last.Error
}

// retreat takes the last step back. The next round measures that place again, with the walls that it now knows.
func (run *descent) retreat() {
	if run.last != nil {
		run.q = run.last.Gaussian
		run.last = nil
	}
	run.radius = max(run.velocity.size(len(run.q.Mean))/radiusCut, leastRadius)
	clear(run.velocity)
}

// pace sets k, and the size of the next samples.
func (run *descent) pace(way direction, noise float64) {
	d := len(run.q.Mean)
	back := floats.Dot(way.newton, run.velocity) <= 0
	noisy := noise > mildNoise*float64(min(d, mildAxes))
	overshot := way.gain() > overshoot*noise

	run.streak = min(run.streak+1, longestStreak)
	if back && (noisy || overshot) {
		run.streak = 0
	}

	if back && noisy || run.tail.draws > tailSamples*run.draws {
		run.growTo(growth * run.draws)
	}
	if len(run.walls.centres()) > 0 && way.gain() < nearGain {
		run.growTo(float64(walledForAxis * d))
	}
}

// growTo makes the samples that large, unless they are larger or ample.
func (run *descent) growTo(draws float64) {
	atWalls := min(ampleForWall*len(run.walls.centres()), mostAtWalls)
	ample := max(ampleDraws, ampleForAxis*len(run.q.Mean), atWalls)
	run.draws = max(run.draws, min(draws, float64(ample)))
}

// advance takes a step, and reports whether the radius cut it short.
func (run *descent) advance(newton step) (cut bool) {
	momentum := run.streak / (run.streak + patience)
	floats.Scale(momentum, run.velocity)
	floats.AddScaled(run.velocity, rate, newton)

	move := step(floats.ScaleTo(make([]float64, len(newton)), momentum, run.velocity))
	floats.AddScaled(move, rate, newton)

	size := move.size(len(run.q.Mean))
	cut = size > run.radius
	if cut {
		floats.Scale(run.radius/size, move)
		floats.Scale(run.radius/size, run.velocity)
	}
	run.q = run.q.moved(move)
	run.radius = min(radiusGrowth*run.radius, mostRadius)
	return cut
}

func (run *descent) result() Gaussian {
	if run.tail.rounds == 0 {
		return run.q
	}
	return run.tail.mean
}

// vast reports whether a Gaussian has grown without end, as it does if p has no finite integral.
func (q Gaussian) vast() bool {
	const end = 1e100
	return floats.Norm(q.Root.Data, math.Inf(1)) > end
}
