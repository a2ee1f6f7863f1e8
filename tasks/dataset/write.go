package dataset

import (
	"archive/zip"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"iter"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"codeberg.org/sbinet/npyio/npy"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/atomicfile"
	"github.com/spdopt/spdopt/internal/fault"
)

// extension gives that of a file's content, in lower case: .csv for M.csv and M.CSV.gz alike.
func extension(path string) string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz"))
}

var (
	separators = map[string]string{".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": " "}
	unwritten  = strings.Fields(`.mat .h5 .hdf5 .nc .pt .pth .pkl .pickle .joblib .rds .rdata .safetensors .parquet .feather .arrow
		.xls .xlsx .ods .json .xml .yaml .html .md .png .jpg .jpeg .svg .pdf .zip .tar .bz2 .xz .zst`)
)

// IsText reports whether [WriteArray] would save text under this name.
func IsText(path string) bool { return separators[extension(path)] != "" }

// CheckArrayName refuses a name that promises a format other than those of [WriteArray].
func CheckArrayName(path string) error {
	if slices.Contains(unwritten, extension(path)) {
		return fault.Inputf("%s: cannot be saved as %s; end the name in .npy, .npz or .csv", path, extension(path))
	}
	return nil
}

// WriteArray saves the array in the format that its name promises: a matrix as text for .csv, .tsv and
// .txt, and anything by [WriteNPY] for other names. A stack of one matrix can be text too.
func WriteArray(path string, a Array) error {
	if err := cmp.Or(CheckArrayName(path), a.Check()); err != nil {
		return err
	}
	if !IsText(path) {
		return WriteNPY(path, a)
	}
	width := 1
	switch n := len(a.Shape); {
	case n > 3 || n == 3 && a.Shape[0] != 1:
		return fault.Inputf("%s: a stack of matrices is not a table; save it as .npy", path)
	case n > 1:
		width = max(1, a.Shape[n-1])
	}
	return writeTable(path, a.Data, width, nil, nil)
}

// WriteTable saves a matrix as text, under a row of names for its columns. If its rows have names too, those stand
// before them, and the header has one more: that of the corner.
func WriteTable(path string, m *mat.Dense, header, rows []string) error {
	raw := mat.DenseCopyOf(m).RawMatrix()
	if len(header) != raw.Cols+min(1, len(rows)) || rows != nil && len(rows) != raw.Rows {
		return fault.Inputf("%s: %d names above and %d beside do not fit a table of %d×%d", path, len(header), len(rows), raw.Rows, raw.Cols)
	}
	return writeTable(path, raw.Data, raw.Cols, header, rows)
}

func writeTable(path string, data []float64, width int, header, rows []string) error {
	return writeRows(path, cmp.Or(separators[extension(path)], ","), tableRows(data, width, header, rows))
}

func tableRows(data []float64, width int, header, rows []string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		var cells []string
		for i, more := 0, header == nil || yield(header); more && i < len(data)/width; i++ {
			cells = cells[:0]
			if rows != nil {
				cells = append(cells, rows[i])
			}
			for _, v := range data[i*width:][:width] {
				cells = append(cells, strconv.FormatFloat(v, 'g', -1, 64))
			}
			more = yield(cells)
		}
	}
}

// WriteNPY saves the array as float64 in NumPy's format, in the way of [WriteFile]. Under a name that
// ends in .npz it is the array arr_0 of an archive, and under one that ends in .gz it is gzipped.
func WriteNPY(path string, a Array) error {
	if err := a.Check(); err != nil {
		return err
	}
	return writeItems(path, "<f8", a.Shape, a.Data, appendFloat)
}

func appendFloat(to []byte, v float64) []byte { return little.AppendUint64(to, math.Float64bits(v)) }

