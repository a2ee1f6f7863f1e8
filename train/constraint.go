package train

import (
	"slices"

	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A Constraint holds some smooth functions of the point within bounds.
type Constraint struct {
	// Lower and Upper have an entry for each function. Equal ones make an equality, and an infinite one is no bound.
	Lower, Upper []float64
	// Values sets the functions' values at x.
	Values func(x tasks.Point, values []float64)
	// Gradients sets the Euclidean gradient of each, which arrives zeroed. If it is nil, they are found by
	// differences: once if the functions are linear, and otherwise at every point, with two calls of Values for each
	// free number of the point.
	Gradients func(x tasks.Point, gradients []tasks.Point)
	// Batch, if it is not nil, is called in place of Values. It sets the values at several points, one point's after
	// another's. Give it if a call has a cost of its own, as one into another language has.
	Batch func(points []tasks.Point, values []float64)
}

// Bounded returns the Constraint that lower ≤ f ≤ upper.
func Bounded(f tasks.Loss, lower, upper float64) Constraint {
	return Constraint{
		Lower:     []float64{lower},
		Upper:     []float64{upper},
		Values:    func(x tasks.Point, values []float64) { values[0] = f(x, tasks.Point{}) },
		Gradients: func(x tasks.Point, gradients []tasks.Point) { f(x, gradients[0]) },
	}
}

// L1 returns the weights for [Options.L1] that put one number on every entry off the diagonals of p's symmetric
// matrices or, if it has none, on every entry.
func L1(p tasks.Problem, weight float64) tasks.Point {
	g := p.Space()
	symmetric := geometry.Symmetric(g)
	everyEntry := !slices.Contains(symmetric, true)

	weights := make([]float64, len(geometry.NewPoint(g).Value))
	for i, stack := range geometry.Stacks(g, weights) {
		for j := range stack.Data {
			row, column := j/stack.Cols%stack.Rows, j%stack.Cols
			if everyEntry || symmetric[i] && row != column {
				stack.Data[j] = weight
			}
		}
	}
	return p.View(weights)
}
