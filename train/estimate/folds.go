package estimate

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// Folds says how cross-validation splits the samples. Each class is spread evenly over the folds.
type Folds struct {
	// Count is the number of folds: by default 5, or the number of samples or groups if that is less.
	Count int
	// Groups, if not nil, names a group for each sample, such as its session or person. A group stays in one
	// fold, so that samples which are not independent never stand on both sides.
	Groups []string
	Seed   uint64
}

// A Score counts the right answers on held-out samples.
type Score struct {
	Correct, Total int
	Folds          []float64 // the accuracy of each fold
}

// Accuracy returns the fraction of right answers.
func (s Score) Accuracy() float64 { return float64(s.Correct) / float64(s.Total) }

func (s *Score) add(correct, total int) {
	s.Correct, s.Total = s.Correct+correct, s.Total+total
	s.Folds = append(s.Folds, float64(correct)/float64(total))
}

func matches[T comparable](a, b []T) (n int) {
	for i := range a {
		if a[i] == b[i] {
			n++
		}
	}
	return n
}

type split struct{ train, test []int }

// split deals the groups out to the folds, class by class; a group goes by the class of its first sample.
// The names of the classes and groups play no part.
func (f Folds) split(class []int) ([]split, error) {
	unit, what := upTo(len(class)), "samples" // the first sample of each one's group
	if f.Groups != nil {
		if len(f.Groups) != len(class) {
			return nil, spd.Inputf("there are %d group names for %d samples; give one for each", len(f.Groups), len(class))
		}
		unit, what = firstOf(dataset.NewLabels(f.Groups).Class), "groups"
	}
	units := slices.Compact(slices.Sorted(slices.Values(unit)))
	count := cmp.Or(f.Count, max(2, min(5, len(units))))
	if count < 2 || count > len(units) {
		return nil, spd.Inputf("cannot make %d folds of %d %s; cross-validation takes from 2 folds to one for each of the %[3]s, or give test data", count, len(units), what)
	}
	rand.New(rand.NewPCG(f.Seed, 0)).Shuffle(len(units), func(i, j int) { units[i], units[j] = units[j], units[i] })
	class = firstOf(class)
	slices.SortStableFunc(units, func(a, b int) int { return cmp.Compare(class[a], class[b]) })
	fold := make([]int, len(class))
	for place, u := range units {
		fold[u] = place % count
	}
	splits := make([]split, count)
	for k := range splits {
		for i, u := range unit {
			if s := &splits[k]; fold[u] == k {
				s.test = append(s.test, i)
			} else {
				s.train = append(s.train, i)
			}
		}
	}
	return splits, nil
}

// firstOf returns, for each sample, the first sample of its class.
func firstOf[T comparable](class []T) []int {
	first, seen := make([]int, len(class)), map[T]int{}
	for i, c := range class {
		if _, ok := seen[c]; !ok {
			seen[c] = i
		}
		first[i] = seen[c]
	}
	return first
}

func upTo(n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = i
	}
	return s
}
