package vi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

func TestADescentThatEndsBelowAGuessYieldsToIt(t *testing.T) {
	normal := func(logs []float64, gradients, points batch.Matrices) {
		floats.ScaleTo(gradients.Data, -1, points.Data)
		for i := range logs {
			logs[i] = -halfSquare(dense.Row(points, i))
		}
	}
	p := &target{ctx: t.Context(), density: normal, limit: 1000}
	right, wrong := p.guess(standard([]float64{0})), p.guess(standard([]float64{3}))

	for _, c := range []struct {
		end, start guess
		settled    bool
	}{{right, wrong, true}, {wrong, right, false}} {
		run := p.descend(c.end)
		run.tail = tail{rounds: 10, draws: 1000, mean: c.end.Gaussian} // which has settled, by its own account
		q, settled := run.verdict(c.start, 100)
		assert.Equal(t, right.Gaussian, q)
		assert.Equal(t, c.settled, settled)
	}
}
