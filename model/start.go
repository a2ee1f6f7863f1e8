package model

import (
	"cmp"
	"fmt"
	"math"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
)

// NewIterate places a run on p at a copy of start. Matrices that start leaves out begin at I, and a
// vector at zero. The seed selects the run's mini-batches.
func NewIterate(p tasks.Problem, start tasks.Point, seed uint64) (*Iterate, error) {
	p.Matrices, p.Samples, p.Batch = cmp.Or(p.Matrices, 1), cmp.Or(p.Samples, 1), cmp.Or(p.Batch, 1)
	if p.Draw == nil {
		p.Batch = p.Samples
	}
	if len(p.Weights) == 0 {
		p.Weights = nil
	}
	if err := cmp.Or(checkProblem(p), checkStart(p, start)); err != nil {
		return nil, err
	}
	it := &Iterate{problem: p, seed: seed, moved: math.Inf(1)}
	it.here, it.before = it.newPosition(), it.newPosition()
	it.half, it.exp = it.newMatrices(), it.newMatrices()

	if start.Matrices.Data == nil {
		start.Matrices = batch.Identity(p.Matrices, p.Dim)
	}
	here := it.here
	batch.Symmetrize(here.point.Matrices, start.Matrices)
	copy(here.point.Vector, start.Vector)
	if err := batch.Cholesky(here.factor, here.point.Matrices); err != nil {
		return nil, spd.Inputf("the start: %w", err)
	}
	here.valid, here.drift = true, math.Inf(1)
	return it, nil
}

func checkProblem(p tasks.Problem) error {
	const maxDim = 4096
	switch {
	case p.Full == nil:
		return spd.Inputf("the problem has no loss; set its field Full, or build it with tasks.Func")
	case p.Dim < 1 || p.Dim > maxDim:
		return spd.Inputf("the problem's matrices have size %d, but it must be from 1 to %d", p.Dim, maxDim)
	case min(p.Matrices, p.Vector, p.Samples, p.Batch) < 0:
		return spd.Inputf("the problem has a negative count among Matrices, Vector, Samples and Batch")
	case p.Weights != nil && len(p.Weights) != p.Matrices:
		return spd.Inputf("the problem has %d weights for %d matrices; give one for each, or none", len(p.Weights), p.Matrices)
	}
	for k, w := range p.Weights {
		if w <= 0 || !isFinite(w) {
			return spd.Inputf("the weight of matrix %d is %g, but must be positive and finite", k+1, w)
		}
	}
	return nil
}

func checkStart(p tasks.Problem, start tasks.Point) error {
	m := start.Matrices
	switch {
	case len(start.Vector) != 0 && len(start.Vector) != p.Vector:
		return spd.Inputf("the start has a vector of %d numbers, but the problem's has %d", len(start.Vector), p.Vector)
	case !allFinite(start.Vector):
		return spd.Inputf("the start's vector is not finite")
	case m.Data == nil:
		return nil
	case m.N != p.Matrices || m.Rows != p.Dim || m.Cols != p.Dim:
		return spd.Inputf("the start has %d matrices of %d×%d, but the problem has %d of %d×%d",
			m.N, m.Rows, m.Cols, p.Matrices, p.Dim, p.Dim)
	}
	if err := spd.Validate(m); err != nil {
		return fmt.Errorf("the start: %w", err)
	}
	return nil
}
