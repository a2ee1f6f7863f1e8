package estimate

import (
	"math"
	"slices"
	"sort"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/classify"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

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
	classes, predicted := len(out.Labels.Names), out.Labels.Class
	if len(truth) == 0 || len(truth) != len(predicted) {
		return Evaluation{}, fault.Inputf("there are %d true labels for %d predicted ones; give one for each",
			len(truth), len(predicted))
	}
	class := out.ClassesOf(truth)
	e := Evaluation{Score: Score{Total: len(truth)}, Output: out, AUC: math.NaN()}

	for i, weight := range pick.BalancingWeights(class) {
		if predicted[i] == class[i] {
			e.Correct++
			e.BalancedAccuracy += weight
		}
	}
	e.BalancedAccuracy = min(1, e.BalancedAccuracy/float64(e.Total))
	for _, members := range pick.Members(class, slices.Max(class)+1) {
		e.Commonest = max(e.Commonest, float64(len(members))/float64(e.Total))
	}

	if classes <= classify.ManyClasses {
		e.Confusion = confusion(class, predicted, classes)
	}
	if classes == 2 && out.Probabilities != nil {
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

func confusion(truth, predicted []int, classes int) (counts [][]int) {
	for range classes {
		counts = append(counts, make([]int, classes))
	}
	for i, k := range truth {
		if k < classes {
			counts[k][predicted[i]]++
		}
	}
	return counts
}

// areaUnderROC is the Mann-Whitney U over the number of pairs. It ranks by the odds, or by their logarithms if the
// model gave them.
func areaUnderROC(out Output, truth []int) float64 {
	odds := map[int][]float64{}
	for i, label := range truth {
		v := out.Probabilities.At(i, 1) / out.Probabilities.At(i, 0)
		if len(out.logOdds) == len(truth) {
			v = out.logOdds[i]
		}
		odds[label] = append(odds[label], v)
	}

	// A tie counts half, so twice U counts those below and then those not above.
	first, second := odds[0], odds[1]
	slices.Sort(first)
	twiceU := 0
	for _, v := range second {
		below, _ := slices.BinarySearch(first, v)
		notAbove := sort.Search(len(first), func(i int) bool { return first[i] > v })
		twiceU += below + notAbove
	}
	return float64(twiceU) / 2 / (float64(len(first)) * float64(len(second)))
}
