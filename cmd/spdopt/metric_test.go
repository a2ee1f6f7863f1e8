package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/mat"
)

func TestMetricOnRawWineWritesAllItsParts(t *testing.T) {
	wine := fixture("wine.csv")
	model := scratchPath(t, "model")
	m := scratchPath(t, "M.npy")
	l := scratchPath(t, "L.csv")
	rows, again := scratchPath(t, "rows.npy"), scratchPath(t, "again.npy")
	var r, tested, predicted scored
	spdoptJSON(t, &r, "metric", wine, "--out", model, "--matrix", m, "--factor", l, "--transformed", rows)
	assert.GreaterOrEqual(t, r.Accuracy, 0.94)
	assert.InDelta(t, 0.7, r.Euclidean, 0.05)
	var gram mat.Dense
	factor := mat.NewDense(13, 13, savedArray(t, l, 13, 13))
	gram.Mul(factor.T(), factor)
	assert.InDeltaSlice(t, savedArray(t, m, 13, 13), gram.RawMatrix().Data, 1e-10)
	spdoptJSON(t, new(any), "predict", model, wine, "--transform", "--out", again)
	assert.Equal(t, savedArray(t, rows, 178, 13), savedArray(t, again, 178, 13))
	spdoptJSON(t, &tested, "metric", wine, "--test-data", wine)
	spdoptJSON(t, &predicted, "predict", model, wine)
	assert.Equal(t, tested.Correct, predicted.Correct)
	assert.Greater(t, tested.Correct, 170)
}

func TestMetricCommandNamesAConstantFeature(t *testing.T) {
	table, m := scratchText(t, "width,depth\n0,7\n2,7\n4,7\n"), scratchPath(t, "M.npy")
	for _, pairs := range [][2]string{{"0,1\n", "0,2\n"}, {"a,b\n1,2\n", "a,b\n1,3\n"}} {
		var r scored
		out := spdoptJSON(t, &r, "metric", table, "--similar", scratchText(t, pairs[0]), "--dissimilar",
			scratchText(t, pairs[1]),
			"--t", "0.5", "--shrinkage", "0", "--unscaled", "--no-eval", "--matrix", m)
		assert.InDeltaSlice(t, []float64{2, 0, 0, 1}, savedArray(t, m, 2, 2), 1e-12)
		assert.Equal(t, []string{"depth"}, r.Constant)
		assert.Contains(t, out.Stderr, "depth")
	}
	inner := scratchText(t, "1,2\n")
	assertRefused(t, "--first-row", "metric", table, "--similar", inner, "--dissimilar", inner)
	assertRefused(t, "pair 2 names row 3", "metric", table, "--similar", inner, "--dissimilar",
		scratchText(t, "0,1\n1,3\n"))
	assertRefused(t, `"|" parts the cells, use commas; pairs need`,
		"metric", table, "--similar", inner, "--dissimilar", scratchText(t, "0|1\n1|2\n"))
	assertRefused(t, "both --similar and --dissimilar", "metric", table, "--similar", inner)
	assertRefused(t, "no labels", "metric", table)
}

func TestPredictMatchesColumnsByName(t *testing.T) {
	model := fixture("metric.safetensors")
	table := "petal_width;PETAL_LENGTH;sepal_width;sepal_length\n0,2;1,4;3,5;5,1\n2,5;6;3,3;6,3\n"
	assert.Equal(t, "0\n2\n", spdopt(t, "predict", model, scratchText(t, table)).Stdout)
	assertRefused(t, `no column "petal_width"`, "predict", model, scratchText(t, "x"+table))
}

func TestContrastiveMetricTakesAnySolver(t *testing.T) {
	var r scored
	spdoptJSON(t, &r, "metric", fixture("wine.csv"), "--method", "contrastive", "--solver", "rsgd", "--steps", "30",
		"--folds", "2")
	assert.Greater(t, r.Accuracy, 0.94)
	assertRefused(t, "closed form", "metric", fixture("wine.csv"), "--solver", "rsgd")
}
