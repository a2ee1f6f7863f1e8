package estimate_test

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

var metricMethods = []estimate.MetricMethod{estimate.MetricGMML, estimate.MetricContrastive}

func wine() dataset.Table { return must(dataset.ReadTable(testdata("wine.csv"), "")) }

// remade returns a table of d columns with the same labels and no header.
func remade(t dataset.Table, d int, f func(row []float64, j int) float64) dataset.Table {
	rows := mat.NewDense(len(t.Labels.Class), d, nil)
	rows.Apply(func(i, j int, _ float64) float64 { return f(t.Rows.RawRowView(i), j) }, rows)
	return dataset.Table{Rows: rows, Labels: t.Labels}
}

// allPairs splits the pairs of rows by their labels.
func allPairs(class []int) (similar, dissimilar [][2]int) {
	for i := range class {
		for j := range i {
			if class[i] == class[j] {
				similar = append(similar, [2]int{i, j})
			} else {
				dissimilar = append(dissimilar, [2]int{i, j})
			}
		}
	}
	return similar, dissimilar
}

func TestMetricOnRawWine(t *testing.T) {
	for seed := range uint64(5) {
		score := must(estimate.MetricLearner{Seed: seed}.CrossValidate(t.Context(), wine(), estimate.Folds{Seed: seed}))
		assert.GreaterOrEqual(t, score.Learned.Accuracy(), 0.94)
		assert.InDelta(t, 0.70, score.Euclidean.Accuracy(), 0.05)
	}
	score := must(estimate.MetricLearner{Method: estimate.MetricContrastive}.CrossValidate(t.Context(),
		wine(), estimate.Folds{}))
	assert.GreaterOrEqual(t, score.Learned.Accuracy(), 0.94)
}

func TestCrossValidationLearnsNothingFromNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	noise := remade(wine(), 60, func([]float64, int) float64 { return random.NormFloat64() })
	assert.Less(t, must(estimate.MetricLearner{}.CrossValidate(t.Context(), noise,
		estimate.Folds{})).Learned.Accuracy(), 0.45)
}

func TestGMMLSolvesItsEquationOnLabelsAndOnPairs(t *testing.T) {
	table := must(dataset.ReadTable(testdata("iris.csv"), ""))
	table = table.Take(rand.New(rand.NewPCG(1, 2)).Perm(150)[:60]) // classes of unequal size
	similar, dissimilar := allPairs(table.Labels.Class)
	scatter := func(pairs [][2]int) *mat.SymDense {
		sum, gap := mat.NewSymDense(4, nil), mat.NewVecDense(4, nil)
		for _, p := range pairs {
			gap.SubVec(table.Rows.RowView(p[0]), table.Rows.RowView(p[1]))
			sum.SymRankOne(sum, 1/float64(len(pairs)), gap)
		}
		return sum
	}
	byLabels := estimate.MetricLearner{T: []float64{0.5}, Shrinkage: []float64{0}, Unscaled: true}
	byPairs := byLabels
	byPairs.Similar, byPairs.Dissimilar = similar, dissimilar
	for _, o := range []estimate.MetricLearner{byLabels, byPairs} {
		m := must(o.Fit(t.Context(), table))
		var msm, gram, rows mat.Dense
		msm.Product(m.Matrix(), scatter(similar), m.Matrix())
		assert.True(t, mat.EqualApprox(scatter(dissimilar), &msm, 1e-10), "M S M = D")
		gram.Mul(m.Factor().T(), m.Factor())
		assert.True(t, mat.EqualApprox(m.Matrix(), &gram, 1e-13))
		rows.Mul(table.Rows, m.Factor().T())
		assert.True(t, mat.EqualApprox(&rows, must(m.Transform(table)), 1e-13))
	}
}

func TestMetricIgnoresEachColumnsUnitAndOffset(t *testing.T) {
	unit := func(j int) float64 { return math.Pow(10, float64(9*j-50)) }
	table := wine()
	other := remade(table, 13, func(row []float64, j int) float64 { return unit(j) * (row[j] + 1e4) })
	for _, method := range metricMethods {
		o := estimate.MetricLearner{Method: method}
		want, got := must(o.Fit(t.Context(), table)), reloaded(t, must(o.Fit(t.Context(), other)))
		var back mat.Dense
		back.Apply(func(i, j int, v float64) float64 { return v * unit(i) * unit(j) }, got.Matrix())
		assert.True(t, mat.EqualApprox(want.Matrix(), &back, 1e-6), method)
		assert.Equal(t, must(want.Predict(t.Context(), table)), must(got.Predict(t.Context(), other)), method)
	}
}

func TestMetricWithAConstantFeature(t *testing.T) {
	m, constant, err := estimate.GMML(mat.NewDiagDense(2, []float64{4, 0}), mat.NewDiagDense(2, []float64{16, 0}), 0.5)
	require.NoError(t, err)
	assert.True(t, mat.EqualApprox(mat.NewDiagDense(2, []float64{2, 1}), m, 1e-12))
	assert.Equal(t, []int{1}, constant)
	_, _, err = estimate.GMML(mat.NewDiagDense(2, []float64{4, -1}), m, 0.5)
	refused(t, err, "not positive definite")
}

func TestDigitsNamesItsConstantColumns(t *testing.T) {
	digits := dataset.Digits()
	train, test, err := dataset.Split(digits.Labels.Class, 0.2, 1)
	require.NoError(t, err)
	assert.Equal(t, []int{0, 32, 39},
		must(estimate.MetricLearner{T: []float64{0}, Shrinkage: []float64{0}}.Fit(t.Context(), digits)).Info().Constant)
	m := must(estimate.MetricLearner{}.Fit(t.Context(), digits.Take(train)))
	assert.NoError(t, spd.Validate(must(spd.Stack(m.Matrix()))))
	assert.Greater(t, must(m.Test(t.Context(), digits.Take(train), digits.Take(test))).Learned.Accuracy(), 0.97)
}

