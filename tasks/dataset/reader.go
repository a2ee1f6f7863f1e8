package dataset

import (
	"context"
	"fmt"
	"os"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// Header says whether a text table's first row, below any title and comments, names its columns.
type Header int

// By default, a row of words is a header and a row of numbers is not.
const (
	HeaderByContent Header = iota
	HeaderPresent
	HeaderAbsent
)

// A Reader reads files as [ReadTable] and its kin do, but can be told how a table is laid out, and can
// keep within a limit on memory. The zero value is ready to use.
type Reader struct {
	Header    Header
	Separator rune // of cells; a space stands for any run of them. By default it is told from the content.
	// LabelColumn and Drop, the columns to leave out, are names in any case, or else numbers from 1.
	LabelColumn string
	Drop        []string
	// DropIfPresent lets a table lack columns of Drop, as one of two tables may, and notes each that it lacks.
	DropIfPresent bool
	// Infinite lets the text of a named matrix hold infinities, as one of penalties may.
	Infinite bool

	// Variables, if it is not nil, puts matrices, epochs and weights that have names in one order. Samples does so
	// for a table, and the labels and weights that are read after it.
	Variables *Variables
	Samples   *Samples

	// Note, if it is not nil, is told what the reader assumed, changed or left out. A note may hold an
	// [spd.Remedy].
	Note func(note spd.Note)
	// Admit, if it is not nil, is asked before memory is taken, and an error from it ends the reading. It
	// gets an estimate of the bytes that reading needs, the result included.
	// Where the size is not known ahead, as for text in a pipe, it is asked again as the data grow.
	Admit func(bytes float64) error
}

// The remedies that the settings of a Reader offer.
var (
	sayHeader   = fault.Remedy{Text: "say that there is one", Setting: "header"}
	sayNoHeader = fault.Remedy{Text: "say that there is no header", Setting: "no-header"}
)

func dropColumns(names string) fault.Remedy {
	return fault.Remedy{Text: "have the reader drop " + names, Setting: "drop", Value: names}
}

func takeLabelsFrom(name string) fault.Remedy {
	return fault.Remedy{Text: "make it the label column", Setting: "label-column", Value: name}
}

// Array is [Reader.Array].
func (r Reader) Array(path string) (Array, error) {
	return read(r, path, dataKeys, func(s source) (Array, error) { return s.array(anyShape) })
}

// Matrices is [ReadMatrices].
func (r Reader) Matrices(path string) (batch.Matrices, error) {
	return read(r, path, dataKeys, source.matrices)
}

// Table is [ReadTable].
func (r Reader) Table(path string) (Table, error) {
	return read(r, path, dataKeys, source.table)
}

// Labels is [ReadLabels] for n samples, or for any number if n is 0. Labels often come beside a table
// of another layout, so the Separator counts only if the file has it, and HeaderPresent only if there
// would be one label too many.
func (r Reader) Labels(path string, n int) (Labels, error) {
	return read(r, path, labelKeys, func(s source) (Labels, error) { return s.labelsFor(n) })
}

// Image is [ReadImage].
func (r Reader) Image(path string) (pixels *mat.Dense, err error) {
	err = withFile(path, func(f *os.File, _ int64) error {
		pixels, err = r.decodeImage(f, 0)
		return err
	})
	return pixels, err
}

func (r Reader) notef(format string, args ...any) {
	r.advise(fault.Remedy{}, format, args...)
}

func (r Reader) advise(remedy fault.Remedy, format string, args ...any) {
	if r.Note != nil {
		r.Note(fault.Note{Kind: fault.Remark, Text: fmt.Sprintf(format, args...), Remedy: remedy})
	}
}

func (r Reader) admit(bytes float64) error {
	if r.Samples != nil {
		bytes += r.Samples.bytes
	}
	if r.Admit == nil {
		return memory.Check(context.Background(), bytes, 0)
	}
	return r.Admit(bytes)
}
