package glasso

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheLeastLossIsPlacedAtTheVertexOfItsParabola(t *testing.T) {
	for _, vertex := range []float64{1.7, 2, 2.3} {
		var losses []float64
		for i := range 5 {
			losses = append(losses, math.Pow(float64(i)-vertex, 2))
		}
		assert.InDelta(t, vertex, placeOfLeast(losses), 1e-12)
	}
	assert.Equal(t, 1.0, placeOfLeast([]float64{2, 1, math.Inf(1)}), "beside a fold that has no optimum")
}