func TestSingularScatterOfEveryKind(t *testing.T) {
	table := wine()
	extended := func(extra func(row []float64) float64) dataset.Table {
		return remade(table, 14, func(row []float64, j int) float64 { return append(slices.Clone(row), extra(row))[j] })
	}
	labelAsColumn := extended(func([]float64) float64 { return 0 })
	for i, c := range table.Labels.Class {
		labelAsColumn.Rows.Set(i, 13, float64(c))
	}
	for name, singular := range map[string]dataset.Table{
		"constant":                extended(func([]float64) float64 { return 0.1 }),
		"copy":                    extended(func(row []float64) float64 { return row[3] }),
		"rounded sum":             extended(func(row []float64) float64 { return float64(float32(row[0] + row[12])) }),
		"constant in a class":     labelAsColumn,
		"fewer rows than columns": table.Take([]int{0, 1, 2, 70, 71, 72, 170, 171, 172}),
		"repeated rows":           table.Take([]int{0, 0, 0, 70, 70, 70}),
		"one column":              remade(table, 1, func(row []float64, _ int) float64 { return row[6] }),
		"three rows":              table.Take([]int{0, 1, 70}),
	} {
		for _, o := range []estimate.MetricLearner{
			{}, {T: []float64{0}, Shrinkage: []float64{0}}, {Shrinkage: []float64{0}, Unscaled: true},
			{Method: estimate.MetricContrastive},
		} {
			o.Neighbors = 1
			m, err := o.Fit(t.Context(), singular)
			require.NoError(t, err, "%s: %+v", name, o)
			assert.NoError(t, spd.Validate(must(spd.Stack(m.Matrix()))), "%s: %+v", name, o)
			truth := singular.Labels.Strings()
			assert.Greater(t, agreeing(truth, must(m.Predict(t.Context(), singular))), len(truth)*8/10,
				"%s: %+v", name, o)
		}
	}
}

func TestMetricFromPairsAlone(t *testing.T) {
	table := wine()
	similar, dissimilar := allPairs(table.Labels.Class)
	for _, pairs := range [][][2]int{similar, dissimilar} {
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(pairs), func(i, j int) { pairs[i], pairs[j] = pairs[j], pairs[i] })
	}
	bare := dataset.Table{Rows: table.Rows}
	for _, method := range metricMethods {
		o := estimate.MetricLearner{Method: method, Similar: similar[:200], Dissimilar: dissimilar[:1100]}
		score := must(o.CrossValidate(t.Context(), bare, estimate.Folds{}))
		assert.Greater(t, score.Learned.Accuracy(), score.Euclidean.Accuracy()+0.1, method)
		assert.Greater(t, must(o.CrossValidate(t.Context(), table, estimate.Folds{})).Learned.Accuracy(), 0.94, method)
		m := reloaded(t, must(o.Fit(t.Context(), bare)))
		assert.Equal(t, 178, must(m.Transform(bare)).RawMatrix().Rows)
		refused(t, errOf(m.Predict(t.Context(), bare)), "no labels")
	}
}

func TestMetricMatchesColumnsByName(t *testing.T) {
	table := wine()
	m := must(estimate.MetricLearner{}.Fit(t.Context(), table))
	reversed := remade(table, 13, func(row []float64, j int) float64 { return row[12-j] })
	reversed.Columns = slices.Clone(table.Columns)
	slices.Reverse(reversed.Columns)
	assert.Equal(t, must(m.Predict(t.Context(), table)), must(m.Predict(t.Context(), reversed)))
	reversed.Columns[0] = "price"
	refused(t, errOf(m.Predict(t.Context(), reversed)), `no column "proline"`)
	refused(t, errOf(m.Transform(dataset.Table{Rows: mat.NewDense(1, 2, nil)})), "fitted to 13")
}

func TestMetricIsTheSameOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	one := must(estimate.MetricLearner{}.Fit(t.Context(), wine()))
	runtime.GOMAXPROCS(3)
	assert.Equal(t, one, must(estimate.MetricLearner{}.Fit(t.Context(), wine())))
}

func TestMetricRefusesBadInputAndStopsWhenCancelled(t *testing.T) {
	table, broken, pair := wine(), wine(), [][2]int{{0, 1}}
	broken.Rows.Set(4, 2, math.Inf(1))
	for words, bad := range map[string]dataset.Table{
		"row 5, column 3": broken, "no rows": {}, "no labels": {Rows: table.Rows},
		"two classes":  table.Take([]int{0, 1}),
		"no two rows":  table.Take([]int{0, 70}),
		"are the same": remade(table, 2, func([]float64, int) float64 { return 1 }),
	} {
		refused(t, errOf(estimate.MetricLearner{}.Fit(t.Context(), bad)), words)
	}
	for words, o := range map[string]estimate.MetricLearner{
		"from 0 to 1": {T: []float64{2}}, "unknown method": {Method: "nca"},
		"closed form": {Steps: 3}, "no dissimilar": {Similar: pair},
		"lacks": {Similar: pair, Dissimilar: [][2]int{{0, 178}}},
		"twice": {Similar: [][2]int{{3, 3}}, Dissimilar: pair},
	} {
		refused(t, errOf(o.Fit(t.Context(), table)), words)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, method := range metricMethods {
		assert.ErrorIs(t, errOf(estimate.MetricLearner{Method: method}.Fit(ctx, table)), context.Canceled)
	}
}
