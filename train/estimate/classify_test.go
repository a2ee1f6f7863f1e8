package estimate_test

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

var allMethods = []estimate.ClassMethod{
	estimate.ClassNearestMean, estimate.ClassLDA, estimate.ClassKernel, estimate.ClassAuto,
}

func probabilities(t *testing.T, c *estimate.Classifier, x batch.Matrices) []float64 {
	return must(c.Apply(t.Context(), estimate.Input{Matrices: x, Probabilities: true})).Probabilities.RawMatrix().Data
}

func TestEveryMethodIgnoresUnitsAndThreadsAndSurvivesSaving(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	x, labels, _ := gestures()
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for _, method := range allMethods {
		o := estimate.Classification{Method: method}
		runtime.GOMAXPROCS(1)
		want := probabilities(t, must(o.Fit(t.Context(), x, labels)), x)
		assert.InDelta(t, float64(x.N), floats.Sum(want), 1e-9)
		runtime.GOMAXPROCS(3)
		assert.Equal(t, want, probabilities(t, reloaded(t, must(o.Fit(t.Context(), x, labels))), x), method)
		tiny := rescaled(x, 1e-26)
		assert.InDeltaSlice(t, want, probabilities(t, must(o.Fit(t.Context(), tiny, labels)), tiny), 1e-6, method)
		require.ErrorIs(t, errOf(o.Fit(stopped, x, labels)), context.Canceled)
	}
}

func TestEveryMethodTakesOneMatrixOfEachClassAndCopies(t *testing.T) {
	for _, method := range allMethods {
		for _, copies := range []int{1, 6} {
			x := batch.Of(slices.Repeat([]float64{1, 9}, copies), 2*copies, 1, 1)
			labels := slices.Repeat([]string{"low", "high"}, copies)
			c := must(estimate.Classification{Method: method}.Fit(t.Context(), x, labels))
			assert.Equal(t, labels, must(c.Predict(t.Context(), x)), "%s with %d", method, copies)
		}
	}
}

// diagonals gives 2×2 matrices with the logarithms (a, b) on their diagonals, and the labels of a rule on those.
func diagonals(n int, rule func(a, b float64) (label bool, x, y float64)) (batch.Matrices, []string) {
	random, x, labels := rand.New(rand.NewPCG(1, 2)), batch.New(n, 2, 2), make([]string, n)
	for i := range n {
		label, a, b := rule(random.NormFloat64(), random.NormFloat64())
		x.At(i)[0], x.At(i)[3], labels[i] = math.Exp(a), math.Exp(b), strconv.FormatBool(label)
	}
	return x, labels
}

func TestAutoTakesTheSimplestMethodThatFits(t *testing.T) {
	for want, rule := range map[estimate.ClassMethod]func(a, b float64) (bool, float64, float64){
		estimate.ClassNearestMean: func(a, b float64) (bool, float64, float64) {
			return a > 0, a + math.Copysign(2, a), b
		},
		estimate.ClassLDA: func(a, b float64) (bool, float64, float64) {
			return a > 0, 3*b + math.Copysign(0.7, a), 3 * b
		},
		estimate.ClassKernel: func(a, b float64) (bool, float64, float64) { return a*b > 0, a, b },
	} {
		x, labels := diagonals(200, rule)
		assert.Equal(t, want, must(estimate.Classification{}.Fit(t.Context(), x, labels)).Method())
	}
}

func TestAutoIsNotFooledByGroupsThatItCanRemember(t *testing.T) {
	centres, kinds := diagonals(24, func(a, b float64) (bool, float64, float64) { return int(1e6*a)%2 == 0, a, b })
	var index []int
	var labels, groups []string
	for i := range 240 {
		index, labels, groups = append(index, i/10), append(labels, kinds[i/10]), append(groups, strconv.Itoa(i/10))
	}
	x := centres.Take(index)
	assert.Equal(t, estimate.ClassKernel, must(estimate.Classification{}.Fit(t.Context(), x, labels)).Method())
	assert.Equal(t, estimate.ClassNearestMean,
		must(estimate.Classification{Groups: groups}.Fit(t.Context(), x, labels)).Method())
}

func TestMeanResponsesAreFittedInsideEachFold(t *testing.T) {
	random, epochs, labels := rand.New(rand.NewPCG(1, 2)), batch.New(80, 2, 300), slices.Repeat([]string{"a", "b"}, 40)
	for i := range epochs.Data {
		epochs.Data[i] = random.NormFloat64()
	}
	o := estimate.Classification{Method: estimate.ClassNearestMean, Epochs: estimate.EpochsERP}
	assert.Greater(t, agreeing(labels, must(must(o.Fit(t.Context(), epochs, labels)).Predict(t.Context(), epochs))), 75,
		"noise is remembered")
	assert.InDelta(t, 0.5, must(o.CrossValidate(t.Context(), epochs, labels, estimate.Folds{})).Accuracy(), 0.17)

	for i := 0; i < epochs.N; i += 2 {
		for j := range epochs.Cols {
			epochs.At(i)[j] += math.Sin(float64(j)) / 2
			epochs.At(i + 1)[j] -= math.Sin(float64(j)) / 2
		}
	}
	assert.Greater(t, must(o.CrossValidate(t.Context(), epochs, labels, estimate.Folds{})).Accuracy(), 0.95)
	refused(t, errOf(must(o.Fit(t.Context(), epochs, labels)).Predict(t.Context(),
		batch.Of(epochs.Data[:200], 1, 2, 100))), "300")
}

