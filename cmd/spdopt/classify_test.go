package main

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
)

type scored struct {
	Accuracy       float64
	Correct, Total int
	Euclidean      float64   `json:"euclidean_accuracy"`
	Folds          []float64 `json:"fold_accuracy"`
	Constant       []string  `json:"constant_columns"`
}

func TestClassifyAndPredictAgree(t *testing.T) {
	x := fixture("emg.npy")
	y := fixture("emg_labels.csv")
	sessions := fixture("emg_groups.csv")
	model := scratchPath(t, "model")
	var plain, recentred, tested, predicted scored
	spdoptJSON(t, &plain, "classify", x, "--labels", y, "--groups", sessions)
	spdoptJSON(t, &recentred, "classify", x, "--labels", y, "--groups", sessions, "--recordings", sessions)
	assert.Len(t, plain.Folds, 2)
	assert.Greater(t, recentred.Accuracy, plain.Accuracy+0.2)

	spdoptJSON(t, &tested, "classify", x, "--labels", y, "--recordings", sessions, "--out", model,
		"--test-data", x, "--test-labels", y, "--test-recordings", sessions)
	spdoptJSON(t, &predicted, "predict", model, x, "--recordings", sessions, "--labels", y)
	assert.Equal(t, scored{Accuracy: 140.0 / 144, Correct: 140, Total: 144}, tested)
	assert.Equal(t, tested, predicted)

	first := scratchArray(t, savedArray(t, x, 144, 8, 8)[:64], 8, 8)
	assertRefused(t, "--calibration", "predict", model, first)
	assert.Equal(t, strings.Fields(spdopt(t, "predict", model, x).Stdout)[0]+"\n",
		spdopt(t, "predict", model, first, "--calibration", x).Stdout)
}

func TestClassifyRefusesWhatDoesNotFit(t *testing.T) {
	x, y := fixture("emg.npy"), fixture("emg_labels.csv")
	assertRefused(t, "give --labels", "classify", x)
	assertRefused(t, "24 labels for 144", "classify", x, "--labels", fixture("epochs_labels.csv"))
	assertRefused(t, "give --test-labels", "classify", x, "--labels", y, "--test-data", x)
	assertRefused(t, "not among the training labels", "classify", x, "--labels", y, "--test-data", x, "--test-labels",
		fixture("emg_groups.csv"))
	assertRefused(t, "for cross-validation", "classify", x, "--labels", y, "--test-data", x, "--folds", "3")
	assertRefused(t, "200 folds of 144", "classify", x, "--labels", y, "--folds", "200")
	assertRefused(t, "--transform does not apply", "predict", fixture("nearest-mean.safetensors"), x, "--transform")
}

func TestPredictGivesLabelsBackAsTheyCame(t *testing.T) {
	x, model := scratchArray(t, []float64{1, 100}, 2, 1, 1), scratchPath(t, "model")
	for text, want := range map[string][]any{
		"70\n-3\n": {70.0, -3.0}, "007\n7\n": {"007", "7"}, "label\n\"é, <b>\"\n=1+1\n": {"é, <b>", "=1+1"},
	} {
		labels := scratchText(t, text)
		spdoptJSON(t, new(any), "classify", x, "--labels", labels, "--no-eval", "--out", model)
		for _, out := range []string{scratchPath(t, "labels.csv"), scratchPath(t, "labels.npy")} {
			var r struct{ Labels []any }
			spdoptJSON(t, &r, "predict", model, x, "--out", out)
			assert.Equal(t, want, r.Labels)
			assert.Equal(t, savedLabels(t, labels), savedLabels(t, out))
		}
	}
}

