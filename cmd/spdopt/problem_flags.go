package main

import (
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// The flags that solve and compare share, beside those of the task.

type startFlag string

func (s startFlag) point(p tasks.Problem) tasks.Point {
	if s == "data" {
		return p.Start()
	}
	return tasks.Point{Matrices: batch.Identity(p.Matrices, p.Dim)}
}

type spaceFlags struct {
	Geometry *string `enum:"affine-invariant,bures-wasserstein" placeholder:"NAME" help:"Step in this geometry: affine-invariant, or bures-wasserstein, which suits a singular optimum. Default: affine-invariant in solve; the better in compare."`
	Rank     *int    `placeholder:"K" help:"Look only among matrices of rank K, in the bures-wasserstein geometry."`
}

func (g spaceFlags) factored() bool {
	return g.Rank != nil || g.Geometry != nil && *g.Geometry == train.BuresWasserstein
}

// apply returns p in the geometry that the flags name.
func (g spaceFlags) apply(p tasks.Problem) (tasks.Problem, error) {
	switch {
	case g.Rank == nil && g.Geometry == nil:
		return p, nil
	case g.Rank == nil:
		return p.In(*g.Geometry, 0)
	case g.Geometry != nil && *g.Geometry != train.BuresWasserstein:
		return p, fault.Inputf("--rank needs the bures-wasserstein geometry; leave out --geometry")
	case *g.Rank < 1 || *g.Rank > p.Dim:
		return p, fault.Inputf("--rank is %d; it must be from 1 to the matrices' size, %d", *g.Rank, p.Dim)
	case *g.Rank < p.Dim && p.Name == "clustering":
		return p, fault.Inputf("a singular centre is infinitely far from the data; leave out --rank")
	}
	return p.BuresWasserstein(*g.Rank), nil
}
