package loop

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// Begin returns an Iterate at start. It refuses a loss that is not defined there, and one whose gradient would lead a
// run to take a wrong point for a minimum.
func Begin(p tasks.Problem, start tasks.Point, seed uint64) (*model.Iterate, error) {
	it, err := model.NewIterate(p, start, seed)
	if err != nil {
		return nil, err
	}
	if !finiteAt(it) {
		return nil, fault.Inputf("at the start the loss is %g and its gradient has norm %g; "+
			"start where both are finite, or rescale the data", it.Loss(), it.GradientNorm())
	}

	if p.Full != nil {
		if err := checkGradient(it, p.Full); err != nil {
			return nil, err
		}
	}
	if p.Draw != nil {
		return it, checkGradient(it, p.Draw(0))
	}
	return it, nil
}

// finiteAt asks for the gradient first, as the loss then comes with it.
func finiteAt(it *model.Iterate) bool { return num.Finite(it.GradientNorm() + it.Loss()) }

// checkGradient looks at each part of the point for a change of the loss that its Riemannian gradient does not show.
func checkGradient(it *model.Iterate, f tasks.Loss) error {
	x := it.Here()
	gradient := make([]float64, len(x.Value))
	loss := f(it.Point(), it.Problem().View(gradient))

	for i, factor := range geometry.Factors(it.Geometry()) {
		own := partOf(factor, gradient, x)
		span, isSpan := factor.Geometry.(geometry.Grassmann)
		if isSpan && dependsOnBasis(span, factor.Point(x).Value, own) {
			return fault.Inputf("the loss changes when the columns of part %d turn within their span, "+
				"which the Grassmann geometry never does; use the Stiefel geometry", i+1)
		}
		if num.AllZero(own) && changesWithoutGradient(it, f, loss, factor) {
			return fault.Inputf("the loss changes with part %d of the point, but its gradient there stays zero; "+
				"check that the loss gives its gradient; in Go, by writing into the memory that it is handed", i+1)
		}
	}
	return nil
}

// partOf views one factor's part of a Euclidean gradient at x.
func partOf(factor geometry.Factor, gradient []float64, x geometry.Point) []float64 {
	return factor.Point(geometry.Point{Value: gradient, Own: x.Own}).Value
}

// changesWithoutGradient reports whether a step of one factor changes the loss, and still leaves its gradient zero.
func changesWithoutGradient(it *model.Iterate, f tasks.Loss, loss float64, factor geometry.Factor) bool {
	const rounding = 1e-9 // of the loss: a smaller change may be that of a loss that ignores the factor

	p, x := it.Problem(), it.Here()
	moved := x.Clone()
	if !factor.Retract(factor.Point(moved), factor.Point(x), anyStep(factor.Geometry, factor.Point(x))) {
		return false
	}

	gradient := make([]float64, len(x.Value))
	other := f(p.View(moved.Value), p.View(gradient))
	return math.Abs(other-loss) > rounding*math.Abs(loss) && num.AllZero(partOf(factor, gradient, x))
}

// anyStep returns a step from x that is not short, and in no special direction.
func anyStep(g geometry.Geometry, x geometry.Point) []float64 {
	_, _, n := geometry.Sizes(g)
	step := make([]float64, n)
	for k := range step {
		step[k] = 0.1 * math.Sin(float64(k+1))
	}
	g.Project(step, x)
	return step
}

// dependsOnBasis reports whether X'G is not symmetric, as it is for a loss of the span alone.
func dependsOnBasis(g geometry.Grassmann, x, gradient []float64) bool {
	// With smaller ones, a right gradient that was computed in float32 would be refused.
	const shareOfGradient, least = 1e-2, 1e-6

	var within, skew mat.Dense
	within.Mul(mat.NewDense(g.Rows, g.Cols, x).T(), mat.NewDense(g.Rows, g.Cols, gradient))
	skew.Sub(&within, within.T())
	return skew.Norm(2) > max(shareOfGradient*floats.Norm(gradient, 2), least)
}
