package estimate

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
)

// randomExamples has three classes.
func randomExamples(n, d int) examples {
	e, random := examples{x: batch.New(1, n, d), class: make([]int, n)}, rand.New(rand.NewPCG(1, 2))
	for i := range e.x.Data {
		e.x.Data[i], e.class[i/d] = 0.3*random.NormFloat64(), random.IntN(3)
	}
	return e
}

func TestNeighborsVoteAsASortWould(t *testing.T) {
	e := randomExamples(700, 3)
	known, queries := rowRange(e.x, 0, 600), rowRange(e.x, 600, 700)
	got, err := newNeighbors(known, e.class, 3).vote(t.Context(), queries, nil)
	require.NoError(t, err)
	for i, class := range got {
		gap := func(j int) float64 { return floats.Distance(rowAt(queries, i), rowAt(known, j), 2) }
		order := upTo(600)
		slices.SortFunc(order, func(a, b int) int { return cmp.Compare(gap(a), gap(b)) })
		votes := pick(e.class, order[:3])
		if votes[1] == votes[2] {
			votes[0] = votes[1]
		}
		assert.Equal(t, votes[0], class)
	}
}

func TestTuningJudgesTheMetricThatIsFitted(t *testing.T) {
	e := randomExamples(40, 4)
	s, d := e.scatters()
	m, _, err := gmml(s, d, 0.3, 0.1)
	require.NoError(t, err)
	want := product(product(e.x, batch.Of(m.RawSymmetric().Data, 1, 4, 4), batch.Mul), e.x.T(), batch.Mul).Data
	var got []float64
	judge := func(_ context.Context, z batch.Matrices) (int, int, error) {
		got = product(z, z.T(), batch.Mul).Data
		return 0, 0, nil
	}
	require.NoError(t, trial{rows: e.x, judge: judge}.tryGMML(t.Context(), s, d, 0.1, []float64{0.3}, []float64{0}))
	floats.Scale(want[0]/got[0], got)
	assert.InDeltaSlice(t, want, got, 1e-11)
}

func TestLossOnAllPairsIsTheSimilarityLoss(t *testing.T) {
	e := randomExamples(70, 4)
	for i := range e.class {
		for j := range i {
			if e.class[i] == e.class[j] {
				e.similar = append(e.similar, [2]int{i, j})
			} else {
				e.dissimilar = append(e.dissimilar, [2]int{i, j})
			}
		}
	}
	m, want, got, loss := batch.Identity(1, 4), batch.New(1, 4, 4), batch.New(1, 4, 4), []float64{0}
	m.Data[1], m.Data[4] = 0.4, 0.4
	tasks.SimilarityLoss(denseOf(e.x), e.class)(loss, want, m, []int{0})
	assert.InEpsilon(t, loss[0], pairProblem(e).Full(tasks.Point{Matrices: m}, tasks.Point{Matrices: got}), 1e-12)
	assert.True(t, mat.EqualApprox(denseOf(want), denseOf(got), 1e-12))
}

func TestFoldsPartitionTheSamplesAndSpreadEachClass(t *testing.T) {
	class := slices.Repeat([]int{0, 0, 0, 1}, 10)
	splits, err := Folds{Seed: 3}.split(class)
	require.NoError(t, err)
	var tested []int
	for _, s := range splits {
		assert.ElementsMatch(t, upTo(40), slices.Concat(s.train, s.test))
		assert.ElementsMatch(t, class[:8], pick(class, s.test))
		tested = append(tested, s.test...)
	}
	assert.ElementsMatch(t, upTo(40), tested)
}
