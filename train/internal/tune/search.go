package tune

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
	finest     = 4   // the ratio of a grid's first strides to its last
	maxRivals  = 8   // the cells that run on all seeds in one round; on a noisy problem there would be hundreds
	outclassed = 0.5 // in log10 of the gap: finer strides do not make up for a geometry that is this far behind
)

// A search is a pattern search over one baseline's grid, in one geometry: it moves to the best neighbour until none
// is better, and then halves its strides. It keeps the score of each cell on a number of seeds.
type search struct {
	contest *contest
	entrant *entrant
	arena   *arena
	grid    *grid
	seeds   int

	tried  []cell // in order, so that ties fall the same way every time
	scores map[cell]score
}

// tune returns a baseline at its best settings in each geometry that a coarse search on the first seed leaves
// in doubt.
func (c *contest) tune(ctx context.Context, e *entrant) ([]candidate, error) {
	var searches []*search
	least := math.Inf(1)
	for _, a := range e.arenas {
		s, err := c.coarseSearch(ctx, e, a)
		if err != nil {
			return nil, err
		}
		searches = append(searches, s)
		least = min(least, s.scores[s.best()].logGap)
	}

	var candidates []candidate
	for _, s := range searches {
		if s.scores[s.best()].logGap > least+outclassed {
			continue
		}
		winner, err := s.refine(ctx)
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, candidate{s.arena, s.grid.solver(winner)})
	}
	return candidates, nil
}

func (c *contest) coarseSearch(ctx context.Context, e *entrant, a *arena) (*search, error) {
	it, err := model.NewIterate(a.problem, c.Start, c.Seed)
	if err != nil {
		return nil, err
	}
	g := newGrid(e.solver.(model.Tunable), it, e.measure.Step, c.RateOnly)

	s := &search{contest: c, entrant: e, arena: a, grid: g, seeds: 1, scores: map[cell]score{}}
	for _, at := range g.starts() {
		if err := s.climb(ctx, at, 1); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// refine climbs on with finer strides, and lets the median over all seeds choose among the cells that might be
// best. The winner has had all its neighbours tried.
func (s *search) refine(ctx context.Context) (cell, error) {
	for fineness := 2; fineness <= finest; fineness *= 2 {
		if err := s.climb(ctx, s.best(), fineness); err != nil {
			return cell{}, err
		}
	}

	all := s.onAllSeeds()
	for winner := s.best(); ; winner = all.best() {
		if err := all.try(ctx, winner); err != nil {
			return cell{}, err
		}
		if err := s.try(ctx, s.grid.around(winner, finest)...); err != nil {
			return cell{}, err
		}

		// A rival is worth the other seeds if on the first it did no worse than the winner did on any.
		rivals := slices.DeleteFunc(s.ranked(), func(at cell) bool {
			return slices.Contains(all.tried, at) || s.scores[at].logGap > all.scores[winner].worst
		})
		if err := all.try(ctx, rivals[:min(len(rivals), maxRivals)]...); err != nil {
			return cell{}, err
		}

		if !all.beats(all.best(), winner) {
			return winner, nil
		}
	}
}

// onAllSeeds returns a search of the same grid that scores by all the seeds.
func (s *search) onAllSeeds() *search {
	if s.seeds == s.contest.Seeds {
		return s
	}
	all := *s
	all.seeds = s.contest.Seeds
	all.tried = nil
	all.scores = map[cell]score{}
	return &all
}

// climb moves to the best neighbour until none is better.
func (s *search) climb(ctx context.Context, at cell, fineness int) error {
	for {
		neighbours := s.grid.around(at, fineness)
		if err := s.try(ctx, append(neighbours, at)...); err != nil {
			return err
		}

		next := slices.MinFunc(neighbours, s.order)
		if !s.beats(next, at) {
			shorter := neighbours[0]
			if allDiverged := math.IsInf(s.scores[at].logGap, 1); !allDiverged || shorter == at {
				return nil
			}
			at = shorter
			continue
		}

		// The first guess can be far off. Going on along the step sizes costs only one trial a move.
		for s.beats(next, at) {
			move := next[rateAxis] - at[rateAxis]
			at = next
			next[rateAxis] += move
			next = s.grid.clip(next)
			if err := s.try(ctx, next); err != nil {
				return err
			}
		}
	}
}

func (s *search) order(a, b cell) int  { return s.scores[a].compare(s.scores[b]) }
func (s *search) beats(a, b cell) bool { return s.scores[a].beats(s.scores[b]) }
func (s *search) best() cell           { return slices.MinFunc(s.tried, s.order) }
func (s *search) ranked() []cell       { return slices.SortedStableFunc(slices.Values(s.tried), s.order) }

// try scores, at once, those of the cells that are new.
func (s *search) try(ctx context.Context, cells ...cell) error {
	known := len(s.tried)
	for _, at := range cells {
		if !slices.Contains(s.tried, at) {
			s.tried = append(s.tried, at)
		}
	}
	fresh := s.tried[known:]

	scores := make([]score, len(fresh))
	err := work.Each(ctx, len(fresh), func(i int) (err error) {
		scores[i], err = s.score(ctx, fresh[i])
		return err
	})
	for i, at := range fresh {
		s.scores[at] = scores[i]
	}
	return err
}

func (s *search) score(ctx context.Context, at cell) (score, error) {
	solver := s.grid.solver(at)
	m := s.entrant.measure
	m.Step = stepsAtEqualWork(s.contest.problem, epochOf(solver), epochOf(s.grid.baseline), m.Step)

	steps := []int{m.Step}
	if m.MeanLogGap {
		// The first twentieth of the steps weighs little in the mean, and a look at the full loss may cost many steps.
		steps = slices.DeleteFunc(logSpaced(m.Step), func(step int) bool { return step > 0 && 20*step < m.Step })
	}

	runs, err := s.contest.trials(ctx, s.entrant, candidate{s.arena, solver}, s.seeds, steps)
	if err != nil {
		return score{}, err
	}
	return m.score(steps, runs, s.contest.optimum), nil
}

func epochOf(solver model.Tunable) int { return int(solver.Settings()["epoch"]) }

// stepsAtEqualWork returns the steps with one epoch that cost as much as that many with another. Judged step
// for step, the shortest epoch would always win.
func stepsAtEqualWork(p tasks.Problem, epoch, other, steps int) int {
	if epoch == other {
		return steps
	}

	// An epoch begins with a pass over the data, and each other step takes two mini-batches.
	cost := func(epoch, steps int) float64 {
		snapshots := math.Ceil(float64(steps) / float64(cmp.Or(epoch, onePass(p))))
		return snapshots*float64(p.Samples) + 2*(float64(steps)-snapshots)*float64(p.Batch)
	}
	return max(1, sort.Search(2*steps, func(n int) bool { return cost(epoch, n+1) > cost(other, steps) }))
}
