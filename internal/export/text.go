package export

import (
	"cmp"
	"io"
	"iter"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/cell"
	"github.com/spdopt/spdopt/internal/fault"
)

// Table saves a matrix as text, under a row of names for its columns. If its rows have names too, those stand before
// them, and the header has one more: that of the corner.
func Table(path string, m *mat.Dense, header, rows []string) error {
	raw := mat.DenseCopyOf(m).RawMatrix()
	if len(header) != raw.Cols+min(1, len(rows)) || rows != nil && len(rows) != raw.Rows {
		return fault.Inputf("%s: %d names above and %d beside do not fit a table of %d×%d",
			path, len(header), len(rows), raw.Rows, raw.Cols)
	}
	return writeTable(path, raw.Data, raw.Cols, header, rows)
}

// CSV saves rows of cells, between tabs if the name says so and else between commas. See [cell.Escape].
func CSV(path string, rows [][]string) error {
	separator := ","
	if separators[extension(path)] == "\t" {
		separator = "\t"
	}
	return writeRows(path, separator, slices.Values(rows))
}

func writeTable(path string, data []float64, width int, header, rows []string) error {
	return writeRows(path, cmp.Or(separators[extension(path)], ","), tableRows(data, width, header, rows))
}

// tableRows spells the numbers, with the shortest digits that read back exactly. A row is valid until the next.
func tableRows(data []float64, width int, header, rows []string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		if header != nil && !yield(header) {
			return
		}

		var cells []string
		for i := range len(data) / width {
			cells = cells[:0]
			if rows != nil {
				cells = append(cells, rows[i])
			}
			for _, v := range data[i*width:][:width] {
				cells = append(cells, strconv.FormatFloat(v, 'g', -1, 64))
			}
			if !yield(cells) {
				return
			}
		}
	}
}

func writeRows(path, separator string, rows iter.Seq[[]string]) error {
	return writePacked(path, func(w io.Writer) error { return encodeRows(w, separator, rows) })
}

func encodeRows(w io.Writer, separator string, rows iter.Seq[[]string]) error {
	var line []byte
	for cells := range rows {
		line = line[:0]
		for j, text := range cells {
			if j > 0 {
				line = append(line, separator...)
			}
			line = append(line, cell.Escape(text)...)
		}
		if _, err := w.Write(append(line, '\n')); err != nil {
			return err
		}
	}
	return nil
}
