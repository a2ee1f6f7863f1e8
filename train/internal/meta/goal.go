package meta

import (
	"context"
	"math"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// A goal is where a long run of the general optimizer ends on each member of a family.
type goal struct {
	point, gradient tasks.Point // the gradient is the full one
	blur            []float64   // about the gap that is left there
}

// hasGoal is false for a family whose Floor is its optimum, since its losses are their own gaps.
func hasGoal(f tasks.Family) bool { return f.Optimum == nil || !(f.Optimum() <= f.Floor) }

func newGoal(f tasks.Family) *goal {
	return &goal{f.Origin(f.Members), f.Origin(f.Members), make([]float64, f.Members)}
}

// goalOf runs for that many steps from the family's best start. It returns nil if the family needs no goal.
func goalOf(ctx context.Context, f tasks.Family, steps int, seed uint64) (*goal, error) {
	if !hasGoal(f) {
		return nil, nil
	}

	g, halfway := newGoal(f), f.Origin(f.Members)
	all, start := num.Sequence(0, f.Members), bestStart(f)
	groups := cohorts(f, all)
	err := work.Each(ctx, len(groups), func(i int) error {
		return runGeneral(ctx, f, groups[i], start, seed, []stage{{steps / 2, halfway}, {steps, g.point}})
	})
	if err != nil {
		return nil, err
	}

	least, before := make([]float64, f.Members), make([]float64, f.Members)
	f.Full().Losses(least, g.gradient, g.point, all)
	f.Full().Losses(before, tasks.Point{}, halfway, all)

	for k, loss := range least {
		if f.Some([]int{k}).Full == nil {
			// The slope of the few mini-batches that stand in is all noise, since the long run has seen many more.
			slope := g.gradient.Share(k, f.Members)
			loss += dotPoints(slope, halfway.Share(k, f.Members)) - dotPoints(slope, g.point.Share(k, f.Members))
			clear(slope.Matrices.Data)
			clear(slope.Vector)
		}
		g.blur[k] = math.Abs(before[k]-loss) + 1e-13*math.Abs(loss)
	}
	return g, nil
}

// A stage is a step of a run, and a point of the whole family that gets its answer there.
type stage struct {
	step   int
	answer tasks.Point
}

func runGeneral(
	ctx context.Context,
	f tasks.Family,
	members []int,
	start tasks.Point,
	seed uint64,
	stages []stage,
) error {
	general, err := model.Pretrained()
	if err != nil {
		return err
	}
	r, err := loop.Start(f.Some(members), general, gather(f, start, members), seed)
	if err != nil {
		return err
	}

	stop := model.StepLimit
	for _, s := range stages {
		if stop == model.StepLimit {
			if stop, err = r.Until(ctx, s.step, nil); err != nil {
				return err
			}
		}
		for i, k := range members {
			copyPoint(s.answer.Share(k, f.Members), r.Iterate.Answer().Share(i, len(members)))
		}
	}
	return nil
}
