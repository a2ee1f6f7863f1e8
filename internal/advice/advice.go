// Package advice words the notes that several packages give.
package advice

import (
	"fmt"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/internal/fault"
)

// Settling says that an iteration ran out of steps, unless it converged.
func Settling(converged bool, steps int) []fault.Note {
	if converged {
		return nil
	}
	const text = "the iteration did not converge in %d steps, and the result is its last point"
	more := strconv.Itoa(max(1000, 10*steps))
	return []fault.Note{fault.Notef(fault.Unsettled, text, steps).Try("allow it more steps", "steps", more)}
}

// Swamping warns of a channel that varies, and to which a shrinkage would add over 100 times its variance.
func Swamping(variances []float64, amount float64, r fault.Remedy) []fault.Note {
	added := amount * stat.Mean(variances, nil)
	j := slices.IndexFunc(variances, func(v float64) bool { return v > 0 && 100*v < added })
	if j < 0 {
		return nil
	}

	const text = "shrinkage swamps channel %d, which is far weaker than the rest, as if it had other units"
	return []fault.Note{{Kind: fault.Warning, Text: fmt.Sprintf(text, j+1), Remedy: r}}
}

// Distinct joins lists of notes, and keeps the first of any that are the same.
func Distinct(lists ...[]fault.Note) (notes []fault.Note) {
	for _, note := range slices.Concat(lists...) {
		if !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return notes
}
