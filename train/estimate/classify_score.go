package estimate

import (
	"math"
	"slices"
	"sort"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// manyClasses is the most for which a number is kept for each pair of classes, or each sample and class.
const manyClasses = 1000

// An Evaluation sets predictions beside the true labels.
type Evaluation struct {
	Score
	Output

	// BalancedAccuracy is the mean, over the classes that occur, of the share of each that is labelled rightly.
	BalancedAccuracy float64
	// Commonest is the accuracy of always guessing the commonest class.
	Commonest float64
	// AUC, for two classes with probabilities, is how often a sample of one is rated more like it than a sample of the
	// other. Otherwise it is NaN.
	AUC float64
	// Confusion counts the samples of each true class, in rows, by their labels. It is nil beyond 1,000 classes.
	Confusion [][]int
}

// Evaluate scores a model's labels. A true label that the model lacks is always missed, and has no row in Confusion.
func Evaluate(out Output, truth []string) (Evaluation, error) {
	names, predicted := out.Labels.Names, out.Labels.Class
	if len(truth) == 0 || len(truth) != len(predicted) {
		return Evaluation{}, fault.Inputf("there are %d true labels for %d predicted ones; give one for each", len(truth), len(predicted))
	}
	e := Evaluation{Score: Score{Total: len(truth)}, Output: out, AUC: math.NaN()}
	for k := 0; k < len(names) && len(names) <= manyClasses; k++ {
		e.Confusion = append(e.Confusion, make([]int, len(names)))
	}
	class := out.ClassesOf(truth)
	for i, weight := range classWeights(class) {
		if predicted[i] == class[i] {
			e.Correct, e.BalancedAccuracy = e.Correct+1, e.BalancedAccuracy+weight
		}
		if class[i] < len(e.Confusion) {
			e.Confusion[class[i]][predicted[i]]++
		}
	}
	e.BalancedAccuracy = min(1, e.BalancedAccuracy/float64(e.Total))
	for _, members := range pick.Members(class, slices.Max(class)+1) {
		e.Commonest = max(e.Commonest, float64(len(members))/float64(e.Total))
	}
	if len(names) == 2 && out.Probabilities != nil {
		e.AUC = areaUnderROC(out, class)
	}
	return e, nil
}

// ClassesOf returns the index of each label among the output's names, however its accents are written. Labels that the
// model lacks get the numbers after those.
func (o Output) ClassesOf(labels []string) []int {
	joint, places := dataset.NewLabels(slices.Concat(o.Labels.Names, labels)).Class, map[int]int{}
	for i, k := range joint {
		if _, seen := places[k]; !seen {
			places[k] = len(places)
		}
		joint[i] = places[k]
	}
	return joint[len(o.Labels.Names):]
}

// areaUnderROC ranks by the odds, or by their logarithms if the model gave them. A tie counts half.
func areaUnderROC(out Output, truth []int) float64 {
	odds := map[int][]float64{}
	for i, label := range truth {
		v := out.Probabilities.At(i, 1) / out.Probabilities.At(i, 0)
		if len(out.logOdds) == len(truth) {
			v = out.logOdds[i]
		}
		odds[label] = append(odds[label], v)
	}
	low, high, sum := odds[0], odds[1], 0
	slices.Sort(low)
	for _, v := range high {
		below, _ := slices.BinarySearch(low, v)
		sum += below + sort.Search(len(low), func(i int) bool { return low[i] > v })
	}
	return float64(sum) / 2 / (float64(len(low)) * float64(len(high)))
}
