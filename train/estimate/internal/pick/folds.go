package pick

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// Folds is estimate.Folds.
type Folds struct {
	Count  int
	Groups []string
	Seed   uint64
}

// A Split lists the samples on both sides of one fold.
type Split struct{ Train, Test []int }

// Split deals the groups out to the folds, class by class; a group goes by the class of its first sample.
// The names of the classes and groups play no part.
func (f Folds) Split(class []int) ([]Split, error) {
	unit, what := UpTo(len(class)), "samples" // the first sample of each one's group
	if f.Groups != nil {
		if len(f.Groups) != len(class) {
			return nil, fault.Inputf("there are %d group names for %d samples; give one for each", len(f.Groups), len(class))
		}
		unit, what = FirstOf(dataset.NewLabels(f.Groups).Class), "groups"
	}
	units := slices.Compact(slices.Sorted(slices.Values(unit)))
	count := cmp.Or(f.Count, max(2, min(5, len(units))))
	if count < 2 || count > len(units) {
		return nil, fault.Inputf("cannot make %d folds of %d %s; cross-validation takes from 2 folds to one for each of the %[3]s, or give test data", count, len(units), what)
	}
	rand.New(rand.NewPCG(f.Seed, 0)).Shuffle(len(units), func(i, j int) { units[i], units[j] = units[j], units[i] })
	class = FirstOf(class)
	slices.SortStableFunc(units, func(a, b int) int { return cmp.Compare(class[a], class[b]) })
	fold := make([]int, len(class))
	for place, u := range units {
		fold[u] = place % count
	}
	splits := make([]Split, count)
	for k := range splits {
		for i, u := range unit {
			if s := &splits[k]; fold[u] == k {
				s.Test = append(s.Test, i)
			} else {
				s.Train = append(s.Train, i)
			}
		}
	}
	return splits, nil
}
