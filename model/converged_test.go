package model_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// The loss is x on the unit circle, between walls that are so stiff that its slope is nothing beside their curvature.
// The valley bends, so no straight step along it shows a lower loss.
func TestASlopeAlongAStiffValleyIsNoMinimum(t *testing.T) {
	for _, stiffness := range []float64{1e6, 1e10, 1e12, 1e13, 1e14} {
		p := tasks.Problem{Geometry: geometry.Euclidean{Rows: 2}, Full: func(at, grad tasks.Point) float64 {
			x, y := at.Flat()[0], at.Flat()[1]
			miss := x*x + y*y - 1
			grad.SetFlat([]float64{1 + 4*stiffness*miss*x, 4 * stiffness * miss * y})
			return x + stiffness*miss*miss
		}}

		for _, angle := range []float64{0.3, 1, 2, 2.8} {
			it, err := model.NewIterate(p, p.View([]float64{math.Cos(angle), math.Sin(angle)}), 0)
			require.NoError(t, err)
			assert.False(t, it.Optimal(), "stiffness %g, angle %g", stiffness, angle)
		}
	}
}
