package tasks

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

// FamilyOf makes a Family of problems whose points all have one shape. Set its Floor if their losses can be
// negative. A member that names a geometry has affine-invariant matrices or Gaussians, with at most a Euclidean part after them.
func FamilyOf(problems ...Problem) (Family, error) {
	problems, lifted := slices.Clone(problems), false
	for k, p := range problems {
		var own bool
		var err error
		if p.Geometry != nil && p.Dim == 0 && p.Validate() == nil {
			problems[k], own, err = p.inDefaultShape()
		}
		if err == nil && k > 0 && own != lifted {
			err = fault.Inputf("either all of a family's members are Gaussians, or none")
		}
		if lifted = own; err != nil {
			return Family{}, fault.Inputf("problem %d: %w", k+1, err)
		}
	}
	if err := validateMembers(problems); err != nil {
		return Family{}, err
	}
	first := problems[0]
	f := Family{Name: first.Name, Dim: first.Dim, Members: len(problems), Lifted: lifted}
	for _, p := range problems {
		f.Samples, f.Batch = max(f.Samples, p.Samples), max(f.Batch, p.Batch)
	}
	if first.Matrices > 1 || first.Vector > 0 || slices.ContainsFunc(problems, func(p Problem) bool { return p.Full == nil }) {
		f.Problems = problems
	} else if f.Full = separately(lossesOf(problems, nil)); hasBatches(problems) {
		f.Draw = func(key uint64) Losses { return separately(lossesOf(problems, &key)) }
	}
	if !slices.ContainsFunc(problems, func(p Problem) bool { return p.Start == nil }) {
		f.Start = func() Point {
			k := max(1, first.Matrices)
			start := Point{Matrices: batch.Identity(len(problems)*k, f.Dim), Vector: make([]float64, len(problems)*first.Vector)}
			for i, p := range problems {
				own, given := start.Share(i, len(problems)), p.Start()
				copy(own.Matrices.Data, given.Matrices.Data)
				copy(own.Vector, given.Vector)
			}
			return start
		}
	}
	if !slices.ContainsFunc(problems, func(p Problem) bool { return p.Optimum == nil }) {
		f.Optimum = func() float64 {
			total := 0.0
			for _, p := range problems {
				total += p.Optimum()
			}
			return total / float64(len(problems))
		}
	}
	return f, nil
}

func validateMembers(problems []Problem) error {
	if len(problems) == 0 {
		return fault.Inputf("a family needs at least one problem")
	}
	first := problems[0]
	for k, p := range problems {
		switch err := p.Validate(); {
		case err != nil:
			return fault.Inputf("problem %d: %w", k+1, err)
		case p.Geometry != nil:
			return fault.Inputf("problem %d names a geometry; a family's members have the default one", k+1)
		case p.Dim != first.Dim:
			return fault.Inputf("problem %d has size %d and problem 1 has size %d; a family's members have one size", k+1, p.Dim, first.Dim)
		case cmp.Or(p.Matrices, 1) != cmp.Or(first.Matrices, 1) || p.Vector != first.Vector:
			return fault.Inputf("problem %d has %d matrices and a Euclidean part of length %d, unlike problem 1; a family's members have one shape",
				k+1, cmp.Or(p.Matrices, 1), p.Vector)
		}
	}
	return nil
}

func hasBatches(problems []Problem) bool {
	return slices.ContainsFunc(problems, func(p Problem) bool { return p.Draw != nil })
}

// lossesOf returns each problem's loss on the mini-batch of a key, or its full loss where either is missing.
func lossesOf(problems []Problem, key *uint64) []Loss {
	losses := make([]Loss, len(problems))
	for k, p := range problems {
		if losses[k] = p.Whole(); key != nil && p.Draw != nil {
			losses[k] = p.Draw(*key)
		}
	}
	return losses
}

// separately evaluates each matrix by a call of its member's loss.
func separately(each []Loss) Losses {
	return func(loss []float64, grad, m batch.Matrices, members []int) {
		for i, k := range members {
			loss[i] = each[k](Point{Matrices: m}.Share(i, len(members)), Point{Matrices: grad}.Share(i, len(members)))
		}
	}
}

// together completes p, the Problem of a family with Problems.
func (f Family) together(p Problem) Problem {
	first, shares := f.Problems[0], p.Weights
	p.Matrices, p.Vector, p.Weights = f.Members*max(1, first.Matrices), f.Members*first.Vector, nil
	sum := func(each []Loss) Loss {
		return func(x, grad Point) (total float64) {
			for k, loss := range each {
				own := grad.Share(k, f.Members)
				total += shares[k] * loss(x.Share(k, f.Members), own)
				floats.Scale(shares[k], own.Matrices.Data)
				floats.Scale(shares[k], own.Vector)
			}
			return total
		}
	}
	if p.Full = sum(lossesOf(f.Problems, nil)); hasBatches(f.Problems) {
		p.Draw = func(key uint64) Loss { return sum(lossesOf(f.Problems, &key)) }
	}
	return p
}

// Share views the i-th of n equal shares of x's matrices and vector: one member's part of a family's point.
// That of the zero Point is the zero Point.
func (x Point) Share(i, n int) Point {
	if x.IsZero() {
		return x
	}
	k, v := x.Matrices.N/n, len(x.Vector)/n
	return Point{Matrices: x.Matrices.Slice(i*k, (i+1)*k), Vector: x.Vector[i*v : (i+1)*v]}
}
