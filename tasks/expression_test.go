package tasks_test

import (
	"math"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

func TestExpression(t *testing.T) {
	p, err := tasks.Expression(2, func(m *G.Node) (*G.Node, error) {
		return G.Sum(G.Must(G.Square(G.Must(ops.Logm(m)))))
	})
	require.NoError(t, err)
	at := func(entries ...float64) (float64, []float64) {
		grad := tasks.Point{Matrices: batch.New(1, 2, 2)}
		return p.Full(tasks.Point{Matrices: batch.Of(entries, 1, 2, 2)}, grad), grad.Matrices.Data
	}
	var group sync.WaitGroup
	for k := range 8 {
		group.Go(func() {
			v := 2 + float64(k)
			loss, grad := at(v, 0, 0, 1)
			assert.InDelta(t, math.Log(v)*math.Log(v), loss, 1e-14)
			assert.InDeltaSlice(t, []float64{2 * math.Log(v) / v, 0, 0, 0}, grad, 1e-14)
		})
	}
	group.Wait()
	loss, grad := at(1, 2, 2, 1)
	assert.True(t, math.IsNaN(loss) && math.IsNaN(grad[0]))
}

func TestExpressionMustGiveOneNumber(t *testing.T) {
	_, err := tasks.Expression(2, ops.Logm)
	require.ErrorIs(t, err, fault.ErrInput)
	assert.ErrorContains(t, err, "sum it")
}
