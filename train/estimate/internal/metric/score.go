package metric

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// A Score is how rows that were held out fare, under a learned metric and under Euclidean distance.
type Score struct {
	Learned, Euclidean, Total     int // right answers, and all
	Retrieval, EuclideanRetrieval float64
}

// mostQueries bounds the rows of a fold that are scored.
const mostQueries = 2000

// CrossValidate fits without each fold, and scores on it. The names are those of the classes.
func (o Options) CrossValidate(ctx context.Context, e Examples, folds pick.Folds, names []string) ([]Score, error) {
	trials, err := e.trials(folds, judging{neighbors: o.Neighbors, known: math.MaxInt, queries: mostQueries})
	if err != nil {
		return nil, err
	}

	scores := make([]Score, len(trials))
	for k, newTrial := range trials {
		trial := newTrial()
		if o.iterates() && trial.train.oneClass() {
			return nil, fault.Inputf("fold %d of the cross-validation holds all the rows whose label is not %.40q, "+
				"which leaves one class to learn from; %w", k+1, names[trial.train.Class[0]], skipFolds)
		}
		m, err := o.Fit(ctx, trial.train)
		if err != nil {
			return nil, err
		}
		if scores[k], err = m.score(ctx, trial); err != nil {
			return nil, err
		}
	}
	return scores, nil
}

// Test scores the votes of the k nearest known rows on the queries.
func (m *Result) Test(ctx context.Context, known, queries Examples, k int) (Score, error) {
	rows := batch.Of(slices.Concat(known.X.Data, queries.X.Data), 1, known.X.Rows+queries.X.Rows, known.X.Cols)
	return m.score(ctx, trial{rows: rows, queries: queries.Class, judge: byNeighbors(known.Class, queries.Class, k)})
}

func (m *Result) score(ctx context.Context, t trial) (Score, error) {
	embedded, plain := m.Embed(t.rows), dense.Centred(t.rows, m.Centre)
	learned, total, errLearned := t.judge(ctx, embedded)
	euclidean, _, errEuclidean := t.judge(ctx, plain)
	return Score{
		Learned: learned, Euclidean: euclidean, Total: total,
		Retrieval: t.retrieval(embedded), EuclideanRetrieval: t.retrieval(plain),
	}, cmp.Or(errLearned, errEuclidean)
}

// retrieval returns MAP@R among the held-out rows of z, which should be centred. It is NaN if no two share a class.
func (t trial) retrieval(z batch.Matrices) float64 {
	index := pick.AtMost(pick.UpTo(len(t.queries)), mostQueries)
	if len(index) == 0 {
		return math.NaN()
	}
	class := pick.From(t.queries, index)
	z = dense.Take(dense.Range(z, z.Rows-len(t.queries), z.Rows), index)
	precisions, counted := make([]float64, z.Rows), make([]float64, z.Rows)
	_ = eachRowsDistances(context.Background(), z, func(i int, squares []float64) { // too short to cancel
		precisions[i], counted[i] = precisionAtR(squares, class, i)
	})
	return floats.Sum(precisions) / floats.Sum(counted)
}

// precisionAtR returns one row's average precision, given its distances, and 1; or two zeros if it is alone in its
// class. With R others in its class, that is Σ k/rank over the kth of them that rank within R, divided by R (Musgrave,
// Belongie and Lim, 2020).
func precisionAtR(distances []float64, class []int, row int) (precision, counted float64) {
	var alike []float64
	for j, distance := range distances {
		if class[j] == class[row] && j != row {
			alike = append(alike, distance)
		}
	}
	if alike == nil {
		return 0, 0
	}
	slices.Sort(alike)

	ahead := make([]int, len(alike)+1) // the rows of other classes that come just before each
	for j, distance := range distances {
		if class[j] != class[row] {
			place, _ := slices.BinarySearch(alike, distance)
			ahead[place]++
		}
	}

	rank := 0
	for k := range alike {
		rank += ahead[k] + 1
		if rank > len(alike) {
			break
		}
		precision += float64(k+1) / float64(rank)
	}
	return precision / float64(len(alike)), 1
}
