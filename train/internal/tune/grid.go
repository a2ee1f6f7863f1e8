package tune

import (
	"math"
	"math/bits"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

// A grid is the settings among which a baseline is tuned.
type grid struct {
	baseline model.Tunable
	axes     []axis
}

// A cell is a point of a grid: an index on each axis. The search begins at zero.
type cell [7]int

// rateAxis is the place of the step size among the axes.
const rateAxis = 0

// An axis is the values of one setting.
type axis struct {
	setting   string
	value     func(k int) float64
	low, high int // the indices at which the setting's range ends
	stride    int // the coarsest move
	// ridge is the move of the step size that goes with a move of one on this axis. Good settings lie
	// along such diagonals, on which a search by one axis at a time would stop short.
	ridge int
}

// newGrid centres the step sizes on a guess at the start. Steps is the length of the runs that are judged.
func newGrid(baseline model.Tunable, start *model.Iterate, steps int, rateOnly bool) *grid {
	g := &grid{baseline: baseline, axes: []axis{rates(guessRate(baseline, start))}}
	if rateOnly {
		return g
	}

	momenta := []float64{0.03, 0.15, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99}
	settings := baseline.Settings()
	for _, a := range []axis{
		decays(steps),
		axis{setting: "momentum", stride: 2, ridge: -1}.over(3, momenta...),
		axis{setting: "bound"}.over(0, 2, 3),
		axis{setting: "restart"}.over(0, 0, 0.05),
	} {
		if _, has := settings[a.setting]; has {
			g.axes = append(g.axes, a)
		}
	}

	// The rest only matter on mini-batches.
	p := start.Problem()
	if p.Draw == nil {
		return g
	}
	if epoch, has := settings["epoch"]; has && epoch == 0 {
		g.axes = append(g.axes, epochs(onePass(p), steps))
	}
	if _, alwaysAverages := baseline.(model.RSubgradient); !alwaysAverages && settings["average"] == 0 {
		g.axes = append(g.axes, axis{setting: "average", stride: 1, ridge: 4}.over(0, 0, 1))
	}
	return g
}

// rates are the guess times the powers of √2.
func rates(guess float64) axis {
	value := func(k int) float64 {
		if k%2 == 0 {
			return math.Ldexp(guess, k/2)
		}
		return math.Ldexp(guess, (k-1)/2) * math.Sqrt2
	}
	return axis{setting: "rate", value: value, low: -200, high: 200, stride: 4}
}

// decays are 0, then what halves the step size over the run, then twice that, and so on.
func decays(steps int) axis {
	value := func(k int) float64 { return math.Floor(math.Ldexp(1, k-1)) / float64(steps) }
	return axis{setting: "decay", value: value, high: 40, stride: 2, ridge: 2}
}

// epochs halves the default epoch down to two steps, and doubles it until it spans the run.
func epochs(pass, steps int) axis {
	value := func(k int) float64 {
		if k == 0 {
			return 0 // which means the default
		}
		return math.Ceil(math.Ldexp(float64(pass), k))
	}
	halvings := max(0, bits.Len(uint(pass))-2)
	doublings := bits.Len(uint(steps / pass))
	return axis{setting: "epoch", value: value, low: -halvings, high: doublings, stride: 1}
}

// onePass is the default epoch.
func onePass(p tasks.Problem) int { return (p.Samples + p.Batch - 1) / p.Batch }

// over returns the axis with a list of values, on which the search begins at values[first].
func (a axis) over(first int, values ...float64) axis {
	a.value = func(k int) float64 { return values[first+k] }
	a.low = -first
	a.high = len(values) - 1 - first
	return a
}

func (g *grid) solver(at cell) model.Tunable {
	s := g.baseline.Settings()
	for i, a := range g.axes {
		s[a.setting] = a.value(at[i])
	}
	return model.Averaged(g.baseline).(model.Tunable).With(s)
}

// starts returns the cells to climb from. With noise there are three valleys: a short fixed step, a long one
// that decays quickly, and one between whose iterates are averaged.
func (g *grid) starts() []cell {
	var fixed, decaying, averaged cell
	for i, a := range g.axes {
		decaying[i] = map[string]int{"rate": 12, "decay": 8, "bound": 1}[a.setting]
		averaged[i] = map[string]int{"rate": 4, "average": 1}[a.setting]
	}

	if _, reducesVariance := g.baseline.Settings()["epoch"]; reducesVariance {
		return []cell{fixed, decaying}
	}
	return []cell{fixed, decaying, averaged}
}

// around returns the neighbours of a cell, at the axes' strides divided by fineness. The first has a
// shorter step.
func (g *grid) around(at cell, fineness int) []cell {
	var cells []cell
	add := func(i, move, rateMove int) {
		next := at
		next[rateAxis] += rateMove
		next[i] += move
		cells = append(cells, g.clip(next))
	}

	for i, a := range g.axes {
		stride := max(1, a.stride/fineness)
		for _, move := range []int{-stride, stride} {
			add(i, move, 0)
			add(i, move, move*a.ridge)
			if i != rateAxis {
				add(i, move, move*a.ridge/2)
			} else if fineness == 1 {
				add(i, 2*move, 0) // looks past a bump, and off a plateau
			}
		}
	}
	return cells
}

func (g *grid) clip(at cell) cell {
	for i, a := range g.axes {
		at[i] = min(max(at[i], a.low), a.high)
	}
	return at
}
