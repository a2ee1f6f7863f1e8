package metric

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// randomExamples has three classes.
func randomExamples(n, d int) Examples {
	e, random := Examples{X: batch.New(1, n, d), Class: make([]int, n)}, rand.New(rand.NewPCG(1, 2))
	for i := range e.X.Data {
		e.X.Data[i], e.Class[i/d] = 0.3*random.NormFloat64(), random.IntN(3)
	}
	return e
}

func TestNeighborsVoteAsASortWould(t *testing.T) {
	e := randomExamples(700, 3)
	known, queries := dense.Range(e.X, 0, 600), dense.Range(e.X, 600, 700)
	got, err := NewNeighbors(known, e.Class, 3).Vote(t.Context(), queries, nil)
	require.NoError(t, err)
	for i, class := range got {
		gap := func(j int) float64 { return floats.Distance(dense.Row(queries, i), dense.Row(known, j), 2) }
		order := pick.UpTo(600)
		slices.SortFunc(order, func(a, b int) int { return cmp.Compare(gap(a), gap(b)) })
		votes := pick.From(e.Class, order[:3])
		if votes[1] == votes[2] {
			votes[0] = votes[1]
		}
		assert.Equal(t, votes[0], class)
	}
}

func TestTuningJudgesTheMetricThatIsFitted(t *testing.T) {
	e := randomExamples(40, 4)
	s, d := e.scatters()
	m, _, err := GMML(s, d, 0.3, 0.1)
	require.NoError(t, err)
	want := dense.Product(dense.Product(e.X, batch.Of(m.RawSymmetric().Data, 1, 4, 4), batch.Mul), e.X.T(), batch.Mul).Data
	var got []float64
	judge := func(_ context.Context, z batch.Matrices) (int, int, error) {
		got = dense.Product(z, z.T(), batch.Mul).Data
		return 0, 0, nil
	}
	require.NoError(t, trial{rows: e.X, judge: judge}.tryGMML(t.Context(), s, d, 0.1, []float64{0.3}, []float64{0}))
	floats.Scale(want[0]/got[0], got)
	assert.InDeltaSlice(t, want, got, 1e-11)
}

func TestLossOnAllPairsIsTheSimilarityLoss(t *testing.T) {
	e := randomExamples(70, 4)
	for i := range e.Class {
		for j := range i {
			if e.Class[i] == e.Class[j] {
				e.Similar = append(e.Similar, [2]int{i, j})
			} else {
				e.Dissimilar = append(e.Dissimilar, [2]int{i, j})
			}
		}
	}
	m, want, got, loss := batch.Identity(1, 4), batch.New(1, 4, 4), batch.New(1, 4, 4), []float64{0}
	m.Data[1], m.Data[4] = 0.4, 0.4
	similarity, err := tasks.Similarity(dense.Mat(e.X), e.Class, 2)
	assert.NoError(t, err)
	similarity.Full().Losses(loss, tasks.Point{Matrices: want}, tasks.Point{Matrices: m}, []int{0})
	assert.InEpsilon(t, loss[0], pairProblem(e).Full(tasks.Point{Matrices: m}, tasks.Point{Matrices: got}), 1e-12)
	assert.True(t, mat.EqualApprox(dense.Mat(want), dense.Mat(got), 1e-12))
}
