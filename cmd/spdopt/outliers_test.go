package main

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/train/estimate"
)

// twoClusters draws rows of unit variance, of which every other one is shifted in the first column.
func twoClusters(n, d int, shift float64, seed uint64) (rows []float64, labels string) {
	random, labels := rand.New(rand.NewPCG(seed, 2)), "label\n"
	for i := range n * d {
		rows = append(rows, random.NormFloat64())
		if i%d == 0 {
			rows[i] += shift * float64(i/d%2)
			labels += strconv.Itoa(i/d%2) + "\n"
		}
	}
	return rows, labels
}

type metricScores struct {
	Accuracy  float64 `json:"accuracy"`
	Euclidean float64 `json:"euclidean_accuracy"`
}

func TestOutliersSetNoScaleInAMetric(t *testing.T) {
	for name, cells := range map[string][]int{
		"one cell":           {60},
		"a whole row":        {60, 61, 62, 63, 64, 65},
		"a code for missing": {0, 6, 60, 66, 120, 600, 606, 900, 1206},
	} {
		for _, method := range []string{"gmml", "contrastive"} {
			rows, labels := twoClusters(300, 6, 5, 1)
			for _, i := range cells {
				rows[i] = 999
			}
			var r metricScores
			out := spdoptJSON(t, &r, "metric", scratchArray(t, rows, 300, 6), "--labels", scratchText(t, labels),
				"--method", method)
			assert.Greater(t, r.Accuracy, 0.985-float64(len(cells))/300, "%s, %s", name, method)
			assert.Contains(t, out.Stderr, "far from the rest", name)
		}
	}
}

func TestAMetricBeatsEuclideanDistanceOnEEGWithGlitches(t *testing.T) {
	var r metricScores
	spdoptJSON(t, &r, "metric", restricted(t, "eye_state/eeg-eye-state.csv"), "--label-column", "class")
	assert.Greater(t, r.Accuracy, r.Euclidean)
	assert.Greater(t, r.Euclidean, 0.96)
}

func TestOneHugeValueCostsDistancesNoDigits(t *testing.T) {
	iris, err := os.ReadFile(fixture("iris.csv"))
	require.NoError(t, err)
	lines := strings.Split(string(iris), "\n")
	cells := strings.Split(lines[8], ",")
	cells[2] = "999999999"
	lines[8] = strings.Join(cells, ",")
	var r metricScores
	spdoptJSON(t, &r, "metric", scratchText(t, strings.Join(lines, "\n")), "--test-data", fixture("iris.csv"))
	assert.InDelta(t, 145.0/150, r.Euclidean, 1e-9)
	assert.GreaterOrEqual(t, r.Accuracy, 145.0/150)
}

func TestAMixtureFindsClustersHoweverTheyAreTurned(t *testing.T) {
	const n = 20_000
	for seed := range uint64(5) {
		rows, _ := twoClusters(n, 2, 8, seed)
		for row := range slices.Chunk(rows, 2) {
			row[0], row[1] = (row[0]+10*row[1])/math.Sqrt2, (row[0]-10*row[1])/math.Sqrt2
		}
		var r gmmResult
		spdoptJSON(t, &r, "gmm", scratchArray(t, rows, n, 2), "-k", "2")
		assert.InDelta(t, -math.Log(2*2*math.Pi*math.E*10), float64(r.LogLikelihood), 0.025, "draw %d", seed)
	}
}

func TestAnOutlierMergesNoComponents(t *testing.T) {
	for _, outlier := range []float64{99999, -1e9} {
		rows, _ := twoClusters(600, 2, 8, 1)
		rows[20] = outlier
		path := scratchPath(t, "model")
		spdoptJSON(t, new(any), "gmm", scratchArray(t, rows, 600, 2), "-k", "3", "--penalty", "0.01", "--out", path)
		model, err := estimate.Load(path)
		require.NoError(t, err)
		m := model.(*estimate.Mixture)
		assert.InDeltaSlice(t, []float64{0, 8},
			slices.Sorted(slices.Values([]float64{m.Means().At(0, 0), m.Means().At(1, 0)})), 0.2)
		assert.InDeltaSlice(t, []float64{1, 0, 0, 1, 1, 0, 0, 1}, m.Covariances().Data[:8], 0.25)
	}
}
