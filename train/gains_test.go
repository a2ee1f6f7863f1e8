package train_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spdopt/spdopt/model"
)

func TestGainsOnlyKeepsEachWeightAMultipleOfItsStart(t *testing.T) {
	c := newMetaCase(t, model.Frame, 2)
	c.options.GainsOnly, c.options.SecondOrder, c.options.NoValidation = true, true, true
	before, after := c.start.Weights(), c.run().Optimizer.Weights()
	for i := 0; i < 17*4; i += 4 {
		assert.Equal(t, []float64{after[i], 0, 0, after[i]}, after[i:i+4])
		assert.NotEqual(t, before[i], after[i])
	}

	c.options.SecondOrder = false
	assert.NotEqual(t, after, c.run().Optimizer.Weights())
}
