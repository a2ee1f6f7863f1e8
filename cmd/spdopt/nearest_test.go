package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNearestGivesTheNamesBack(t *testing.T) {
	in, out := scratchText(t, "asset,gold,=oil,gas\ngold,1,,\n=oil,1,1,\ngas,0,1,1\n"), scratchPath(t, "C.csv")
	var r nearestResult
	spdoptJSON(t, &r, "nearest", in, "--out", out)
	assert.InDelta(t, 0.5277905, float64(r.Distance), 1e-7)
	assert.Contains(t, []string{r.Largest.Row, r.Largest.Column}, "=oil")
	text, err := os.ReadFile(out)
	require.NoError(t, err)
	assert.Regexp(t, `^asset,gold,'=oil,gas\ngold,1,0.76\d+,0.157\d+\n'=oil,`, string(text))
	assert.Contains(t, spdopt(t, "nearest", out).Stdout, "needs no repair")

	spdoptJSON(t, &r, "nearest", in, "--weights", scratchText(t, "weight\n100\n100\n1\n"))
	assert.Contains(t, []string{r.Largest.Row, r.Largest.Column}, "gas")
	var byName nearestResult
	spdoptJSON(t, &byName, "nearest", in, "--weights", scratchText(t, "gas,=oil,gold\n1,100,100\n"))
	assert.Equal(t, r, byName)
	assert.Contains(t, spdopt(t, "nearest", scratchText(t, "4,1\n1,4\n")).Stderr, "try --covariance")
}

func TestSparseFromRowsAndFromACovariance(t *testing.T) {
	var r sparseResult
	out := scratchPath(t, "P.npy")
	spdoptJSON(t, &r, "sparse", scratchText(t, ",a,b\na,1,.5\nb,.5,1\n"), "--covariance", "--alpha", "0.25", "--out",
		out)
	assert.InDeltaSlice(t, []float64{16.0 / 15, -4.0 / 15, -4.0 / 15, 16.0 / 15}, savedArray(t, out, 2, 2), 1e-12)
	spdoptJSON(t, &r, "sparse", fixture("wine.csv"))
	assert.Positive(t, r.Alpha)
	assert.LessOrEqual(t, float64(r.Gap), 1e-6)
	assertRefused(t, "try --drop b", "sparse", scratchText(t, "a,b\n1,2\n3,2\n"), "--alpha", "1")
}
