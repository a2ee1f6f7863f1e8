package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
)

const commodities = ",gold,oil,gas\ngold,1,0.9,0.1\noil,0.9,1,0.85\ngas,0.1,0.85,1\n"

// piped gives a path from which the text can be read once.
func piped(t *testing.T, text string) string {
	if runtime.GOOS != "linux" {
		return scratchText(t, text)
	}
	r, w, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.Close() })
	_, err = w.WriteString(text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return fmt.Sprint("/dev/fd/", r.Fd())
}

func TestWeightsAreMatchedByName(t *testing.T) {
	a, out := scratchText(t, commodities), scratchPath(t, "C.npy")
	for _, weights := range []string{
		",weight\ngas,1\noil,1\ngold,100\n",
		",0\ngas,1\noil,1\ngold,100\n",
		"gas,1\noil,1\ngold,100\n",
		"gas 1\noil 1\ngold 100\n",
		"asset;weight\nGas;1,0\nOIL;1,0\nGold;100,0\n",
		"weight,asset\n1,gas\n1,oil\n100,gold\n",
		",asset,weight\n0,gas,1\n1,oil,1\n2,gold,100\n",
		"label,weight\ngas,0.5%\noil,0.5%\ngold,50%\n",
		"\"\",\"x\"\n\"gas\",1\n\"oil\",1\n\"gold\",100\n",
		"\"x\"\n\"gas\" 1\n\"oil\" 1\n\"gold\" 100\n",
		"gas,oil,gold\n1,1,100\n",
		",gas,oil,gold\nweight,1,1,100\n",
		",0\n0,100\n1,1\n2,1\n",
		"\"\",\"x\"\n\"1\",100\n\"2\",1\n\"3\",1\n",
		"100,1,1\n",
	} {
		for _, path := range []string{scratchText(t, weights), piped(t, weights)} {
			spdoptJSON(t, new(any), "nearest", a, "--weights", path, "--out", out)
			assert.InDelta(t, 0.894, savedArray(t, out, 3, 3)[1], 5e-4, weights)
		}
	}

	for weights, want := range map[string]string{
		",weight\ngas,1\noil,1\nsilver,100\n":   `no variable "gold"`,
		"gas,oil,silver\n1,1,100\n":             `no variable "gold"`,
		"gas,1\ngas,1\ngold,100\n":              `no variable "oil"`,
		"gas,1\noil,1\ngold,100\ntin,1\n":       `has the variable "tin"`,
		"years,weight\n10,1\n5,1\n1,100\n":      "try --drop years",
		"10,5,1\n1,1,100\n":                     "try --header",
		",weight\ngas,1\noil,heavy\ngold,100\n": `"heavy" is not a number`,
	} {
		assertRefused(t, want, "nearest", a, "--weights", scratchText(t, weights))
	}
	spdoptJSON(t, new(any), "nearest", a, "--drop", "oil", "--weights", scratchText(t, "gas,1\noil,1\ngold,100\n"))
}

func TestNamesThatAreNumbersAreMatched(t *testing.T) {
	a := scratchText(t, strings.NewReplacer("gold", "30", "oil", "5", "gas", "10").Replace(commodities))
	out := scratchPath(t, "C.npy")
	for weights, flags := range map[string][]string{
		",0\n10,1\n5,1\n30,100\n":           nil,
		"years,weight\n10,1\n5,1\n30,100\n": {"--drop", "years"},
		"10,5,30\n1,1,100\n":                {"--header"},
	} {
		args := []string{"nearest", a, "--out", out, "--weights", scratchText(t, weights)}
		spdoptJSON(t, new(any), append(args, flags...)...)
		assert.InDelta(t, 0.894, savedArray(t, out, 3, 3)[1], 5e-4, weights)
	}
}

