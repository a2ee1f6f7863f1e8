package estimate_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

// golden has the answers that testdata/peer_estimators.py got from scikit-learn and CVXPY.
func golden(t *testing.T) (g struct {
	LDA    []float64
	Optima map[int]map[estimate.MetricMethod]float64
},
) {
	require.NoError(t, json.Unmarshal(must(os.ReadFile(testdata("golden/estimators.json"))), &g))
	return g
}

func readPart(dir, part string) (batch.Matrices, []string) {
	x, err := dataset.Reader{}.Stack(filepath.Join(dir, part+"_x.npy"))
	return must(x, err).Forms(), names(filepath.Join(dir, part+"_y.npy"))
}

func where(x batch.Matrices, labels []string, keep func(i int) bool) (part batch.Matrices, kept []string) {
	for i := range x.N {
		if keep(i) {
			part, kept = batch.Of(append(part.Data, x.At(i)...), part.N+1, x.Rows, x.Cols), append(kept, labels[i])
		}
	}
	return part, kept
}

func evaluate(t *testing.T, o estimate.Classification, x batch.Matrices, labels []string,
	train, test func(i int) bool) estimate.Evaluation {
	known, taught := where(x, labels, train)
	unknown, truth := where(x, labels, test)
	c := must(o.Fit(t.Context(), known, taught))
	return must(estimate.Evaluate(must(c.Apply(t.Context(), estimate.Input{Matrices: unknown, Probabilities: true})),
		truth))
}

func TestLDAGivesScikitLearnsProbabilities(t *testing.T) {
	x, labels, _ := gestures()
	e := evaluate(t, estimate.Classification{Method: estimate.ClassLDA}, x, labels,
		func(i int) bool { return i%2 == 0 }, func(i int) bool { return i%12 == 1 })
	assert.InEpsilonSlice(t, golden(t).LDA, e.Probabilities.RawMatrix().Data, 1e-5)
}

func TestCountsOnTheReferenceSplits(t *testing.T) {
	for _, c := range []struct {
		name                    string
		pyRiemann, lda, atLeast int
	}{{"kylberg20", 546, 580, 605}, {"bci4_2a_s09", 214, 240, 238}} {
		t.Run(c.name, func(t *testing.T) {
			dir := external(t, "restricted/"+c.name)
			x, labels := readPart(dir, "train")
			test, truth := readPart(dir, "test")
			count := func(method estimate.ClassMethod) int {
				return agreeing(truth, must(must(estimate.Classification{Method: method}.Fit(t.Context(),
					x, labels)).Predict(t.Context(), test)))
			}
			assert.Equal(t, c.pyRiemann, count(estimate.ClassNearestMean))
			assert.Equal(t, c.lda, count(estimate.ClassLDA))
			if !testing.Short() {
				assert.GreaterOrEqual(t, count(estimate.ClassAuto), c.atLeast)
			}
		})
	}
}

func TestCountOnRadar(t *testing.T) {
	dir := external(t, "restricted/polsar_crops")
	x, labels := readPart(dir, "train")
	test, truth := readPart(dir, "test")
	c := must(estimate.Classification{Method: estimate.ClassNearestMean, Hermitian: true}.Fit(t.Context(), x, labels))
	assert.Equal(t, 431, agreeing(truth, must(c.Predict(t.Context(), test))))
}

func TestCountsWithinAndAcrossSessions(t *testing.T) {
	dir := external(t, "open/emg")
	x, y := must(dataset.ReadMatrices(dir+"/x.npy")), names(dir+"/y.npy")
	session, isTrain := names(dir+"/session.npy"), names(dir+"/is_train.npy")
	in := func(s int, not string) func(int) bool {
		return func(i int) bool { return session[i] == strconv.Itoa(s) && isTrain[i] != not }
	}
	var nearest, auto, across int
	for s := range 4 {
		nearest += evaluate(t, estimate.Classification{Method: estimate.ClassNearestMean},
			x, y, in(s, "0"), in(s, "1")).Correct
		across += evaluate(t, estimate.Classification{Method: estimate.ClassLDA}, x, y, in(s, ""), in(s^1, "")).Correct
		if !testing.Short() {
			auto += evaluate(t, estimate.Classification{}, x, y, in(s, "0"), in(s, "1")).Correct
		}
	}
	assert.Equal(t, 1681, nearest)
	assert.GreaterOrEqual(t, across, 2950)
	assert.True(t, auto >= 1670 || testing.Short(), auto)
}

