package tasks

import (
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

func TestAnUndefinedLossSpoilsOnlyItsOwnMatrix(t *testing.T) {
	for _, f := range threeTasks(t, 2) {
		for _, bad := range [][]float64{
			{1, 2, 2, 1}, {2, math.NaN(), math.NaN(), 2}, {math.Inf(1), 0, 0, 1}, {-1, 0, 0, -1},
		} {
			m := someSPD(t, 3, 2, seeded(1))
			wantLoss, wantGrad := evaluate(f.Draw(0), m, 0, 0, 0)
			copy(m.At(1), bad)
			loss, grad := evaluate(f.Draw(0), m, 0, 0, 0)
			require.True(t, math.IsNaN(loss[1]) && math.IsNaN(grad.At(1)[0]), "%s at %v", f.Name, bad)
			for _, i := range []int{0, 2} {
				requireNear(t, wantLoss[i:i+1], loss[i:i+1], 1e-14)
				requireNear(t, wantGrad.At(i), grad.At(i), 1e-14)
			}
		}
	}
}

func TestMiniBatchesFollowTheirKeyAndAverageToTheFullLoss(t *testing.T) {
	for _, f := range threeTasks(t, 3) {
		p, x := f.Problem(), Point{Matrices: someSPD(t, f.Members, 3, seeded(2))}
		require.NoError(t, f.Validate())
		require.NoError(t, p.Validate())
		require.Equal(t, p.Draw(7)(x, Point{}), p.Draw(7)(x, Point{}))
		require.NotEqual(t, p.Draw(7)(x, Point{}), p.Draw(8)(x, Point{}))
		drawn := make([]float64, 2000)
		for step := range drawn {
			drawn[step] = p.Draw(Key(1, uint64(step)))(x, Point{})
		}
		// Four standard errors, of these draws and of the batches that make up the full loss if it has any.
		mean, variance := stat.MeanVariance(drawn, nil)
		share := 1 / float64(len(drawn))
		if f.Name == "similarity" {
			share += 1.0 / fullBatches
		}
		require.InDelta(t, p.Full(x, Point{}), mean, 4*math.Sqrt(variance*share), f.Name)
	}
}

func TestLossesAreSafeForConcurrentUse(t *testing.T) {
	m := someSPD(t, 2, 3, seeded(1))
	for k, f := range threeTasks(t, 3) {
		_, want := evaluate(threeTasks(t, 3)[k].Full(), m, 0, 0)
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				_, grad := evaluate(f.Full(), m, 0, 0)
				assert.Equal(t, want, grad)
			})
		}
		group.Wait()
	}
}

func TestFingerprintsTellDataApart(t *testing.T) {
	for k, f := range threeTasks(t, 2) {
		require.Equal(t, f.Fingerprint, threeTasks(t, 2)[k].Fingerprint)
		require.NotEqual(t, f.Fingerprint, threeTasks(t, 3)[k].Fingerprint)
	}
}

func TestKeysDoNotCollide(t *testing.T) {
	keys := map[uint64]bool{Key(): true, Key(0): true, Key(1): true}
	for a := range uint64(100) {
		for b := range uint64(100) {
			keys[Key(a, b)], keys[Key(a, b, 0)] = true, true
		}
	}
	require.Len(t, keys, 3+2*100*100)
}

func TestFamilyOfEvaluatesEachMembersOwnProblem(t *testing.T) {
	trace := func(c float64) Problem {
		p := Func(2, func(m, grad *mat.SymDense) float64 {
			if grad != nil {
				grad.SetSym(0, 0, c)
				grad.SetSym(0, 1, 0.5)
			}
			return c*m.At(0, 0) + m.At(0, 1)
		})
		p.Optimum = func() float64 { return c }
		return p
	}
	f, err := FamilyOf(trace(3), trace(5))
	require.NoError(t, err)
	require.Nil(t, f.Draw)
	require.Equal(t, 4.0, f.Optimum())
	loss, grad := evaluate(f.Full(), batch.Identity(2, 2), 1, 0)
	require.Equal(t, []float64{5, 3}, loss)
	require.Equal(t, []float64{5, 0.5, 0.5, 0, 3, 0.5, 0.5, 0}, grad.Data)

	similarity := threeTasks(t, 2)[2]
	f, err = FamilyOf(trace(3), similarity.Problem())
	require.NoError(t, err)
	want, _ := evaluate(similarity.Draw(4), batch.Identity(1, 2), 0)
	loss, _ = evaluate(f.Draw(4), batch.Identity(2, 2), 0, 1)
	require.Equal(t, []float64{3, want[0]}, loss)
}

