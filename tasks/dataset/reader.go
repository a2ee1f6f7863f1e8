package dataset

import (
	"context"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset/internal/sheet"
	"github.com/spdopt/spdopt/tasks/dataset/internal/source"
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

// Variables keeps several files in one order: that of Names, or else of the first file that names its variables. A
// file that names others is refused. See [Reader.Variables].
type Variables struct{ Names []string }

// Samples keeps the files about one set of samples in one order, by a column that names the samples, such as "id" or
// the index of pandas. Labels and weights take the order of the table. Beside data without names they must agree with
// each other. The zero value is ready to use. See [Reader.Samples].
type Samples sheet.Samples

// The arrays taken from a .npz file of several when the path names none.
var (
	dataKeys  = []string{"x", "data"}
	labelKeys = []string{"y", "labels", "label"}
)

// An input is an opened file, and how to read it.
type input struct {
	source.File
	sheet.Settings
}

// read opens a file and decodes it by as.
func read[T any](r Reader, path string, keys []string, as func(input) (T, error)) (value T, err error) {
	err = source.Open(path, keys, func(f source.File) error {
		value, err = as(input{f, r.settings(path)})
		return err
	})
	return value, err
}

// settings puts the path before every note.
func (r Reader) settings(path string) sheet.Settings {
	s := sheet.Settings{
		Header:        sheet.Header(r.Header),
		Separator:     r.Separator,
		LabelColumn:   r.LabelColumn,
		Drop:          r.Drop,
		DropIfPresent: r.DropIfPresent,
		Infinite:      r.Infinite,
		Variables:     (*sheet.Variables)(r.Variables),
		Samples:       (*sheet.Samples)(r.Samples),
		Admit:         r.admit,
	}
	if r.Note != nil {
		s.Note = func(note fault.Note) {
			note.Text = path + ": " + note.Text
			r.Note(note)
		}
	}
	return s
}

// admit counts the names of the samples too, which stay in memory from file to file.
func (r Reader) admit(bytes float64) error {
	bytes += (*sheet.Samples)(r.Samples).Bytes()
	if r.Admit == nil {
		return memory.Admit(context.Background(), bytes, nil)
	}
	return r.Admit(bytes)
}
