package train

import (
	"slices"
	"sync"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

// pointLosses is [tasks.Losses] for any family: share i of x and of grad belongs to members[i].
type pointLosses func(loss []float64, grad, x tasks.Point, members []int)

// lossesOf returns a family's losses on the mini-batch of a key, or with no key in full.
func lossesOf(f tasks.Family, key *uint64) pointLosses {
	if f.Problems == nil {
		losses := f.Full
		if key != nil && f.Draw != nil {
			losses = f.Draw(*key)
		}
		return func(loss []float64, grad, x tasks.Point, members []int) {
			losses(loss, grad.Matrices, x.Matrices, members)
		}
	}
	each := make([]func() tasks.Loss, f.Members)
	for k, p := range f.Problems {
		each[k] = sync.OnceValue(func() tasks.Loss {
			if key != nil && p.Draw != nil {
				return p.Draw(*key)
			}
			return p.Whole()
		})
	}
	return func(loss []float64, grad, x tasks.Point, members []int) {
		for i, k := range members {
			loss[i] = each[k]()(x.Share(i, len(members)), grad.Share(i, len(members)))
		}
	}
}

// shapeOf returns the number of matrices, and the length of the vector, of each of a family's members.
func shapeOf(f tasks.Family) (matrices, vector int) {
	if f.Problems == nil {
		return 1, 0
	}
	return max(1, f.Problems[0].Matrices), f.Problems[0].Vector
}

// origin returns the point of n members whose matrices are I and whose vectors are zero.
func origin(f tasks.Family, n int) tasks.Point {
	matrices, vector := shapeOf(f)
	return tasks.Point{Matrices: batch.Identity(n*matrices, f.Dim), Vector: make([]float64, n*vector)}
}

func copyPoint(dst, src tasks.Point) {
	copy(dst.Matrices.Data, src.Matrices.Data)
	copy(dst.Vector, src.Vector)
}

// gather returns the listed members' shares of a point of the whole family.
func gather(f tasks.Family, x tasks.Point, members []int) tasks.Point {
	some := origin(f, len(members))
	for i, k := range members {
		copyPoint(some.Share(i, len(members)), x.Share(k, f.Members))
	}
	return some
}

// cohorts cuts members into groups that one run can solve with each member on its own. Vectors would be
// stepped as one.
func cohorts(f tasks.Family, members []int) [][]int {
	if f.Problems != nil {
		return slices.Collect(slices.Chunk(members, 1))
	}
	return slices.Collect(slices.Chunk(members, max(1, 1<<15/(f.Dim*f.Dim))))
}

// posed returns the problem of a cohort.
func posed(f tasks.Family, members []int) tasks.Problem {
	if f.Problems != nil {
		return f.Problems[members[0]]
	}
	only := func(losses tasks.Losses) tasks.Losses {
		return func(loss []float64, grad, m batch.Matrices, _ []int) { losses(loss, grad, m, members) }
	}
	some := tasks.Family{Dim: f.Dim, Members: len(members), Samples: f.Samples, Batch: f.Batch, Full: only(f.Full)}
	if f.Draw != nil {
		some.Draw = func(key uint64) tasks.Losses { return only(f.Draw(key)) }
	}
	return some.Problem()
}

func sequence(from, to int) []int {
	s := make([]int, to-from)
	for i := range s {
		s[i] = from + i
	}
	return s
}
