// Package export saves a result in the format that its file's name promises, in the way of [atomicfile.Write].
//
// Names that end in .csv, .tsv and .txt are text, and others are .npy. Under .npz that is the array arr_0 of an
// archive, and .gz after any name compresses it.
package export

import (
	"archive/zip"
	"cmp"
	"compress/gzip"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/atomicfile"
	"github.com/spdopt/spdopt/internal/cell"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/npy"
)

// extension gives that of a file's content, in lower case: .csv for M.csv and M.CSV.gz alike.
func extension(path string) string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz"))
}

var separators = map[string]string{".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": " "}

// unwritten are the formats that users may ask for, and would not get.
var unwritten = strings.Fields(`.mat .h5 .hdf5 .nc .pt .pth .pkl .pickle .joblib .rds .rdata .safetensors .parquet
	.feather .arrow .xls .xlsx .ods .json .xml .yaml .html .md .png .jpg .jpeg .svg .pdf .zip .tar .bz2 .xz .zst`)

// IsText reports whether [Array] would save text under this name.
func IsText(path string) bool { return separators[extension(path)] != "" }

// CheckName refuses a name that promises a format other than ours.
func CheckName(path string) error {
	if slices.Contains(unwritten, extension(path)) {
		return fault.Inputf("%s: cannot be saved as %s; end the name in .npy, .npz or .csv", path, extension(path))
	}
	return nil
}

// CheckStackName refuses a name that promises text for several matrices.
func CheckStackName(path string) error {
	if IsText(path) {
		return fault.Inputf("%s: a stack of matrices is not a table; save it as .npy", path)
	}
	return nil
}

// CheckComplexName refuses a name under which complex numbers cannot be saved.
func CheckComplexName(path string) error {
	if IsText(path) || CheckName(path) != nil {
		return fault.Inputf("%s: complex numbers are saved as .npy or .npz", path)
	}
	return nil
}

// Array saves real numbers. As text they must be a list, a matrix, or a stack of one.
func Array(path string, data []float64, shape ...int) error {
	if err := cmp.Or(CheckName(path), npy.CheckLength(shape, 8, len(data))); err != nil {
		return err
	}
	if !IsText(path) {
		return writeItems(path, npy.Float64, shape, data, npy.AppendFloat)
	}

	width := 1
	switch axes := len(shape); {
	case axes > 3 || axes == 3 && shape[0] != 1:
		return CheckStackName(path)
	case axes > 1:
		width = max(1, shape[axes-1])
	}
	return writeTable(path, data, width, nil, nil)
}

// Complex saves complex numbers.
func Complex(path string, data []complex128, shape ...int) error {
	if err := cmp.Or(npy.CheckLength(shape, 16, len(data)), CheckComplexName(path)); err != nil {
		return err
	}
	return writeItems(path, npy.Complex128, shape, data, npy.AppendComplex)
}

// Labels saves a label for each sample: to .npy or .npz as int64 if all are integers and else as strings, and under any
// other name as a table with one column.
func Labels(path string, labels []string) error {
	if ext := extension(path); ext != ".npy" && ext != ".npz" {
		return CSV(path, slices.AppendSeq([][]string{{cell.LabelHeader}}, slices.Chunk(labels, 1)))
	}

	integers := make([]int64, 0, len(labels))
	longest := 1
	for _, label := range labels {
		if n, _ := strconv.ParseInt(label, 10, 64); strconv.FormatInt(n, 10) == label { // 007 is a string
			integers = append(integers, n)
		}
		longest = max(longest, utf8.RuneCountInString(label))
	}

	shape := []int{len(labels)}
	if len(integers) == len(labels) {
		return writeItems(path, npy.Int64, shape, integers, npy.AppendInt)
	}
	descr, encode := npy.Strings(longest)
	return writeItems(path, descr, shape, labels, encode)
}

// Rows saves a table of n rows, in which each two columns are a number's parts if it is complex. It gets them from
// produce, which hands emit some at a time. If that fails, nothing is saved and its error is returned.
func Rows(path string, n, width int, isComplex bool, produce func(emit func(*mat.Dense) error) error) error {
	descr, errName := npy.Float64, CheckName(path)
	if isComplex {
		descr, errName = npy.Complex128, cmp.Or(errName, CheckComplexName(path))
	}
	if errName != nil {
		return errName
	}

	var errProduce, errWrite error
	err := writePacked(path, func(w io.Writer) error {
		if !IsText(path) {
			errWrite = npy.WriteHeader(w, descr, []int{n, width})
		}
		errProduce = produce(func(rows *mat.Dense) error {
			if errWrite == nil {
				errWrite = appendRows(w, path, rows.RawMatrix())
			}
			return errWrite
		})
		return cmp.Or(errWrite, errProduce)
	})
	if errProduce != nil && errWrite == nil { // which is no fault of the file's
		return errProduce
	}
	return err
}

func appendRows(w io.Writer, path string, rows blas64.General) error {
	if IsText(path) {
		return encodeRows(w, separators[extension(path)], tableRows(rows.Data, rows.Cols, nil, nil))
	}
	return npy.WriteItems(w, rows.Data, npy.AppendFloat)
}

func writeItems[T any](path, descr string, shape []int, items []T, encode func([]byte, T) []byte) error {
	return writePacked(path, func(w io.Writer) error {
		if err := npy.WriteHeader(w, descr, shape); err != nil {
			return err
		}
		return npy.WriteItems(w, items, encode)
	})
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
