package dataset

import (
	"fmt"
	"slices"

	"github.com/spdopt/spdopt/internal/names"
)

// VariableWeights reads a number for each of n variables: an array, a row that may have names above it, or a column
// that may have names beside it. Names are matched to [Reader.Variables], less those of [Reader.Drop].
func (r Reader) VariableWeights(path string, n int) ([]float64, error) {
	return r.weights(path, n, func(t textTable) ([]float64, error) {
		weights, given := t.Rows.RawMatrix().Data, t.Columns
		if t.Rows.RawMatrix().Cols == 1 {
			given = t.index.variables(r.Variables.known())
		}
		for _, name := range r.Drop {
			if i := indexFold(given, name); i >= 0 && !isNumber(name) {
				weights, given = slices.Delete(weights, i, i+1), slices.Delete(given, i, i+1)
			}
		}

		order, err := r.Variables.order(given)
		return names.Pick(weights, order), err
	})
}

// SampleWeights is [Reader.VariableWeights] for n samples, whose names are matched to [Reader.Samples].
func (r Reader) SampleWeights(path string, n int) ([]float64, error) {
	return r.weights(path, n, func(t textTable) ([]float64, error) {
		order, err := r.Samples.order(t.index)
		return names.Pick(t.Rows.RawMatrix().Data, order), err
	})
}

// weights has arrange put those of a text file in order. Any fault of their number but a header is left to their user.
func (r Reader) weights(path string, n int, arrange func(textTable) ([]float64, error)) ([]float64, error) {
	r.Note = nil // their number shows whether they were read rightly
	return read(r, path, dataKeys, func(s source) ([]float64, error) {
		if s.binary != nil {
			a, err := s.array(anyShape)
			return a.Data, err
		}
		s.mayLackSeparator, s.wordsAreNames = true, true
		t, err := s.textTable(asWeights)
		if err != nil {
			return nil, err
		}

		rows, cols := t.Rows.Dims()
		// Above a column with names, the only header that is a number is the 0 that pandas writes.
		mayHaveHeader := t.Columns == nil && r.Header == HeaderByContent &&
			(t.index.indexes == nil || t.Rows.At(0, 0) == 0)
		switch {
		case mayHaveHeader && (rows == n+1 && cols == 1 || rows == 2 && cols == n && n > 2):
			return nil, fmt.Errorf("has %d weights where %d are needed; if the first line is a header, %w",
				rows*cols, n, sayHeader)
		case rows > 1 && cols == 2 && t.Columns != nil:
			return nil, fmt.Errorf("has two columns of numbers; if the first names the weights, %w",
				dropColumns(t.Columns[0]))
		case rows > 1 && cols > 1:
			return nil, fmt.Errorf("has %d rows of %d numbers, but weights are one row or one column", rows, cols)
		}
		return arrange(t)
	})
}
