package train

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
)

// A trainingFamily is a family with what meta-training works out about it beforehand.
type trainingFamily struct {
	tasks.Family
	start  tasks.Point // of all the members, or the one that they share
	factor tasks.Point // the same with the matrices' Cholesky factors
	// inGraph says that Sample stands for the losses in this meta-step.
	inGraph bool
	goal    *goal // nil unless the score is the gap to it
}

// shareOf returns a member's share of c.start or c.factor.
func (c *trainingFamily) shareOf(x tasks.Point, member int) tasks.Point {
	matrices, _ := shapeOf(c.Family)
	n := x.Matrices.N / matrices
	return x.Share(member%n, n)
}

// bestStart returns a family's own start, or else I.
func bestStart(f tasks.Family) tasks.Point {
	x := origin(f, f.Members)
	if f.Start != nil {
		copyPoint(x, f.Start())
	}
	return x
}

// prepare works out the families, unless no meta-step is left to take.
func (m *metaRun) prepare(ctx context.Context) error {
	o := &m.options
	for i, f := range slices.Concat(m.families, o.Validation) {
		if m.Step == o.Iters || i == len(m.families) && o.NoValidation {
			break
		}
		c := &trainingFamily{Family: f, start: origin(f, 1), factor: origin(f, 1)}
		if !f.HasSample() {
			c.Sample = nil
		}
		c.inGraph = c.Sample != nil
		if o.FromStart {
			c.start, c.factor = origin(f, f.Members), origin(f, f.Members)
			copyPoint(c.start, f.Start())
			if copy(c.factor.Vector, c.start.Vector); batch.Cholesky(c.factor.Matrices, c.start.Matrices) != nil {
				return fault.Inputf("the Start of %q is not positive definite", f.Name)
			}
		}
		if o.Gap {
			var err error
			if c.goal, err = goalOf(ctx, f, bestStart(f), 10*o.Horizon, o.Seed); err != nil {
				return err
			}
		}
		m.training = append(m.training, c)
	}
	if m.validation = m.training; o.Validation != nil {
		m.validation = m.training[min(len(m.families), len(m.training)):]
	}
	return nil
}

// approach sets dst to the factors and the vector of the point that has only a share of the way from start to the goal left.
func (c *trainingFamily) approach(start tasks.Point, member int, dst []float64, left float64) {
	goal := c.goal.point.Share(member, c.Members)
	from := start.Matrices.Clone()
	batch.MulSym(from, start.Matrices, start.Matrices.T())
	for k := range from.N {
		between, err := spd.Geodesic(goal.Matrices.Sym(k), from.Sym(k), left)
		if err != nil { // the goal is singular to rounding
			return
		}
		copy(from.At(k), between.RawSymmetric().Data)
	}
	if batch.Cholesky(from, from) == nil {
		vector := dst[copy(dst, from.Data):][:len(goal.Vector)]
		floats.AddScaled(floats.ScaleTo(vector, left, vector), 1-left, goal.Vector)
	}
}