func TestEvaluationOfACaseByHand(t *testing.T) {
	out := estimate.Output{
		Labels:        dataset.Labels{Names: []string{"a", "b"}, Class: []int{0, 0, 1, 1, 0}},
		Probabilities: mat.NewDense(5, 2, []float64{0.9, 0.1, 0.6, 0.4, 0.3, 0.7, 0.2, 0.8, 0.6, 0.4}),
	}
	e := must(estimate.Evaluate(out, []string{"a", "a", "a", "b", "b"}))
	assert.Equal(t, [][]int{{2, 1}, {1, 1}}, e.Confusion)
	assert.InDeltaSlice(t, []float64{0.6, 7.0 / 12, 0.6, 4.5 / 6},
		[]float64{e.Accuracy(), e.BalancedAccuracy, e.Commonest, e.AUC}, 1e-15)
}

func TestFollowingARecordingRemovesItsGainAndNeverLooksAhead(t *testing.T) {
	x, labels, sessions := gestures()
	first, taught := where(x, labels, func(i int) bool { return sessions[i] == sessions[0] })
	second, truth := where(x, labels, func(i int) bool { return sessions[i] != sessions[0] })
	c := must(estimate.Classification{Method: estimate.ClassLDA, Recenter: true}.Fit(t.Context(), first, taught))
	order := rand.New(rand.NewPCG(1, 2)).Perm(second.N)
	second = rescaled(second.Take(order), 1e4)
	whole := must(must(estimate.Follow(t.Context(), c, batch.Matrices{})).Next(t.Context(), second))

	follower, right := must(estimate.Follow(t.Context(), c, batch.Matrices{})), 0
	for i, at := range order {
		refused(t, errOf(follower.Next(t.Context(), batch.New(1, 8, 8))))
		one := must(follower.Next(t.Context(), second.Slice(i, i+1)))
		assert.InDeltaSlice(t, whole.Probabilities.RawRowView(i), one.Probabilities.RawRowView(0), 1e-12)
		right += agreeing(one.Labels.Strings(), truth[at:])
	}
	assert.Greater(t, right, second.N*3/4)
	refused(t, errOf(estimate.Follow(t.Context(), must(estimate.NearestMean{}.Fit(t.Context(), x, labels)),
		batch.Matrices{})), "does not recentre")
}

func TestAUCIgnoresUnits(t *testing.T) {
	x, labels := diagonals(60, func(a, b float64) (bool, float64, float64) { return a+b > 0, a, 0 })
	o := estimate.Classification{Method: estimate.ClassNearestMean, Metric: spd.Euclidean}
	want := must(o.CrossValidate(t.Context(), x, labels, estimate.Folds{})).AUC
	assert.Greater(t, want, 0.7)
	for _, unit := range []float64{1e-12, 1e6} {
		assert.InDelta(t, want, must(o.CrossValidate(t.Context(), rescaled(x, unit), labels, estimate.Folds{})).AUC,
			1e-12, unit)
	}
}

func TestUnshrunkEpochsAreLikeTheirCovariances(t *testing.T) {
	random, epochs, labels := rand.New(rand.NewPCG(1, 2)), batch.New(12, 3, 40), slices.Repeat([]string{"a", "b"}, 6)
	for epoch := range slices.Chunk(epochs.Data, 120) {
		for k := range 80 { // the third channel is minus the sum of the others, as after an average reference
			epoch[k] = random.NormFloat64()
			epoch[80+k%40] -= epoch[k]
		}
	}
	x, _, err := estimate.Covariances(t.Context(), epochs,
		estimate.CovarianceOptions{Method: estimate.CovarianceSample})
	require.NoError(t, err)
	o := estimate.Classification{Method: estimate.ClassLDA}
	want := probabilities(t, must(o.Fit(t.Context(), x, labels)), x)
	o.Epochs = estimate.EpochsSample
	c := reloaded(t, must(o.Fit(t.Context(), epochs, labels)))
	assert.Equal(t, 1, c.Removed())
	assert.Equal(t, want, probabilities(t, c, epochs))
	o.Shrinkage = 0.1
	refused(t, errOf(o.Fit(t.Context(), epochs, labels)), "does not shrink")
}
