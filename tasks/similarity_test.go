package tasks

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/ops/batch"
)

// pairByPair returns the contrastive loss and its gradient, from the difference of each pair.
func pairByPair(x *mat.Dense, class []int, m mat.Symmetric) (float64, []float64) {
	n, d := x.Dims()
	var same, others float64
	for j := range n {
		for i := range j {
			if class[i] == class[j] {
				same++
			} else {
				others++
			}
		}
	}
	loss, grad := 0.0, mat.NewDense(d, d, nil)
	var v mat.VecDense
	for j := range n {
		for i := range j {
			v.SubVec(x.RowView(i), x.RowView(j))
			s := mat.Inner(&v, m, &v)
			if class[i] == class[j] {
				loss += s / same
				grad.RankOne(grad, 1/same, &v, &v)
				continue
			}
			gap := max(0, 1-math.Sqrt(s))
			loss += gap * gap / others
			if s > 0 {
				grad.RankOne(grad, -gap/math.Sqrt(s)/others, &v, &v)
			}
		}
	}
	return loss, grad.RawMatrix().Data
}

func TestSimilarityMatchesItsFormula(t *testing.T) {
	// Among them: no pair of one class, no pair of two, and more rows than a tile has.
	for _, c := range []struct{ n, d, classes int }{{8, 5, 4}, {6, 1, 6}, {9, 3, 1}, {33, 17, 20}, {200, 4, 7}} {
		random := seeded(1)
		x, class := someRows(c.n, c.d, random), someClasses(c.n, c.classes, random)
		formula := func(m mat.Symmetric, _ int) float64 {
			loss, _ := pairByPair(x, class, m)
			return loss
		}
		requireMatches(t, ContrastOn(x, class), formula, someSPD(t, 2, c.d, random), 0, 0)
	}
}

func TestSimilarityIsAccurateOnAwkwardRows(t *testing.T) {
	for name, alter := range map[string]func(x *mat.Dense){
		"duplicates":     func(x *mat.Dense) { copy(x.RawMatrix().Data[20*3:], x.RawMatrix().Data[:20*3]) },
		"all equal":      func(x *mat.Dense) { x.Zero() },
		"large offset":   func(x *mat.Dense) { floats.AddConst(1e9, x.RawMatrix().Data) },
		"two far groups": func(x *mat.Dense) { floats.AddConst(1e9, x.RawMatrix().Data[:20*3]) },
		"tiny features":  func(x *mat.Dense) { x.Scale(1e-13, x) },
		"near duplicates": func(x *mat.Dense) {
			floats.ScaleTo(x.RawMatrix().Data[20*3:], 1+1e-9, x.RawMatrix().Data[:20*3])
		},
	} {
		t.Run(name, func(t *testing.T) {
			random := seeded(1)
			x, m, class := someRows(40, 3, random), someSPD(t, 1, 3, random), make([]int, 40)
			for i := range class {
				class[i] = i / 10
			}
			alter(x)
			wantLoss, wantGrad := pairByPair(x, class, m.Sym(0))
			loss, grad := evaluate(ContrastOn(x, class), m, 0)
			requireNear(t, []float64{wantLoss}, loss, 1e-7)
			requireNear(t, wantGrad, grad.Data, 1e-6)
		})
	}
}

func TestFullSimilarityIsOverAllPairs(t *testing.T) {
	random := seeded(1)
	x, class, m := someRows(150, 4, random), someClasses(150, 3, random), someSPD(t, 1, 4, random)
	f := must(Similarity(x, class, 20))
	require.Equal(t, 150, f.Samples)
	wantLoss, wantGrad := pairByPair(x, class, m.Sym(0))
	loss, grad := evaluate(f.Full(), m, 0)
	requireNear(t, []float64{wantLoss}, loss, 1e-12)
	requireNear(t, wantGrad, grad.Data, 1e-11)
}

func TestSimilarityBatchesDoNotPairARowWithItself(t *testing.T) {
	// The two rows of each class are 3 apart and the classes beyond the margin, so every batch has the loss 9.
	f := must(Similarity(mat.NewDense(4, 1, []float64{0, 3, 10, 13}), []int{0, 0, 1, 1}, 50))
	for key := range uint64(5) {
		loss, _ := evaluate(f.Draw(key), batch.Identity(1, 1), 0)
		require.InDelta(t, 9, loss[0], 1e-12)
	}
}

func TestSimilarityStartWhitensWhateverTheUnitsAndOutliers(t *testing.T) {
	random := seeded(1)
	x, class := someRows(300, 4, random), someClasses(300, 3, random)
	x.Mul(mat.DenseCopyOf(x), mat.NewDense(4, 4, []float64{1e6, 1e-6, 0, 0, 0, 1e-8, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0}))
	var covariance mat.SymDense
	stat.CovarianceMatrix(&covariance, x, nil)
	for _, cell := range []float64{x.At(7, 2), 999999999} {
		x.Set(7, 2, cell)
		var product mat.Dense
		product.Mul(must(Similarity(x, class, 20)).Start().Matrices.Sym(0), &covariance)
		// Three eigenvalues are 1/8, and that of the constant column is 0.
		require.InEpsilon(t, 3.0/8, mat.Trace(&product), 0.02, "with the cell %g", cell)
		product.Pow(mat.DenseCopyOf(&product), 2)
		require.InEpsilon(t, 3.0/64, mat.Trace(&product), 0.04, "with the cell %g", cell)
	}
}

func TestFullSimilarityOfALargeTableIsTheMeanOfItsBatches(t *testing.T) {
	for _, c := range []struct{ n, size, batches int }{{2501, 40, 200}, {3001, 5, 601}} {
		random := seeded(1)
		f, err := Similarity(someRows(c.n, 4, random), someClasses(c.n, 5, random), c.size)
		require.NoError(t, err)
		require.Equal(t, c.batches*c.size, f.Samples)
		m := someSPD(t, 2, 4, random)
		wantLoss, wantGrad := make([]float64, 2), batch.New(2, 4, 4)
		for key := range uint64(c.batches) {
			loss, grad := evaluate(f.Draw(key+1000), m, 0, 0)
			floats.AddScaled(wantLoss, 1/float64(c.batches), loss)
			floats.AddScaled(wantGrad.Data, 1/float64(c.batches), grad.Data)
		}
		loss, grad := evaluate(f.Full(), m, 0, 0)
		requireNear(t, wantLoss, loss, 1e-13)
		requireNear(t, wantGrad.Data, grad.Data, 1e-11)
	}
}

func TestSimilarityAcceptsAMetricThatIsSingularToRounding(t *testing.T) {
	random := seeded(1)
	x, class, m := someRows(30, 2, random), someClasses(30, 3, random), batch.Of([]float64{1, 2, 2, 4}, 1, 2, 2)
	want, _ := pairByPair(x, class, m.Sym(0))
	loss, _ := evaluate(ContrastOn(x, class), m, 0)
	requireNear(t, []float64{want}, loss, 1e-10)
}