func TestEventRelatedEpochsScoreAsInPyRiemann(t *testing.T) {
	dir := external(t, "restricted/muse_p300")
	a, y, run := must(dataset.Reader{}.Array(dir+"/x.npy")), names(dir+"/y.npy"), names(dir+"/run.npy")
	o := estimate.Classification{Method: estimate.ClassNearestMean, Epochs: estimate.EpochsERP}
	e := evaluate(t, o, batch.Of(a.Data, a.Shape[0], a.Shape[1], a.Shape[2]), y,
		func(i int) bool { return run[i] < "4" }, func(i int) bool { return run[i] >= "4" })
	assert.InDeltaSlice(t, []float64{0.719, 0.758}, []float64{e.BalancedAccuracy, e.AUC}, 5e-4)
}

func TestRetrievalAtRank9(t *testing.T) {
	o := estimate.MetricLearner{Rank: 9}
	assert.Greater(t, must(o.CrossValidate(t.Context(), dataset.Digits(), estimate.Folds{})).Retrieval, 0.7)
	if testing.Short() {
		return
	}
	dir := external(t, "restricted/cub10")
	a, halves := must(dataset.Reader{}.Array(dir+"/x.npy")), [2][]int{}
	birds := dataset.Table{
		Rows: mat.NewDense(a.Shape[0], a.Shape[1], a.Data), Labels: must(dataset.ReadLabels(dir + "/y.npy")),
	}
	for i := range a.Shape[0] {
		halves[i%2] = append(halves[i%2], i)
	}
	train, test := birds.Take(halves[0]), birds.Take(halves[1])
	score := must(must(o.Fit(t.Context(), train)).Test(t.Context(), train, test))
	assert.Greater(t, score.Retrieval, 0.6)
	assert.InDelta(t, 0.41, score.EuclideanRetrieval, 0.005)
}

// BenchmarkPyRiemann sets our best times beside the best of pyRiemann's and scikit-learn's, with their defaults.
func BenchmarkPyRiemann(b *testing.B) {
	python := os.Getenv("SPDOPT_PYTHON")
	if python == "" {
		b.Skip("set SPDOPT_PYTHON to an interpreter that has pyRiemann")
	}
	for _, name := range []string{"kylberg20", "bci4_2a_s09"} {
		ctx, dir := b.Context(), external(b, "restricted/"+name)
		peers := bytes.NewReader(must(exec.CommandContext(ctx, python, testdata("peer_estimators.py"),
			"time", dir).Output()))
		x, labels := readPart(dir, "train")
		test, _ := readPart(dir, "test")
		measure := func(job string, run func()) {
			peer, best := 0.0, time.Hour
			must(fmt.Fscan(peers, &peer))
			b.Run(name+"/"+job, func(b *testing.B) {
				for b.Loop() {
					start := time.Now()
					run()
					best = min(best, time.Since(start))
				}
				b.ReportMetric(1000*best.Seconds(), "ms")
				b.ReportMetric(1000*peer, "peer-ms")
				b.ReportMetric(peer/best.Seconds(), "times-faster")
			})
		}
		measure("means", func() { must(estimate.NearestMean{}.Fit(ctx, x, labels)) })
		measure("lda", func() {
			must(must(estimate.Classification{Method: estimate.ClassLDA}.Fit(ctx, x, labels)).Predict(ctx, test))
		})
		measure("distances", func() { must(spd.Distances(ctx, spd.AffineInvariant, x.Slice(0, 288), x.Slice(0, 288))) })
	}
}
