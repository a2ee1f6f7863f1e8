package estimate_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

func normalRows(n, d int, seed uint64) *mat.Dense {
	rows, random := mat.NewDense(n, d, nil), rand.New(rand.NewPCG(seed, 0))
	rows.Apply(func(int, int, float64) float64 { return random.NormFloat64() }, rows)
	return rows
}

func TestLMNNSeparatesClassesThatCanBeSeparated(t *testing.T) {
	wide, base := normalRows(60, 120, 1), normalRows(60, 4, 2)
	repeated, far := mat.NewDense(240, 4, nil), mat.DenseCopyOf(base)
	repeated.Apply(func(i, j int, _ float64) float64 { return base.At(i%60, j) }, repeated)
	far.Apply(func(i, _ int, v float64) float64 { return v + 1000*float64(i%2) }, far)
	for _, rows := range []*mat.Dense{wide, repeated, far} {
		n := rows.RawMatrix().Rows
		table := dataset.Table{Rows: rows, Labels: dataset.NewLabels(slices.Repeat([]string{"a", "b"}, n/2))}
		z := must(must(estimate.MetricLearner{Method: estimate.MetricLMNN}.Fit(t.Context(), table)).Transform(table))
		for i := range n {
			var squares [2][]float64 // to its own class, itself included, and to the other
			for j := range n {
				squares[(i+j)%2] = append(squares[(i+j)%2],
					math.Pow(floats.Distance(z.RawRowView(i), z.RawRowView(j), 2), 2))
			}
			slices.Sort(squares[0])
			require.Less(t, squares[0][3], 1e-3)
			require.Greater(t, slices.Min(squares[1]), 0.99)
		}
	}
}

func TestTylerFindsItsCentreAndLeavesOutRepeats(t *testing.T) {
	for _, c := range []struct {
		n, d, spoiled, notes int
		keep, shift, largest float64
	}{{1000, 4, 150, 0, 1, 1000, 6}, {1000, 20, 45, 1, 0, 0, 1.4}, {1000, 20,
		45, 1, 0, 3, 1.4}, {261, 100, 3, 1, 0, 0, 3}} {
		rows := normalRows(c.n, c.d, 3).RawMatrix().Data
		floats.Scale(c.keep, rows[:c.spoiled*c.d])
		floats.AddConst(c.shift, rows[:c.spoiled*c.d])
		r := must(estimate.CovarianceOptions{Method: estimate.CovarianceTyler}.Estimate(t.Context(),
			batch.Of(rows, 1, c.n, c.d).T().Clone()))
		values := make([]float64, c.d)
		require.NoError(t, batch.SymEig(values, batch.Matrices{}, r.Matrices))
		assert.Less(t, values[c.d-1], c.largest, c)
		assert.Len(t, r.Notes, c.notes, c)
	}
	for samples := 6; samples < 16; samples++ { // few samples, which could draw the centre onto one of them
		epochs := batch.Of(normalRows(50*5, samples, 4).RawMatrix().Data, 50, 5, samples)
		assert.NoError(t, errOf(estimate.CovarianceOptions{Method: estimate.CovarianceTyler}.Estimate(t.Context(),
			epochs)), samples)
	}
}

func TestSamplesHaveTheColumnsThatWereLeftOut(t *testing.T) {
	rows := normalRows(100, 4, 5)
	for i := range 100 {
		row := rows.RawRowView(i)
		row[1], row[3] = 7, 2*row[0]-row[2]+5
	}
	samples, _, err := reloaded(t, must(estimate.GaussianMixture{Components: 1}.Fit(t.Context(), rows))).Sample(10, 1)
	require.NoError(t, err)
	for i := range 10 {
		row := samples.RawRowView(i)
		assert.InDeltaSlice(t, []float64{row[0], 7, row[2], 2*row[0] - row[2] + 5}, row, 1e-12)
	}
}

func TestAResultThatIgnoresItsSampleAdvisesACalibration(t *testing.T) {
	x, labels, _ := gestures()
	c := must(estimate.NearestMean{Recenter: true}.Fit(t.Context(), x, labels))
	in := estimate.Input{Matrices: x.Slice(0, 1), Follow: true}
	assert.Equal(t, "calibration", must(c.Apply(t.Context(), in)).Advice[0].Remedy.Setting)
	in.Calibration = x
	assert.Empty(t, must(c.Apply(t.Context(), in)).Advice)
}
