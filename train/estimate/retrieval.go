package estimate

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
)

// retrieval returns MAP@R among the held-out rows of z, which should be centred. It is NaN if no two share a class.
func (t trial) retrieval(z batch.Matrices) float64 {
	index := thin(upTo(len(t.queries)), 2000)
	if len(index) == 0 {
		return math.NaN()
	}
	class := pick(t.queries, index)
	z = pickRows(rowRange(z, z.Rows-len(t.queries), z.Rows), index)
	precisions, counted := make([]float64, z.Rows), make([]float64, z.Rows)
	_ = eachRowsDistances(context.Background(), z, func(i int, squares []float64) { // too short to cancel
		precisions[i], counted[i] = precisionAtR(squares, class, i)
	})
	return floats.Sum(precisions) / floats.Sum(counted)
}

// precisionAtR returns one row's average precision, given its distances, and 1; or two zeros if it is alone in its class.
func precisionAtR(distances []float64, class []int, row int) (precision, counted float64) {
	var alike []float64
	for j, distance := range distances {
		if class[j] == class[row] && j != row {
			alike = append(alike, distance)
		}
	}
	if alike == nil {
		return 0, 0
	}
	slices.Sort(alike)
	ahead := make([]int, len(alike)+1) // the rows of other classes that come just before each
	for j, distance := range distances {
		if class[j] != class[row] {
			place, _ := slices.BinarySearch(alike, distance)
			ahead[place]++
		}
	}
	for k, rank := 0, ahead[0]+1; rank <= len(alike); k, rank = k+1, rank+ahead[k+1]+1 {
		precision += float64(k+1) / float64(rank)
	}
	return precision / float64(len(alike)), 1
}
