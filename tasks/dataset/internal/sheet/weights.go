package sheet

import (
	"fmt"
	"slices"

	"github.com/spdopt/spdopt/internal/cell"
	"github.com/spdopt/spdopt/internal/names"
	"github.com/spdopt/spdopt/tasks/dataset/internal/source"
)

// ReadVariableWeights reads a row or a column of n numbers, in the order of the Variables and less those of Drop.
func ReadVariableWeights(f source.File, s Settings, n int) ([]float64, error) {
	t, err := readWeights(f, s, n)
	if err != nil {
		return nil, err
	}

	weights, given := t.Rows.RawMatrix().Data, t.Columns
	if t.Rows.RawMatrix().Cols == 1 {
		given = t.index.variables(s.Variables.known())
	}
	for _, name := range s.Drop {
		if i := cell.Find(given, name); i >= 0 && !cell.IsNumber(name) {
			weights, given = slices.Delete(weights, i, i+1), slices.Delete(given, i, i+1)
		}
	}

	order, err := s.Variables.order(given)
	return names.Pick(weights, order), err
}

// ReadSampleWeights reads a row or a column of n numbers, in the order of the Samples.
func ReadSampleWeights(f source.File, s Settings, n int) ([]float64, error) {
	t, err := readWeights(f, s, n)
	if err != nil {
		return nil, err
	}
	order, err := s.Samples.order(t.index)
	return names.Pick(t.Rows.RawMatrix().Data, order), err
}

// readWeights leaves any fault of their number to their user, unless a header explains it.
func readWeights(f source.File, s Settings, n int) (Table, error) {
	s.mayLackSeparator, s.wordsAreNames = true, true
	t, err := ReadTable(f, s, asWeights)
	if err != nil {
		return t, err
	}

	// Above a column with names, the only header that is a number is the 0 that pandas writes.
	mayHaveHeader := t.Columns == nil && s.Header == HeaderByContent && (t.index.indexes == nil || t.Rows.At(0, 0) == 0)
	switch rows, cols := t.Rows.Dims(); {
	case mayHaveHeader && (rows == n+1 && cols == 1 || rows == 2 && cols == n && n > 2):
		return t, fmt.Errorf("has %d weights where %d are needed; if the first line is a header, %w",
			rows*cols, n, SayHeader)
	case rows > 1 && cols == 2 && t.Columns != nil:
		return t, fmt.Errorf("has two columns of numbers; if the first names the weights, %w",
			DropColumns(t.Columns[0]))
	case rows > 1 && cols > 1:
		return t, fmt.Errorf("has %d rows of %d numbers, but weights are one row or one column", rows, cols)
	}
	return t, nil
}
