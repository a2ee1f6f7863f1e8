package classify

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

const (
	// clearly is the number of standard errors by which a method must beat the simpler one.
	clearly = 2
	// mostToChooseBy is the most samples that the choice looks at.
	mostToChooseBy = 5000
)

// choose cross-validates every method on the listed samples, and compares their balanced accuracies sample by sample,
// as a paired test does.
func (s study) choose(ctx context.Context, index []int) (learner, error) {
	index = pick.AtMost(index, mostToChooseBy)
	class := pick.FirstOf(pick.From(s.labels, index))
	folds := pick.Folds{Groups: pick.From(s.Groups, index), Seed: s.Seed}
	splits, err := folds.Split(class)
	if err != nil { // one group, as in a fold of two, shows nothing of what carries over to another
		return learners[0], nil //nolint:nilerr // so the simplest stands
	}
	gains, err := s.gains(ctx, index, splits, pick.BalancingWeights(class))
	if err != nil {
		return learner{}, err
	}

	best, difference := 0, make([]float64, len(index))
	for k := 1; k < len(gains); k++ {
		floats.SubTo(difference, gains[k], gains[best])
		if stat.Mean(difference, nil) > clearly*standardError(difference, folds.Groups) {
			best = k
		}
	}
	return learners[best], nil
}

// gains has, for each method, the weight of each listed sample that it got right when that was held out.
func (s study) gains(ctx context.Context, index []int, splits []pick.Split, weights []float64) ([][]float64, error) {
	gains := make([][]float64, len(learners))
	for k := range gains {
		gains[k] = make([]float64, len(index))
	}

	tuned := &kernelSettings{} // on the first fold only, which saves most of the time
	return gains, s.eachFold(ctx, index, splits, func(f fold) error {
		f.train.tuned = tuned
		for k, l := range learners {
			m, err := f.train.fit(ctx, l)
			if err != nil {
				return err
			}
			out, err := m.Label(ctx, f.heldOut, false)
			if err != nil {
				return err
			}

			for i, label := range out.Labels.Strings() {
				if at := f.Test[i]; label == s.labels[index[at]] {
					gains[k][at] = weights[at]
				}
			}
		}
		return nil
	})
}

// standardError is that of the values' mean. Samples of one group succeed or fail together, which can only raise it.
func standardError(values []float64, groups []string) float64 {
	mean, deviation := stat.MeanStdDev(values, nil)
	n, alone := float64(len(values)), deviation/math.Sqrt(float64(len(values)))
	if groups == nil {
		return alone
	}
	group := dataset.NewLabels(groups)
	sums := make([]float64, len(group.Names))
	for i, g := range group.Class {
		sums[g] += values[i] - mean
	}
	return max(alone, stat.StdDev(sums, nil)*math.Sqrt(float64(len(sums)))/n)
}
