package vi

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// A guess is a Gaussian with its bound.
type guess struct {
	Gaussian
	Bound
}

func byMerit(a, b guess) int { return cmp.Compare(a.merit(), b.merit()) }

// judge measures the bound of q on about so many draws, which are the same for every Gaussian of one fit.
func (t *target) judge(q Gaussian, known walls, draws int) guess {
	common := rand.New(rand.NewPCG(t.seed, 1))
	p := planWithin(draws, known.from(q).centres())
	return guess{q, t.sample(q, p, evenPairs(p.own, len(q.Mean), common), common).bound()}
}

// guessDraws tell a fair start from a bad one.
const guessDraws = 40

func (t *target) guess(q Gaussian) guess { return t.judge(q, nil, guessDraws) }

// rough reports whether a guess is far from right. A Gaussian a hundred times too narrow has an error of about 0.16·√d.
func (g guess) rough() bool { return !(g.Error < 0.1*math.Sqrt(float64(len(g.Mean)))) }

// starts returns the guesses that are worth a descent, the best first, and a guess at each mode that was found.
//
// From far off, a covariance collapses before its mean arrives, so the first guess is at the mode that x0 leads to.
// There may be none, as in a funnel. So others are N(x0, I), and points on the way.
func (t *target) starts(x0 []float64, searchCalls int) (starts []guess, modes []mode) {
	const (
		baseCalls    = 400 // of the first search
		callsPerAxis = 10
		mostHills    = 2 // that give a start, since each takes calls in the race
	)
	d := len(x0)
	plain := t.guess(standard(x0))
	first := t.climb(x0, standard(make([]float64, d)), min(t.room()/3, baseCalls+callsPerAxis*d), 0)
	atMode := t.guessAt(first.end())

	own := slices.MaxFunc([]guess{plain, atMode}, byMerit)
	for back := len(first.path) - 1; atMode.rough() && back > 0 && t.calls < t.room(); {
		back /= 4
		own = slices.MaxFunc([]guess{own, t.guess(t.laplace(first.path[back], false))}, byMerit)
	}
	starts = []guess{own}

	end := t.calls + 2*searchCalls
	hills := t.hills(x0, first, own.Gaussian, searchCalls)
	if hills[0].arrived {
		modes = []mode{{guess: atMode, first: true}}
	}
	for _, hill := range hills[1:] {
		other := t.guessAt(hill.end())
		starts = append(starts, other)
		if hill.arrived {
			modes = append(modes, mode{guess: other})
		}
		if t.calls >= end {
			break
		}
	}

	starts = hopeful(starts)
	starts = starts[:min(len(starts), mostHills)]
	if (atMode.rough() || !first.arrived) && own.merit() > plain.merit() {
		starts = hopeful(append(starts, plain))
	}
	return starts, modes
}

// hopeful sorts guesses, the best first, and drops those that are too far behind to end ahead.
func hopeful(guesses []guess) []guess {
	const reach = 10 // of the bound, for each dimension
	slices.SortStableFunc(guesses, func(a, b guess) int { return byMerit(b, a) })
	least := guesses[0].merit() - reach*float64(len(guesses[0].Mean))

	kept := guesses[:1]
	for _, g := range guesses[1:] {
		if g.merit()+2*g.Error >= least {
			kept = append(kept, g)
		}
	}
	return kept
}

// guessAt returns Laplace's approximation at a mode, or a narrower copy if that is better. The curvature at the mode
// knows nothing of a wall nearby, against which the bound can be as low as −1e100.
func (t *target) guessAt(x []float64) guess {
	const (
		tries     = 8
		narrowing = 0.25
	)
	g := t.guess(t.laplace(x, true))
	for try := 0; try < tries && g.rough(); try++ {
		narrower := t.guess(g.scaled(narrowing))
		if g.Share > 0 && narrower.merit() <= g.merit() {
			break
		}
		g = narrower
	}
	return g
}

// race descends from each start for so many calls, and returns the descent that is then ahead. Laplace's
// approximation can be far below the best Gaussian at one mode, and exact at another.
func (t *target) race(starts []guess, calls int) *descent {
	leader := t.descend(starts[0])
	if len(starts) == 1 {
		return leader
	}

	lead := math.Inf(-1)
	for _, start := range starts {
		run := t.descend(start)
		run.run(calls)
		merit := t.judge(run.result(), run.walls, 2*guessDraws).merit()
		if merit > lead {
			leader, lead = run, merit
		}
	}
	return leader
}