func TestKMeansAndTangentModelsRepeatTheirResults(t *testing.T) {
	model := scratchPath(t, "model")
	first := scratchPath(t, "first.npy")
	second := scratchPath(t, "second.csv")
	x, centres := scratchArray(t, []float64{4, 1000, 9, 4000}, 4, 1, 1), scratchPath(t, "centres.npy")
	spdoptJSON(t, new(any), "kmeans", x, "--clusters", "2", "--out", model, "--labels-out", first, "--centers", centres)
	assert.InDeltaSlice(t, []float64{6, 2000}, savedArray(t, centres, 2, 1, 1), 1e-6)
	assert.Equal(t, []string{"0", "1", "0", "1"}, savedLabels(t, first))
	assert.Equal(t, "0\n1\n0\n1\n", spdopt(t, "predict", model, x).Stdout)

	spdoptJSON(t, new(any), "tangent", fixture("emg.npy"), "--model", model, "--out", first)
	spdoptJSON(t, new(any), "predict", model, fixture("emg.npy"), "--out", second)
	assert.Equal(t, savedArray(t, first, 144, 36), savedArray(t, second, 144, 36))
	assertRefused(t, "give --out", "predict", model, fixture("emg.npy"))
}

func TestClassifySavesThePredictionsThatItScored(t *testing.T) {
	x, y := fixture("emg.npy"), fixture("emg_labels.csv")
	labels := scratchPath(t, "labels.csv")
	chances := scratchPath(t, "chances.npy")
	plot := scratchPath(t, "confusion.svg")
	var r struct {
		Classes   []string
		Confusion [][]int
		Commonest float64 `json:"commonest_accuracy"`
	}
	spdoptJSON(t, &r, "classify", x, "--labels", y, "--groups", fixture("emg_groups.csv"), "--method", "lda",
		"--predictions", labels, "--probabilities", chances, "--plot", plot)
	truth := savedLabels(t, y)
	rows := savedArray(t, chances, 144, 4)
	want := [][]int{{0, 0, 0, 0}, {0, 0, 0, 0}, {0, 0, 0, 0}, {0, 0, 0, 0}}
	for i, label := range savedLabels(t, labels) {
		k := floats.MaxIdx(rows[4*i:][:4])
		assert.Equal(t, r.Classes[k], label)
		want[slices.Index(r.Classes, truth[i])][k]++
	}
	assert.Equal(t, want, r.Confusion)
	assert.InDelta(t, 0.25, r.Commonest, 1e-15)
	drawn, err := os.ReadFile(plot)
	require.NoError(t, err)
	assert.Contains(t, string(drawn), "scissors")
	assertRefused(t, "unknown method", "classify", x, "--labels", y, "--method", "svm")
}

func TestClassifyWarnsOfWhatSpoilsItsScore(t *testing.T) {
	x, y := scratchArray(t, []float64{1, 2, 9, 8}, 4, 1, 1), scratchText(t, "1\n1\n2\n2\n")
	assert.Contains(t, spdopt(t, "classify", x, "--labels", y, "--groups", scratchText(t, "1\n2\n3\n3\n")).Stderr,
		`"2" lies in one group`)
	assert.NotContains(t, spdopt(t, "classify", x, "--labels", y, "--groups", scratchText(t, "1\n2\n1\n2\n")).Stderr,
		"one group")

	samples := make([]float64, 4*2*50)
	for i := range samples { // two channels that are nearly the same
		samples[i] = math.Sin(float64(i%50)) + 0.01*math.Sin(float64(i*i))
	}
	epochs := scratchArray(t, samples, 4, 2, 50)
	assert.Contains(t, spdopt(t, "classify", epochs, "--labels", y, "--epochs", "plain").Stderr, "try --epochs sample")
	assert.NotContains(t, spdoptJSON(t, new(any), "classify", epochs, "--labels", y, "--epochs", "sample").Stderr,
		"swamps")
}

func TestTheConfusionMatrixAndProbabilitiesCanBeRead(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	out := spdopt(t, "classify", fixture("emg.npy"), "--labels", scratchText(t, lines("label", 144, func(i int) string {
		return []string{"=a", "b"}[i/72]
	})),
		"--probabilities=~/p.csv", "--class-names")
	assert.Regexp(t, `\n +=a +\d+ +\d+\n +b +\d+ +\d+\n$`, out.Stdout)
	text, err := os.ReadFile(filepath.Join(os.Getenv("HOME"), "p.csv"))
	require.NoError(t, err)
	assert.Regexp(t, `^'=a,b\n[\d.e-]+,`, string(text))
}
