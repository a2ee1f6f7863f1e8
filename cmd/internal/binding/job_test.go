package binding

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The Python package's tests cover the operations. These are of what it cannot ask for.

func begin(t *testing.T, request string) (*Job, message) {
	j, first := NewJob(), message{}
	t.Cleanup(j.Close)
	j.Start([]byte(request), func(_, _ int) []float64 { return []float64{4} })
	require.NoError(t, json.Unmarshal(j.Wait(time.Minute), &first))
	return j, first
}

func TestAPanicBecomesAMessage(t *testing.T) {
	_, m := begin(t, `{"operation": "apply", "settings": {}, "model": -1}`)
	assert.Contains(t, m.Error, "a fault in spdopt")
	assert.False(t, m.Input)
}

func TestClosingEndsAJobThatWaitsForALoss(t *testing.T) {
	j, m := begin(t, `{"operation": "minimize", "settings": {"space": [{"shapes": [[1, 1]]}]}, "arrays": [{"name": "x0", "shape": [1, 1, 1]}]}`)
	assert.True(t, m.Asks)
	assert.Equal(t, []float64{4}, j.Array(0))
	j.Close()
	assert.Nil(t, j.Wait(time.Millisecond))
}
