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
		if err := CheckGroups(f.Groups, len(class)); err != nil {
			return nil, err
		}
		unit, what = FirstOf(dataset.NewLabels(f.Groups).Class), "groups"
	}
	units := slices.Compact(slices.Sorted(slices.Values(unit)))
	count := cmp.Or(f.Count, max(2, min(5, len(units))))
	if count < 2 || count > len(units) {
		return nil, fault.Inputf("cannot make %d folds of %d %s; "+
			"cross-validation takes from 2 folds to one for each of the %[3]s, or give test data",
			count, len(units), what)
	}

	// Dealing like cards, from a shuffled pack that is then sorted by class, spreads each class evenly.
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
			if fold[u] == k {
				splits[k].Test = append(splits[k].Test, i)
			} else {
				splits[k].Train = append(splits[k].Train, i)
			}
		}
	}
	return splits, nil
}

// CheckGroups refuses groups, if there are any, that are not one for each of n samples.
func CheckGroups(groups []string, n int) error {
	if groups != nil && len(groups) != n {
		return fault.Inputf("there are %d group names for %d samples; give one for each", len(groups), n)
	}
	return nil
}
