package meta

import (
	"context"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
)

// A family is a tasks.Family with what meta-training works out about it beforehand.
type family struct {
	tasks.Family
	start  tasks.Point // of all the members, or the one that they share
	factor tasks.Point // the same with the matrices' Cholesky factors
	goal   *goal       // nil unless the score is the gap to it

	full    *miniBatch // all the data
	inGraph bool       // its losses are nodes, and not calls of Go functions
}

// prepareFamilies works out those that train, and those that validate.
func (m *run) prepareFamilies(ctx context.Context) (err error) {
	m.training, err = m.prepareEach(ctx, m.families)
	m.validation = m.training
	if err == nil && m.options.Validation != nil && !m.options.NoValidation {
		m.validation, err = m.prepareEach(ctx, m.options.Validation)
	}
	return err
}

func (m *run) prepareEach(ctx context.Context, given []tasks.Family) (all []*family, err error) {
	o := &m.options
	for _, one := range given {
		f, err := newFamily(one, o)
		if err == nil && o.Gap {
			f.goal, err = goalOf(ctx, one, 10*o.Horizon, o.Seed)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, f)
	}
	return all, nil
}

func newFamily(given tasks.Family, o *Options) (*family, error) {
	f := &family{Family: given, start: given.Origin(1), factor: given.Origin(1), full: &miniBatch{sample: given.Full}}

	_, f.inGraph = f.Sample(0).(tasks.GraphSample)
	if o.FullLoss && f.inGraph {
		_, f.inGraph = f.Full().(tasks.GraphSample)
	}

	if o.FromStart {
		f.start = bestStart(given)
		f.factor = f.start.Clone()
		if batch.Cholesky(f.factor.Matrices, f.start.Matrices) != nil {
			return nil, fault.Inputf("the Start of %q is not positive definite", f.Name)
		}
	}
	return f, nil
}

// shareOf returns a member's share of f.start or f.factor.
func (f *family) shareOf(x tasks.Point, member int) tasks.Point {
	n := x.Matrices.N / max(1, f.Matrices)
	return x.Share(member%n, n)
}

// approach sets dst to the factors and the vector of the point that has only a share of the way from start to the goal
// left.
func (f *family) approach(start tasks.Point, member int, dst []float64, left float64) {
	goal := f.goal.point.Share(member, f.Members)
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
