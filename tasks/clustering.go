package tasks

import (
	"cmp"
	"slices"
	"sync"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/internal/paper"
)

// Clustering returns a problem for each class of the SPD matrices x: to find the centre M with the
// least mean squared affine-invariant distance ‖logm(X^-½ M X^-½)‖² to the samples X of the class.
// The weights are the classes' shares, so the loss of [Family.Problem] is the mean over all samples.
//
// Classes are numbered from 0 without gaps. A mini-batch draws batchSize / classes samples, and at
// least one, from each class with replacement; the family's Batch is the number drawn.
func Clustering(x batch.Matrices, class []int, batchSize int) (Family, error) {
	if x.N == 0 {
		return Family{}, fault.Inputf("there are no matrices to cluster")
	}
	err := cmp.Or(validateDim(x.Rows), validateClasses(class, x.N, "matrices"), validateBatch(batchSize, 1, maxBatch))
	if err != nil {
		return Family{}, err
	}
	for k, c := range slices.Compact(slices.Sorted(slices.Values(class))) {
		if c != k {
			return Family{}, fault.Inputf("no matrix has class %d; number the classes from 0 without gaps", k)
		}
	}
	if err := spd.Validate(x); err != nil {
		return Family{}, err
	}

	full := paper.NewClustering(x, class)
	whole, shares := Sample(builtIn{full}), full.Shares()
	each := max(1, batchSize/len(shares))
	return Family{
		Name: "clustering", Dim: x.Rows, Members: len(shares), Samples: x.N, Batch: each * len(shares),
		Weights:     shares,
		Fingerprint: fingerprint(x.Data, "clustering", class, each),
		Start:       func() Point { return Point{Matrices: full.Start()} },
		Optimum:     sync.OnceValue(full.Optimum),
		Full:        func() Sample { return whole },
		Draw:        func(key uint64) Sample { return builtIn{full.Draw(each, key)} },
	}, nil
}