// writeItems stands in for npyio's writer, which is fifty times slower and does not align the data.
func writeItems[T any](path, descr string, shape []int, items []T, encode func([]byte, T) []byte) error {
	return writePacked(path, func(w io.Writer) error {
		if _, err := w.Write(npyHeader(descr, shape)); err != nil {
			return err
		}
		return encodeItems(w, items, encode)
	})
}

func npyHeader(descr string, shape []int) []byte {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': %s, }", descr, tuple(shape))
	header += strings.Repeat(" ", 63-(10+len(header))%64) + "\n"
	return append(little.AppendUint16(append(npy.Magic[:], 1, 0), uint16(len(header))), header...)
}

func encodeItems[T any](w io.Writer, items []T, encode func([]byte, T) []byte) error {
	var buffer []byte
	for i, item := range items {
		if buffer = encode(buffer, item); len(buffer) >= 1<<16 || i == len(items)-1 {
			if _, err := w.Write(buffer); err != nil {
				return err
			}
			buffer = buffer[:0]
		}
	}
	return nil
}

// writePacked is writeWith inside the container that the name calls for, if any.
func writePacked(path string, write func(io.Writer) error) error {
	return atomicfile.WriteWith(path, func(w io.Writer) error {
		switch strings.ToLower(filepath.Ext(path)) {
		case ".gz":
			packed := gzip.NewWriter(w)
			return cmp.Or(write(packed), packed.Close())
		case ".npz":
			archive := zip.NewWriter(w)
			member, err := archive.CreateHeader(&zip.FileHeader{Name: "arr_0.npy"})
			if err != nil {
				return err
			}
			return cmp.Or(write(member), archive.Close())
		}
		return write(w)
	})
}

// WriteLabels saves each sample's label: to a path that ends in .npy or .npz as int64 if all are integers
// and else as strings, and to any other path as a table with the column "label".
func WriteLabels(path string, l Labels) error {
	labels, shape := l.Strings(), []int{len(l.Class)}
	if ext := extension(path); ext != ".npy" && ext != ".npz" {
		return WriteCSV(path, slices.AppendSeq([][]string{{defaultLabel}}, slices.Chunk(labels, 1)))
	}
	integers, longest := true, 1
	for _, label := range labels {
		n, _ := strconv.ParseInt(label, 10, 64)
		integers = integers && strconv.FormatInt(n, 10) == label // 007 is a string
		longest = max(longest, utf8.RuneCountInString(label))
	}
	if integers {
		return writeItems(path, "<i8", shape, labels, func(to []byte, label string) []byte {
			n, _ := strconv.ParseInt(label, 10, 64)
			return little.AppendUint64(to, uint64(n))
		})
	}
	return writeItems(path, "<U"+strconv.Itoa(longest), shape, labels, func(to []byte, label string) []byte {
		for _, c := range label {
			to = little.AppendUint32(to, uint32(c))
		}
		return append(to, make([]byte, 4*(longest-utf8.RuneCountInString(label)))...)
	})
}

// WriteCSV saves rows of cells in the way of [WriteFile], separated by tabs if the path ends in .tsv,
// and gzipped if .gz follows. Text that a spreadsheet would run as a formula gets an apostrophe in
// front, which the readers of labels take off again.
func WriteCSV(path string, rows [][]string) error {
	separator := ","
	if separators[extension(path)] == "\t" {
		separator = "\t"
	}
	return writeRows(path, separator, slices.Values(rows))
}

func writeRows(path, separator string, rows iter.Seq[[]string]) error {
	return writePacked(path, func(w io.Writer) error { return encodeRows(w, separator, rows) })
}

func encodeRows(w io.Writer, separator string, rows iter.Seq[[]string]) error {
	var line []byte
	for cells := range rows {
		line = line[:0]
		for j, cell := range cells {
			if j > 0 {
				line = append(line, separator...)
			}
			line = append(line, escape(cell)...)
		}
		if _, err := w.Write(append(line, '\n')); err != nil {
			return err
		}
	}
	return nil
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