func TestStartsBeatTheIdentityOnDataFarFromUnitScale(t *testing.T) {
	random := seeded(1)
	x, matrices, class := someRows(40, 3, random), someSPD(t, 40, 3, random), someClasses(40, 2, random)
	x.Scale(1e5, x)
	floats.Scale(1e-26, matrices.Data)
	for _, f := range []Family{
		must(Nearness(NearnessOptions{Dim: 3, Condition: 1e4})), must(Clustering(matrices, class, 8)),
		must(Similarity(x, class, 8)),
	} {
		p := f.Problem()
		require.Less(t, 100*p.Full(p.Start(), Point{}),
			p.Full(Point{Matrices: batch.Identity(p.Matrices, 3)}, Point{}), f.Name)
	}
}

func must(f Family, err error) Family {
	if err != nil {
		panic(err)
	}
	return f
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	second := func(_ Family, err error) error { return err }
	eye, rows := batch.Identity(2, 2), mat.NewDense(2, 2, []float64{1, 2, 3, 4})
	p := Func(2, func(_, _ *mat.SymDense) float64 { return 0 })
	for want, err := range map[string]error{
		"matrix size is 0":        second(Nearness(NearnessOptions{})),
		"matrix size is 4097":     second(Nearness(NearnessOptions{Dim: 4097})),
		"members is 1000000":      second(Nearness(NearnessOptions{Dim: 1000, Members: 1e6})),
		"condition number is 0.5": second(Nearness(NearnessOptions{Dim: 2, Condition: 0.5})),
		"batch size is -1":        second(Nearness(NearnessOptions{Dim: 2, Batch: -1})),
		"no matrices":             second(Clustering(batch.Matrices{}, nil, 8)),
		"1 labels for 2 matrices": second(Clustering(eye, []int{0}, 8)),
		"label 2 is -1":           second(Clustering(eye, []int{0, -1}, 8)),
		"no matrix has class 1":   second(Clustering(eye, []int{0, math.MaxInt}, 8)),
		"matrix 2": second(Clustering(batch.Of(slices.Concat(eye.At(0), []float64{1, 1, 1, 1}), 2, 2, 2),
			[]int{0, 0}, 8)),
		"no rows":                second(Similarity(nil, nil, 8)),
		"same label":             second(Similarity(rows, []int{3, 3}, 8)),
		"batch size is 1":        second(Similarity(rows, []int{0, 1}, 1)),
		"row 2, column 1 is NaN": second(Similarity(mat.NewDense(2, 1, []float64{1, math.NaN()}), []int{0, 1}, 8)),
		"at least one problem":   second(FamilyOf()),
		"problem 2 has 3":        second(FamilyOf(p, threeTasks(t, 2)[0].Problem())),
		"problem 2 has size 3":   second(FamilyOf(p, threeTasks(t, 3)[2].Problem())),
		"set Full":               Func(2, nil).Validate(),
		"set Members":            Family{Dim: 2}.Validate(),
		"has no loss":            Family{Dim: 2}.Problem().Validate(),
		"weight 1 is 0":          Problem{Dim: 2, Matrices: 1, Full: p.Full, Weights: []float64{0}}.Validate(),
		"2 weights for 1":        Problem{Dim: 2, Matrices: 1, Full: p.Full, Weights: []float64{1, 1}}.Validate(),
	} {
		assert.ErrorIs(t, err, fault.ErrInput, want)
		assert.ErrorContains(t, err, want)
	}
}
