package dataset

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
)

// Split holds out a fraction of each class, chosen by the seed, and gives the indices of both parts
// in ascending order. Every class keeps at least one training sample.
func Split(class []int, heldOut float64, seed uint64) (train, test []int, err error) {
	if !(heldOut > 0 && heldOut < 1) {
		return nil, nil, fault.Inputf("the fraction to hold out is %v; it must lie between 0 and 1", heldOut)
	}
	order := rand.New(rand.NewPCG(seed, 0)).Perm(len(class))
	slices.SortStableFunc(order, func(a, b int) int { return class[a] - class[b] })

	// Rounding the running total, not each class's share, keeps the whole at the fraction.
	heldAmong := func(samples int) int { return int(math.Round(heldOut * float64(samples))) }
	for start, end := 0, 0; start < len(order); start = end {
		for end < len(order) && class[order[end]] == class[order[start]] {
			end++
		}
		members := order[start:end]
		n := min(heldAmong(end)-heldAmong(start), len(members)-1)
		test = append(test, members[:n]...)
		train = append(train, members[n:]...)
	}
	if len(test) == 0 {
		return nil, nil, fault.Inputf("%d samples are too few to hold out %.3g of each class; give separate test data",
			len(class), heldOut)
	}

	slices.Sort(train)
	slices.Sort(test)
	return train, test, nil
}
