package train

import (
	"math"
	"math/bits"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

// A grid is the settings among which a baseline is tuned. Its first axis is the step size.
type grid struct {
	baseline model.Tunable
	axes     []axis
}

// A cell is a point of a grid: an index on each axis. The search begins at zero.
type cell [7]int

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
	p, guess := start.Problem(), guessRate(baseline, start)
	g := &grid{baseline, []axis{{
		setting: "rate", low: -200, high: 200, stride: 4,
		value: func(k int) float64 { return math.Ldexp(guess, k>>1) * []float64{1, math.Sqrt2}[k&1] },
	}}}
	if rateOnly {
		return g
	}
	decay := func(k int) float64 { // 0, then what halves the step size over the run, then twice that, ...
		return math.Floor(math.Ldexp(1, k-1)) / float64(steps)
	}
	for _, a := range []axis{
		{setting: "decay", value: decay, high: 40, stride: 2, ridge: 2},
		listed("momentum", 2, -1, 3, 0.03, 0.15, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99),
		listed("bound", 0, 0, 0, 2, 3),
		listed("restart", 0, 0, 0, 0, 0.05),
	} {
		if _, has := baseline.Settings()[a.setting]; has {
			g.axes = append(g.axes, a)
		}
	}
	if p.Draw == nil {
		return g
	}
	if epoch, has := baseline.Settings()["epoch"]; has && epoch == 0 {
		g.axes = append(g.axes, epochAxis(onePass(p), steps))
	}
	if _, always := baseline.(model.RSubgradient); !always && baseline.Settings()["average"] == 0 {
		g.axes = append(g.axes, listed("average", 1, 4, 0, 0, 1))
	}
	return g
}

// onePass is the default epoch.
func onePass(p tasks.Problem) int { return (p.Samples + p.Batch - 1) / p.Batch }

// epochAxis halves the default epoch down to two steps, and doubles it until it spans the run.
func epochAxis(pass, steps int) axis {
	value := func(k int) float64 {
		if k == 0 {
			return 0
		}
		return math.Ceil(math.Ldexp(float64(pass), k))
	}
	return axis{setting: "epoch", value: value, low: -max(0, bits.Len(uint(pass))-2), high: bits.Len(uint(steps / pass)), stride: 1}
}

// listed returns an axis of the given values, on which the search begins at values[first].
func listed(setting string, stride, ridge, first int, values ...float64) axis {
	return axis{setting, func(k int) float64 { return values[first+k] }, -first, len(values) - 1 - first, stride, ridge}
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
	var decaying, averaged cell
	for i, a := range g.axes {
		decaying[i] = map[string]int{"rate": 12, "decay": 8, "bound": 1}[a.setting]
		averaged[i] = map[string]int{"rate": 4, "average": 1}[a.setting]
	}
	if _, reducesVariance := g.baseline.Settings()["epoch"]; reducesVariance {
		return []cell{{}, decaying}
	}
	return []cell{{}, decaying, averaged}
}

// around returns the neighbours of a cell, at the axes' strides divided by fineness. The first has a
// shorter step.
func (g *grid) around(at cell, fineness int) []cell {
	var cells []cell
	add := func(i, move, rate int) {
		next := at
		next[0] += rate
		next[i] += move
		cells = append(cells, g.clip(next))
	}
	for i, a := range g.axes {
		move := max(1, a.stride/fineness)
		for _, move := range []int{-move, move} {
			add(i, move, 0)
			add(i, move, move*a.ridge)
			switch {
			case i == 0 && fineness == 1: // look past a bump, and off a plateau
				add(i, 2*move, 0)
			case i > 0:
				add(i, move, move*a.ridge/2)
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
