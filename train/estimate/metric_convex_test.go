package estimate_test

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

// A labelledRows writes the three convex losses out plainly.
type labelledRows struct{ dataset.Table }

func (r labelledRows) square(m mat.Matrix, i, j int) float64 {
	var gap mat.VecDense
	gap.SubVec(r.Rows.RowView(i), r.Rows.RowView(j))
	return mat.Inner(&gap, m, &gap)
}

func (r labelledRows) squares(m mat.Matrix) (same, other []float64) {
	for i, class := range r.Labels.Class {
		for j := range i {
			if class == r.Labels.Class[j] {
				same = append(same, r.square(m, i, j))
			} else {
				other = append(other, r.square(m, i, j))
			}
		}
	}
	return same, other
}

func (r labelledRows) identity() mat.Matrix {
	_, d := r.Rows.Dims()
	return mat.NewDiagDense(d, slices.Repeat([]float64{1}, d))
}

func sumOf(values []float64, f func(float64) float64) (sum float64) {
	for _, v := range values {
		sum += f(v)
	}
	return sum
}

func (r labelledRows) mmc(t *testing.T, m mat.Matrix) float64 {
	same, other := r.squares(m)
	assert.InDelta(t, 1, sumOf(other, math.Sqrt), 1e-6)
	return sumOf(same, math.Abs) * float64(len(other)*len(other)) // CVXPY was asked for a mean distance of 1
}

func (r labelledRows) lmnn(_ *testing.T, m mat.Matrix) (loss float64) {
	for i, class := range r.Labels.Class {
		var own []int
		for j, other := range r.Labels.Class {
			if other == class && j != i {
				own = append(own, j)
			}
		}
		slices.SortFunc(own, func(a, b int) int {
			return cmp.Compare(r.square(r.identity(), i, a), r.square(r.identity(), i, b))
		})
		for _, j := range own[:3] {
			loss += r.square(m, i, j) / 2
			for k, other := range r.Labels.Class {
				if other != class {
					loss += max(0, 1+r.square(m, i, j)-r.square(m, i, k)) / 2
				}
			}
		}
	}
	return loss
}

func (r labelledRows) itml(_ *testing.T, m mat.Matrix) float64 {
	same, other := r.squares(r.identity())
	all := slices.Sorted(slices.Values(append(same, other...)))
	percentile := func(share float64) float64 {
		whole, part := math.Modf(share * float64(len(all)-1))
		return (1-part)*all[int(whole)] + part*all[int(whole)+1]
	}
	divergence := func(ratio float64) float64 { return ratio - math.Log(ratio) - 1 }
	same, other = r.squares(m)
	d, _ := m.Dims()
	return mat.Trace(m) - math.Log(mat.Det(m)) - float64(d) +
		sumOf(same, func(v float64) float64 { return divergence(max(1, v/percentile(0.05))) }) +
		sumOf(other, func(v float64) float64 { return divergence(min(1, v/percentile(0.95))) })
}

func TestConvexMethodsReachTheOptimaOfCVXPY(t *testing.T) {
	var tenths []int
	for i := 0; i < 178; i += 10 {
		tenths = append(tenths, i)
	}
	for d, optima := range golden(t).Optima {
		few := wine().Take(tenths)
		r := labelledRows{
			dataset.Table{Rows: mat.DenseCopyOf(few.Rows.Slice(0, len(tenths), 0, d)), Labels: few.Labels},
		}
		for method, loss := range map[estimate.MetricMethod]func(*testing.T, mat.Matrix) float64{
			estimate.MetricMMC: r.mmc, estimate.MetricLMNN: r.lmnn, estimate.MetricITML: r.itml,
		} {
			m := must(estimate.MetricLearner{Method: method, Unscaled: true}.Fit(t.Context(), r.Table))
			assert.InEpsilon(t, optima[method], loss(t, m.Matrix()), 1e-3, "%s on %d columns", method, d)
		}
	}
}

func TestEveryMethodTakesARankAndOrdersItsColumns(t *testing.T) {
	table := wine()
	for _, method := range []estimate.MetricMethod{
		estimate.MetricGMML, estimate.MetricContrastive, estimate.MetricMMC, estimate.MetricLMNN, estimate.MetricITML,
	} {
		m := reloaded(t, must(estimate.MetricLearner{Method: method, Rank: 3}.Fit(t.Context(), table)))
		assert.Greater(t, agreeing(table.Labels.Strings(), must(m.Predict(t.Context(), table))), 165, method)
		mapped, last := labelledRows{dataset.Table{Rows: must(m.Transform(table)), Labels: table.Labels}}, math.Inf(1)
		for j := range 3 {
			column := mat.NewDense(3, 3, nil)
			column.Set(j, j, 1)
			_, other := mapped.squares(column)
			assert.Less(t, sumOf(other, math.Abs), last, "%s, column %d", method, j)
			last = sumOf(other, math.Abs)
		}
	}
	refused(t, errOf(estimate.MetricLearner{Rank: 14}.Fit(t.Context(), table)), "rank")
}
