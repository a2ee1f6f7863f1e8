package estimate

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

const (
	// clearly is the number of standard errors by which a method must beat the simpler one.
	clearly = 2
	// mostToChooseBy is the most samples that the choice looks at.
	mostToChooseBy = 5000
)

// choose cross-validates every method on the listed samples, and compares their balanced accuracies sample by sample.
func (s study) choose(ctx context.Context, index []int) (classMethod, error) {
	index = pick.AtMost(index, mostToChooseBy)
	class, folds := pick.FirstOf(pick.From(s.labels, index)), Folds{Seed: s.Seed}
	if s.Groups != nil {
		folds.Groups = pick.From(s.Groups, index)
	}
	splits, err := pick.Folds(folds).Split(class)
	if err != nil { // one group, as in a fold of two, shows nothing of what carries over to another
		return classMethods[0], nil //nolint:nilerr // so the simplest stands
	}
	weights, tuned := classWeights(class), &kernelSettings{}
	gains := make([][]float64, len(classMethods)) // each sample's weight, if the method got it right
	for k := range gains {
		gains[k] = make([]float64, len(index))
	}
	err = s.eachFold(ctx, index, splits, func(l *trainingSet, split pick.Split, heldOut spd.Matrices) error {
		l.tuned = tuned
		for k, method := range classMethods {
			c, err := l.fit(ctx, method)
			if err != nil {
				return err
			}
			out, err := c.finish(ctx, heldOut, false)
			if err != nil {
				return err
			}
			for i, label := range out.Labels.Strings() {
				if at := split.Test[i]; label == s.labels[index[at]] {
					gains[k][at] = weights[at]
				}
			}
		}
		return nil
	})
	best, difference := 0, make([]float64, len(index))
	for k := 1; k < len(gains); k++ {
		floats.SubTo(difference, gains[k], gains[best])
		if stat.Mean(difference, nil) > clearly*standardError(difference, folds.Groups) {
			best = k
		}
	}
	return classMethods[best], err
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
