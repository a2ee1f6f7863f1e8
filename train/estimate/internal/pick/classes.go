package pick

import (
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// Classes turns a name for each of n matrices into classes. An error calls the names what.
func Classes(n int, names []string, what string) (dataset.Labels, error) {
	if len(names) != n {
		return dataset.Labels{}, fault.Inputf("there are %d %s for %d matrices; give one for each", len(names), what, n)
	}
	return dataset.NewLabels(names), nil
}

// BalancingWeights gives each sample a weight, 1 on average, such that every class has the same in all.
func BalancingWeights(class []int) []float64 {
	counts := map[int]int{}
	for _, c := range class {
		counts[c]++
	}

	weights := make([]float64, len(class))
	for i, c := range class {
		weights[i] = float64(len(class)) / float64(len(counts)*counts[c])
	}
	return weights
}
