package classify

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// The candidates. A sharpness of 1 gives the similarity 1/e to samples at the median distance.
var (
	sharpnesses = []float64{0.25, 1, 4}
	ridges      = []float64{1, 0.1, 0.01, 0.001}
)

type kernelSettings struct {
	gamma, ridge float64
	temperature  float64 // makes the regression's values logarithms of probabilities
}

// tuneKernel returns the settings under which the samples, each left out in turn, get the most probable labels.
func tuneKernel(
	ctx context.Context, landmarks, features batch.Matrices, class []int, classes int,
) (kernelSettings, error) {
	usual := medianSquare(landmarks)
	candidates := make([]kernelSettings, len(sharpnesses)*len(ridges))
	losses := make([]float64, len(candidates))

	for i, sharpness := range sharpnesses {
		r := kernel{landmarks: landmarks, gamma: sharpness / usual}
		sums, err := r.regression(ctx, features, class, classes)
		if err != nil {
			return kernelSettings{}, err
		}

		err = work.Each(ctx, len(ridges), func(j int) error {
			scores, err := r.leaveOneOut(sums, ridges[j], features, class)
			if err != nil {
				return err
			}
			temperature, loss := calibrate(scores, class)
			candidates[i*len(ridges)+j] = kernelSettings{gamma: r.gamma, ridge: ridges[j], temperature: temperature}
			losses[i*len(ridges)+j] = loss
			return nil
		})
		if err != nil {
			return kernelSettings{}, err
		}
	}
	return candidates[floats.MinIdx(losses)], nil
}

// medianSquare is the median squared distance between some of the rows. It is never zero.
func medianSquare(rows batch.Matrices) float64 {
	some := dense.Take(rows, pick.AtMost(pick.UpTo(rows.Rows), 256))
	squares := dense.SquaredDistances(some, some).Data
	slices.Sort(squares)
	middle := (len(squares)+some.Rows)/2 - 1 // past each row's zero to itself
	return cmp.Or(squares[middle], squares[len(squares)-1], 1)
}

// leaveOneOut returns the values that each sample would get if the regression lacked it. They need no further fit:
// a sample's residual is then that of the whole fit over 1 − its leverage (Allen, 1974).
func (r kernel) leaveOneOut(
	sums regression, ridge float64, features batch.Matrices, class []int,
) (batch.Matrices, error) {
	const mostLeverage = 1 - 1e-6
	weights, root, err := sums.solve(ridge)
	if err != nil {
		return weights, err
	}

	scores, shares := targetsOf(class, weights.Rows), pick.BalancingWeights(class)
	for from := 0; from < features.Rows; from += kernelBlock {
		k := r.similarities(dense.Range(features, from, min(from+kernelBlock, features.Rows)))
		fitted := dense.Product(k, weights.T(), batch.Mul)
		whitened := dense.Product(k, root.T(), batch.Mul)

		for i := range k.Rows {
			leverage := min(shares[from+i]*floats.Dot(dense.Row(whitened, i), dense.Row(whitened, i)), mostLeverage)
			row := dense.Row(scores, from+i)
			for c, y := range row {
				row[c] = y - (y-dense.Row(fitted, i)[c])/(1-leverage)
			}
		}
	}
	return scores, nil
}

// calibrate returns the factor on the scores that makes the true classes most probable, and minus the logarithm of
// that probability.
func calibrate(scores batch.Matrices, class []int) (temperature, loss float64) {
	const floor = 1e-12 // on a probability, so that one wrong label cannot decide
	weights, row := pick.BalancingWeights(class), make([]float64, scores.Cols)

	loss = math.Inf(1)
	for t := 0.25; t < 64; t *= 1.25 {
		sum := 0.0
		for i, c := range class {
			softmax(row, floats.ScaleTo(row, t, dense.Row(scores, i)))
			sum -= weights[i] * math.Log(row[c]+floor)
		}
		if sum < loss {
			temperature, loss = t, sum
		}
	}
	return temperature, loss
}
