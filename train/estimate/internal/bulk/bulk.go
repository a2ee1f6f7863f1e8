// Package bulk tells the bulk of a table's values from its outliers, such as a glitch or a code for "missing".
package bulk

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
)

// reach is how many times their own range a value may lie from the others, and still be one of them.
const reach = 2

// A Box has the range of each column's values, less its outliers.
type Box struct{ Low, High []float64 }

// Of grows each column's range from its middle four fifths, for as long as there are values within reach. So
// it is the whole range unless a few values stand far apart from the rest.
func Of(x *mat.Dense) Box {
	n, d := x.Dims()
	b := Box{Low: make([]float64, d), High: make([]float64, d)}
	width := make([]float64, d) // the least from which the reach is measured

	sample := make([]float64, min(n, 1001))
	for j := range d {
		for i := range sample {
			sample[i] = x.At(i*n/len(sample), j)
		}
		slices.Sort(sample)
		skipped := min((len(sample)+9)/10, (len(sample)-1)/4)
		b.Low[j], b.High[j] = sample[skipped], sample[len(sample)-1-skipped]
		width[j] = max(b.High[j]-b.Low[j], usualDeparture(sample))
	}

	for grown := true; grown; {
		grown = b.grow(x, width)
	}
	return b
}

// grow takes in the values that are within reach, and reports whether there were any.
func (b Box) grow(x *mat.Dense, width []float64) (grown bool) {
	for i := range x.RawMatrix().Rows {
		for j, v := range x.RawRowView(i) {
			gap := max(b.Low[j]-v, v-b.High[j])
			if gap > 0 && gap <= reach*max(width[j], b.High[j]-b.Low[j]) {
				b.Low[j], b.High[j] = min(b.Low[j], v), max(b.High[j], v)
				grown = true
			}
		}
	}
	return grown
}

// usualDeparture is the median distance from the median, among the sorted values that differ from it. It gives a
// size to a column that is nearly always the same, and is infinite if none differs.
func usualDeparture(sorted []float64) float64 {
	middle := sorted[len(sorted)/2]
	var distances []float64
	for _, v := range sorted {
		if v != middle {
			distances = append(distances, math.Abs(v-middle))
		}
	}

	if distances == nil {
		return math.Inf(1)
	}
	slices.Sort(distances)
	return distances[len(distances)/2]
}

// Holds reports whether no value of a row is an outlier.
func (b Box) Holds(row []float64) bool {
	for j, v := range row {
		if v < b.Low[j] || v > b.High[j] {
			return false
		}
	}
	return true
}

// Clip moves each outlier of a row to the end of its column's range.
func (b Box) Clip(row []float64) {
	for j, v := range row {
		row[j] = min(max(v, b.Low[j]), b.High[j])
	}
}
