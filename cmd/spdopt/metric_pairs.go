package main

import (
	"cmp"
	"math"
	"slices"

	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

type pairFlags struct {
	Similar    string `group:"Pairs, in place of labels:" placeholder:"FILE" help:"Two columns of row numbers: pairs that should be close."`
	Dissimilar string `group:"Pairs, in place of labels:" placeholder:"FILE" help:"Pairs that should be far apart."`
	FirstRow   *int   `group:"Pairs, in place of labels:" placeholder:"0|1" help:"The number of the table's first row. Needed unless a pair names row 0, or row n of n."`
}

// read returns the pairs of a table of n rows, counted from 0.
func (f pairFlags) read(n int) (similar, dissimilar [][2]int, err error) {
	if f == (pairFlags{}) {
		return nil, nil, nil
	}
	if f.Similar == "" || f.Dissimilar == "" {
		return nil, nil, spd.Inputf("learning from pairs needs both --similar and --dissimilar")
	}
	near, errNear := readRowNumbers(f.Similar)
	far, errFar := readRowNumbers(f.Dissimilar)
	if err := cmp.Or(errNear, errFar); err != nil {
		return nil, nil, err
	}
	var first int
	switch all := slices.Concat(near, far); {
	case f.FirstRow != nil:
		if first = *f.FirstRow; first != 0 && first != 1 {
			return nil, nil, spd.Inputf("--first-row is %d; it must be 0 or 1", first)
		}
	case slices.Contains(all, 0):
	case slices.Max(all) >= float64(n):
		first = 1
	default:
		return nil, nil, spd.Inputf("the pairs do not show whether rows are counted from 0 or from 1; give --first-row 0 or --first-row 1")
	}
	similar, errNear = pairsOf(f.Similar, near, first, n)
	dissimilar, errFar = pairsOf(f.Dissimilar, far, first, n)
	return similar, dissimilar, cmp.Or(errNear, errFar)
}

func readRowNumbers(path string) ([]float64, error) {
	a, err := dataset.ReadArray(path)
	if err == nil && (len(a.Shape) != 2 || a.Shape[1] != 2 || len(a.Data) == 0) {
		err = spd.Inputf("%s: has shape %v, but pairs need two columns of row numbers", path, a.Shape)
	}
	return a.Data, err
}

func pairsOf(path string, numbers []float64, first, n int) ([][2]int, error) {
	pairs := make([][2]int, len(numbers)/2)
	for i, v := range numbers {
		if v != math.Trunc(v) || v < float64(first) || v >= float64(first+n) {
			return nil, spd.Inputf("%s: pair %d names row %g, but the rows are numbered %d to %d", path, i/2+1, v, first, first+n-1)
		}
		pairs[i/2][i%2] = int(v) - first
	}
	return pairs, nil
}
