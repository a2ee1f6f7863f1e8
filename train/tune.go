package train

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sort"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

const (
	maxRivals  = 8    // the cells that run on all seeds in one round
	finest     = 4    // the ratio of a grid's first strides to its last
	sameGap    = 1e-3 // in log10: a smaller gain does not widen the grid, or a plateau would never end
	outclassed = 0.5  // in log10: a geometry that is this far behind is not tuned further
)

// A score is how well some settings did. Less is better.
type score struct {
	logGap float64 // the measure; +Inf for a run that diverged
	steps  float64 // breaks the tie between runs that both converged
	worst  float64 // the measure on the worst seed, where the others are medians
}

func (s score) compare(t score) int {
	return cmp.Or(cmp.Compare(s.logGap, t.logGap), cmp.Compare(s.steps, t.steps))
}

func (s score) beats(t score) bool {
	return s.logGap < t.logGap-sameGap || s.logGap == t.logGap && s.steps < t.steps
}

// A search scores the cells of one baseline's grid on a number of seeds.
type search struct {
	*contest
	entry  *entrant
	in     *arena
	grid   *grid
	seeds  int
	tried  []cell // in order, so that ties fall the same way every time
	scores map[cell]score
}

// A candidate is a solver in a geometry.
type candidate struct {
	arena  *arena
	solver model.Optimizer
}

// tune returns a baseline at its best settings in each geometry that a coarse search on the first seed leaves
// in doubt.
func (c *contest) tune(ctx context.Context, e *entrant) (candidates []candidate, err error) {
	var searches []*search
	least := math.Inf(1)
	for _, a := range e.arenas {
		it, err := model.NewIterate(a.problem, c.Start, c.Seed)
		if err != nil {
			return nil, err
		}
		s := &search{c, e, a, newGrid(e.solver.(model.Tunable), it, e.measure.Step, c.RateOnly), 1, nil, map[cell]score{}}
		for _, at := range s.grid.starts() {
			if err := s.climb(ctx, at, 1); err != nil {
				return nil, err
			}
		}
		searches, least = append(searches, s), min(least, s.scores[s.best(1)[0]].logGap)
	}
	for _, s := range searches {
		if s.scores[s.best(1)[0]].logGap <= least+outclassed {
			winner, err := refine(ctx, s)
			if err != nil {
				return nil, err
			}
			candidates = append(candidates, candidate{s.in, s.grid.solver(winner)})
		}
	}
	return candidates, nil
}

// refine climbs on with finer strides, and lets the median over all seeds choose among the cells that might be
// best. The winner has had all its neighbours tried.
func refine(ctx context.Context, first *search) (cell, error) {
	all := first
	if first.Seeds > 1 {
		all = &search{first.contest, first.entry, first.in, first.grid, first.Seeds, nil, map[cell]score{}}
	}
	for fineness := 2; fineness <= finest; fineness *= 2 {
		if err := first.climb(ctx, first.best(1)[0], fineness); err != nil {
			return cell{}, err
		}
	}
	winner := first.best(1)[0]
	for settled := false; !settled; {
		if err := cmp.Or(all.try(ctx, winner), first.try(ctx, first.grid.around(winner, finest)...)); err != nil {
			return cell{}, err
		}
		// A rival is worth the other seeds if on the first it did no worse than the winner did on any.
		rivals := slices.DeleteFunc(first.best(len(first.tried)), func(at cell) bool {
			return slices.Contains(all.tried, at) || first.scores[at].logGap > all.scores[winner].worst
		})
		if err := all.try(ctx, rivals[:min(len(rivals), maxRivals)]...); err != nil {
			return cell{}, err
		}
		next := all.best(1)[0]
		if settled = !all.scores[next].beats(all.scores[winner]); !settled {
			winner = next
		}
	}
	return winner, nil
}

// climb moves to the best neighbour until none is better.
func (s *search) climb(ctx context.Context, at cell, fineness int) error {
	for {
		cells := s.grid.around(at, fineness)
		if err := s.try(ctx, append(cells, at)...); err != nil {
			return err
		}
		next := slices.MinFunc(cells, s.order)
		switch {
		case s.scores[next].beats(s.scores[at]):
			// The first guess can be far off. Going on along the step sizes costs one trial a move.
			for s.scores[next].beats(s.scores[at]) {
				move := next[0] - at[0]
				at, next[0] = next, next[0]+move
				next = s.grid.clip(next)
				if err := s.try(ctx, next); err != nil {
					return err
				}
			}
		case math.IsInf(s.scores[at].logGap, 1) && cells[0] != at: // all diverged: only shorter steps can help
			at = cells[0]
		default:
			return nil
		}
	}
}

func (s *search) order(a, b cell) int { return s.scores[a].compare(s.scores[b]) }

func (s *search) best(n int) []cell {
	ranked := slices.Clone(s.tried)
	slices.SortStableFunc(ranked, s.order)
	return ranked[:min(n, len(ranked))]
}

// try scores, at once, those of the cells that are new.
func (s *search) try(ctx context.Context, cells ...cell) error {
	known := len(s.tried)
	for _, at := range cells {
		if !slices.Contains(s.tried, at) {
			s.tried = append(s.tried, at)
		}
	}
	cells = s.tried[known:]
	scores := make([]score, len(cells))
	err := work.Each(ctx, len(cells), func(i int) (err error) {
		scores[i], err = s.run(ctx, cells[i])
		return err
	})
	for i, at := range cells {
		s.scores[at] = scores[i]
	}
	return err
}

func (s *search) run(ctx context.Context, at cell) (score, error) {
	m, solver := s.entry.measure, s.grid.solver(at)
	m.Step = stepsAtEqualWork(s.problem, int(solver.Settings()["epoch"]), int(s.grid.baseline.Settings()["epoch"]), m.Step)
	steps := []int{m.Step}
	if m.MeanLogGap {
		// The first few steps weigh little in the mean, and each look at the full loss may cost many steps.
		steps = slices.DeleteFunc(logSpaced(m.Step), func(step int) bool { return step > 0 && 20*step < m.Step })
	}
	runs, err := s.trials(ctx, s.entry, s.in, solver, s.seeds, steps)
	if err != nil {
		return score{}, err
	}
	return s.score(m, steps, runs), nil
}

// stepsAtEqualWork returns the steps with one epoch that cost as much as that many with another. Judged step
// for step, the shortest epoch would always win.
func stepsAtEqualWork(p tasks.Problem, epoch, other, steps int) int {
	if epoch == other {
		return steps
	}
	work := func(epoch, steps int) float64 {
		snapshots := math.Ceil(float64(steps) / float64(cmp.Or(epoch, onePass(p))))
		return snapshots*float64(p.Samples) + 2*(float64(steps)-snapshots)*float64(p.Batch)
	}
	return max(1, sort.Search(2*steps, func(n int) bool { return work(epoch, n+1) > work(other, steps) }))
}

// score judges runs that were recorded at those steps, among which is the measure's.
func (c *contest) score(m Measure, steps []int, runs []trial) score {
	last := slices.Index(steps, m.Step)
	measure := func(t trial) float64 {
		switch {
		case t.Stop == model.Diverged:
			return math.Inf(1)
		case m.MeanLogGap:
			return meanLogGap(steps[:last+1], t.Loss, c.optimum)
		}
		return math.Log10(gap(t.Loss[last], c.optimum))
	}
	worst := slices.MaxFunc(runs, func(a, b trial) int { return cmp.Compare(measure(a), measure(b)) })
	return score{median(runs, measure), median(runs, func(t trial) float64 { return float64(t.Taken) }), measure(worst)}
}
