package train

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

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

// goalOf runs for that many steps from start. It returns nil for a family whose Floor is its optimum.
func goalOf(ctx context.Context, f tasks.Family, start tasks.Point, steps int, seed uint64) (*goal, error) {
	if f.Optimum != nil && f.Optimum() <= f.Floor {
		return nil, nil
	}
	general, err := model.Pretrained()
	if err != nil {
		return nil, err
	}
	g, halfway := &goal{origin(f, f.Members), origin(f, f.Members), make([]float64, f.Members)}, origin(f, f.Members)
	all := sequence(0, f.Members)
	groups := cohorts(f, all)
	err = work.Each(ctx, len(groups), func(i int) error {
		members := groups[i]
		r, err := loop.Start(posed(f, members), general, gather(f, start, members), seed)
		stop := model.StepLimit
		for half, x := range []tasks.Point{halfway, g.point} {
			if err == nil && stop == model.StepLimit {
				stop, err = r.Until(ctx, (half+1)*steps/2, nil)
			}
			if err != nil {
				return err
			}
			for i, k := range members {
				copyPoint(x.Share(k, f.Members), r.Iterate.Answer().Share(i, len(members)))
			}
		}
		return nil
	})
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	least, full := make([]float64, f.Members), lossesOf(f, nil)
	full(least, g.gradient, g.point, all)
	full(g.blur, tasks.Point{}, halfway, all)
	for k, loss := range least {
		if f.Problems != nil && f.Problems[k].Full == nil {
			// The slope of the few mini-batches that stand in is all noise, since the long run has seen many more.
			slope := g.gradient.Share(k, f.Members)
			loss += floats.Dot(slope.Flat(), halfway.Share(k, f.Members).Flat()) - floats.Dot(slope.Flat(), g.point.Share(k, f.Members).Flat())
			slope.SetFlat(make([]float64, len(slope.Flat())))
		}
		g.blur[k] = math.Abs(g.blur[k]-loss) + 1e-13*math.Abs(loss)
	}
	return g, nil
}

func (c *trainingFamily) aboveFloor(losses pointLosses) pointLosses {
	return func(loss []float64, grad, x tasks.Point, members []int) {
		losses(loss, grad, x, members)
		floats.AddConst(-c.Floor, loss)
	}
}

// score turns a mini-batch's losses into what meta-training makes small: their height above the floor, or else
// the gap to the goal.
func (c *trainingFamily) score(losses pointLosses) pointLosses {
	if c.goal == nil {
		return c.aboveFloor(losses)
	}
	return func(loss []float64, grad, x tasks.Point, members []int) {
		losses(loss, grad, x, members)
		noise, least := origin(c.Family, len(members)), make([]float64, len(members))
		losses(least, noise, gather(c.Family, c.goal.point, members), members)
		c.gap(loss, grad, x, least, noise, members)
	}
}

// gap turns a mini-batch's losses and gradients at x into those of the gap to the goal x*. It is given them at x*
// too, and overwrites that gradient.
//
// Late in a run the gap is far below a mini-batch's noise, and the full loss may be dear. But that noise is
// nearly all in the mini-batch's value and slope at x*. Taking those out, and putting in the full loss's slope,
// leaves an unbiased estimate of the gap whose own noise shrinks with it.
func (c *trainingFamily) gap(loss []float64, grad, x tasks.Point, least []float64, noise tasks.Point, members []int) {
	n, goal := len(members), gather(c.Family, c.goal.point, members)
	for i, k := range members {
		x, goal, noise, grad := x.Share(i, n), goal.Share(i, n), noise.Share(i, n), grad.Share(i, n)
		addPoint(noise, -1, c.goal.gradient.Share(k, c.Members))
		far := floats.Norm(x.Matrices.Data, 2) > 4*floats.Norm(goal.Matrices.Data, 2)
		addPoint(goal, -1, x)
		gap, blur := loss[i]-least[i], c.goal.blur[k]
		// Far from x* the slope there can mislead, and is not needed.
		if calm := gap + floats.Dot(noise.Matrices.Data, goal.Matrices.Data) + floats.Dot(noise.Vector, goal.Vector); !far && calm > -10*blur {
			gap = calm
			addPoint(grad, -1, noise)
		}
		if loss[i] = max(gap, 0) + blur; gap < 0 {
			clear(grad.Matrices.Data)
			clear(grad.Vector)
		}
	}
}

// addPoint adds a multiple of x to dst, unless that is the zero Point.
func addPoint(dst tasks.Point, alpha float64, x tasks.Point) {
	if !dst.IsZero() {
		floats.AddScaled(dst.Matrices.Data, alpha, x.Matrices.Data)
		floats.AddScaled(dst.Vector, alpha, x.Vector)
	}
}
