package dataset

import (
	"github.com/spdopt/spdopt/internal/export"
	"github.com/spdopt/spdopt/ops/spd"
)

// WriteArray saves the array in the format that its name promises: a matrix, or a stack of one, as text for .csv, .tsv
// and .txt, and else as float64 in NumPy's format. Under .npz it is the array arr_0 of an archive, and .gz compresses.
//
// Like the other writers it creates the folder, and replaces a file only once the new one is whole.
func WriteArray(path string, a Array) error { return export.Array(path, a.Data, a.Shape...) }

// WriteStack saves real or complex matrices with the shape (n, d, d), or if single is set, one with the shape (d, d).
func WriteStack(path string, x spd.Matrices, single bool) error {
	shape := []int{x.Len(), x.Size(), x.Size()}
	if single {
		shape = shape[1:]
	}
	if x.IsHermitian() {
		return export.Complex(path, spd.HermitianOf(x.Forms()).Data, shape...)
	}
	return export.Array(path, x.Forms().Data, shape...)
}

// WriteLabels saves each sample's label: to a path that ends in .npy or .npz as int64 if all are integers
// and else as strings, and to any other path as a table with the column "label". There, text that a spreadsheet would
// run as a formula gets an apostrophe in front, which the readers take off again.
func WriteLabels(path string, l Labels) error { return export.Labels(path, l.Strings()) }
