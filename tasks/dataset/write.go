package dataset

import (
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"codeberg.org/sbinet/npyio/npy"
)

// WriteNPY saves the array as float64 in NumPy's format, in the way of [WriteFile].
func WriteNPY(path string, a Array) error {
	if err := a.Check(); err != nil {
		return err
	}
	// npyio wants nested slices and reflects on each value, which is fifty times slower.
	header := fmt.Sprintf("{'descr': '<f8', 'fortran_order': False, 'shape': %s, }", tuple(a.Shape))
	header += strings.Repeat(" ", 63-(10+len(header))%64) + "\n"
	return writeWith(path, func(w io.Writer) error {
		buffer := little.AppendUint16(append(npy.Magic[:], 1, 0), uint16(len(header)))
		_, err := w.Write(append(buffer, header...))
		for chunk := range slices.Chunk(a.Data, 1<<13) {
			if err != nil {
				break
			}
			buffer = buffer[:0]
			for _, v := range chunk {
				buffer = little.AppendUint64(buffer, math.Float64bits(v))
			}
			_, err = w.Write(buffer)
		}
		return err
	})
}

// WriteLabels saves each sample's label: to a path that ends in .npy as int64 if all are integers
// and else as strings, and to any other path as a table with the column "label".
func WriteLabels(path string, l Labels) error {
	labels := l.Strings()
	if !strings.EqualFold(filepath.Ext(path), ".npy") {
		rows := [][]string{{defaultLabel}}
		return WriteCSV(path, slices.AppendSeq(rows, slices.Chunk(labels, 1)))
	}
	integers := make([]int64, len(labels))
	for i, label := range labels {
		integers[i], _ = strconv.ParseInt(label, 10, 64)
		if strconv.FormatInt(integers[i], 10) != label { // 007 is a string
			return writeWith(path, func(w io.Writer) error { return npy.Write(w, labels) })
		}
	}
	return writeWith(path, func(w io.Writer) error { return npy.Write(w, integers) })
}

// WriteCSV saves rows of cells in the way of [WriteFile], separated by tabs if the path ends in .tsv.
// Text that a spreadsheet would run as a formula gets an apostrophe in front, which the readers of
// labels take off again.
func WriteCSV(path string, rows [][]string) error {
	return writeWith(path, func(w io.Writer) error {
		separator := ","
		if strings.EqualFold(filepath.Ext(path), ".tsv") {
			separator = "\t"
		}
		for _, cells := range rows {
			cells = slices.Clone(cells)
			for j, cell := range cells {
				cells[j] = escape(cell)
			}
			if _, err := io.WriteString(w, strings.Join(cells, separator)+"\n"); err != nil {
				return err
			}
		}
		return nil
	})
}

// escape quotes more than encoding/csv does: a spreadsheet may split at any of these separators.
func escape(cell string) string {
	if isFormula(cell) {
		cell = "'" + cell
	}
	if strings.ContainsAny(cell, ",;\t \"\r\n") {
		return `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
	}
	return cell
}

// isFormula also covers text that only looks like a guarded formula, so that guarding can be undone.
func isFormula(cell string) bool {
	bare := strings.TrimLeft(cell, "' \t\r\n")
	return bare != "" && strings.IndexByte("=+-@", bare[0]) >= 0 && !isNumber(cell)
}
