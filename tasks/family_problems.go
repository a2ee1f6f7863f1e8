package tasks

import (
	"cmp"
	"slices"
	"sync"

	"github.com/spdopt/spdopt/internal/fault"
)

// FamilyOf makes a Family of problems whose points all have one shape. Set its Floor if their losses can be negative. A
// member that names a geometry has affine-invariant matrices or Gaussians, with at most a Euclidean part after them.
func FamilyOf(problems ...Problem) (Family, error) {
	problems, lifted, err := inOneShape(problems)
	if err != nil {
		return Family{}, err
	}

	first := problems[0]
	f := Family{Name: first.Name, Members: len(problems), Lifted: lifted}
	f.Dim = first.Dim
	f.Matrices, f.Vector = first.Matrices, first.Vector
	for _, p := range problems {
		f.Samples, f.Batch = max(f.Samples, p.Samples), max(f.Batch, p.Batch)
	}

	some := func(holds func(Problem) bool) bool { return slices.ContainsFunc(problems, holds) }
	if !f.Separable() || some(func(p Problem) bool { return p.Full == nil }) {
		f.given = problems
	}

	full := separately(problems, Problem.Whole)
	f.Full = func() Sample { return full }
	if some(func(p Problem) bool { return p.Draw != nil }) {
		f.Draw = func(key uint64) Sample { return separately(problems, func(p Problem) Loss { return p.batch(key) }) }
	}

	if !some(func(p Problem) bool { return p.Start == nil }) {
		f.Start = func() Point { return startsOf(problems, f.Origin(len(problems))) }
	}
	if !some(func(p Problem) bool { return p.Optimum == nil }) {
		f.Optimum = func() float64 { return meanOptimum(problems) }
	}
	return f, nil
}

// inOneShape poses each problem by Dim, Matrices and Vector, and checks that those agree.
func inOneShape(given []Problem) (problems []Problem, lifted bool, err error) {
	if len(given) == 0 {
		return nil, false, fault.Inputf("a family needs at least one problem")
	}

	for k, p := range given {
		own := false
		err := p.Validate()
		if err == nil && p.Geometry != nil && p.Dim == 0 {
			p, own, err = p.inDefaultShape()
		}
		if err == nil && k > 0 && own != lifted {
			err = fault.Inputf("either all of a family's members are Gaussians, or none")
		}
		if err != nil {
			return nil, false, fault.Inputf("problem %d: %w", k+1, err)
		}

		problems, lifted = append(problems, p), own
		if err := sameShape(problems[0], p, k+1); err != nil {
			return nil, false, err
		}
	}
	return problems, lifted, nil
}

func sameShape(first, p Problem, number int) error {
	switch {
	case p.Geometry != nil:
		return fault.Inputf("problem %d names a geometry; a family's members have the default one", number)
	case p.Dim != first.Dim:
		return fault.Inputf("problem %d has size %d and problem 1 has size %d; a family's members have one size",
			number, p.Dim, first.Dim)
	case cmp.Or(p.Matrices, 1) != cmp.Or(first.Matrices, 1) || p.Vector != first.Vector:
		return fault.Inputf("problem %d has %d matrices and a Euclidean part of length %d, unlike problem 1; "+
			"a family's members have one shape", number, cmp.Or(p.Matrices, 1), p.Vector)
	}
	return nil
}

// batch returns the loss on the mini-batch of a key, or the full loss of a problem without mini-batches.
func (p Problem) batch(key uint64) Loss {
	if p.Draw == nil {
		return p.Full
	}
	return p.Draw(key)
}

// separately evaluates each share by a call of its member's loss, which is made when it is first needed.
func separately(problems []Problem, lossOf func(Problem) Loss) Losses {
	each := make([]func() Loss, len(problems))
	for k := range each {
		each[k] = sync.OnceValue(func() Loss { return lossOf(problems[k]) })
	}

	return func(loss []float64, grad, x Point, members []int) {
		for i, k := range members {
			loss[i] = each[k]()(x.Share(i, len(members)), grad.Share(i, len(members)))
		}
	}
}

// startsOf writes each problem's start over its share of x, and returns x.
func startsOf(problems []Problem, x Point) Point {
	for i, p := range problems {
		own, given := x.Share(i, len(problems)), p.Start()
		copy(own.Matrices.Data, given.Matrices.Data)
		copy(own.Vector, given.Vector)
	}
	return x
}

func meanOptimum(problems []Problem) (mean float64) {
	for _, p := range problems {
		mean += p.Optimum()
	}
	return mean / float64(len(problems))
}