func TestPenaltiesAreMatchedByName(t *testing.T) {
	s := scratchText(t, ",a,b,c\na,1,.5,.4\nb,.5,1,.5\nc,.4,.5,1\n")
	rows := scratchText(t, "id,a,b,c\nv,1,2,4\nw,2,1,0\nx,3,5,1\ny,0,1,1\nz,7,3,2\n")
	out := scratchPath(t, "P.npy")
	for _, alpha := range []string{
		",b,c,a\nb,0,0,0\nc,0,0,inf\na,0,inf,0\n", "C,A,B\n0\nInf,0\n0,0,0\n", "0,0,∞\n0,0,0\n∞,0,0\n",
	} {
		var r struct {
			Alpha *float64
			Edges int
		}
		spdoptJSON(t, &r, "sparse", s, "--covariance", "--alpha", scratchText(t, alpha), "--out", out)
		assert.InDeltaSlice(t, []float64{4.0 / 3, -2.0 / 3, 0}, savedArray(t, out, 3, 3)[:3], 1e-6, alpha)
		assert.Nil(t, r.Alpha)

		spdoptJSON(t, &r, "sparse", rows, "--drop", "1", "--alpha", piped(t, alpha), "--out", out)
		assert.Zero(t, savedArray(t, out, 3, 3)[2], alpha)
		assert.Equal(t, 2, r.Edges)
	}

	other := scratchText(t, "a,b,d\n0,1,1\n1,0,1\n1,1,0\n")
	assertRefused(t, `no variable "c"`, "sparse", rows, "--alpha", other)
	assertRefused(t, "would overwrite the input", "sparse", rows, "--alpha", other, "--out", other)
	assertRefused(t, "neither a number", "sparse", rows, "--alpha", "0,1")
}

func TestMatricesAndChannelsAreMatchedByName(t *testing.T) {
	a := scratchText(t, ",x,y,z\nx,1,.5,0\ny,.5,2,0\nz,0,0,9\n")
	for _, b := range []string{",z,x,y\nz,9,0,0\nx,0,1,.5\ny,0,.5,2\n", ",z,x,y\nx,0,1,.5\ny,0,.5,2\nz,9,0,0\n"} {
		var r distanceResult
		spdoptJSON(t, &r, "distance", a, piped(t, b))
		assert.InDelta(t, 0, r.Distances[0][0], 1e-12, b)
	}
	assertRefused(t, `no variable "z"`, "distance", a, scratchText(t, "x,y,w\n1,0,0\n0,1,0\n0,0,1\n"))

	out := scratchPath(t, "C.npy")
	for _, c := range [][]string{
		{"x,y,z\n1,5,0\n2,3,9\n4,4,7\n0,1,1\n", "z,x,y\n0,1,5\n9,2,3\n7,4,4\n1,0,1\n", "--transpose"},
		{",0,1,2,3\nx,1,2,4,0\ny,5,3,4,1\nz,0,9,7,1\n", ",0,1,2,3\nz,0,9,7,1\nx,1,2,4,0\ny,5,3,4,1\n", "--seed=1"},
	} {
		spdoptJSON(t, new(any), "cov", scratchText(t, c[0]), scratchText(t, c[1]), c[2], "--out", out)
		both := savedArray(t, out, 2, 3, 3)
		assert.Equal(t, both[:9], both[9:], c[2])
	}
}

func TestSamplesAreMatchedByName(t *testing.T) {
	const n = 20
	table := scratchText(t, lines("id,a,b", n, func(i int) string {
		return fmt.Sprintf("s%d,%d.5,%d",
			i, i%2*50+i%3, i%5)
	}))
	side := func(header, format string) string {
		return scratchText(t, lines(header, n, func(i int) string { return fmt.Sprintf(format, i, i%2) }))
	}
	inOrder := side("id,label", "s%d,%d")
	reversed := scratchText(t, lines("label,ID", n, func(i int) string {
		return fmt.Sprintf("%d,s%d",
			(n-1-i)%2, n-1-i)
	}))

	var r scored
	model := scratchPath(t, "model")
	spdoptJSON(t, new(any), "metric", table, "--labels", reversed, "--no-eval", "--out", model)
	spdoptJSON(t, &r, "predict", model, table, "--labels", inOrder)
	assert.Equal(t, n, r.Correct)
	assertRefused(t, `no sample "s0"`, "metric", table, "--labels", side("id,label", "t%d,%d"))

	stack := scratchArray(t, floats.Span(make([]float64, n), 1, n), n, 1, 1)
	spdoptJSON(t, new(any), "mean", stack, "--labels", inOrder, "--weights", side("id,weight", "s%d,1%d"))
	assertRefused(t, "another order", "mean", stack, "--labels", reversed, "--weights", side("id,weight", "s%d,1%d"))
	assertRefused(t, "another order", "classify", stack, "--labels", inOrder, "--groups", reversed)
}
