package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// TableFlags say how a table is laid out. Every command that reads data embeds them, and the readers of
// its [Env] then obey them.
type TableFlags struct {
	Header    *bool     `group:"Table flags:" negatable:"" help:"The first row names the columns, even by numbers; or it is data. Default: words are a header."`
	Separator separator `group:"Table flags:" aliases:"sep,delimiter" placeholder:"CHAR" help:"What parts the cells: a character, tab or space. Default: told from the content."`
	Drop      []string  `group:"Table flags:" aliases:"drop-columns,exclude" placeholder:"COLUMN" help:"Columns to leave out, by name or by number from 1."`
}

// AfterApply is called by kong.
func (f *TableFlags) AfterApply(env *Env, parsed *kong.Context) error {
	env.layout = dataset.Reader{Separator: rune(f.Separator), Drop: f.Drop}
	switch {
	case f.Header == nil:
	case *f.Header:
		env.layout.Header = dataset.HeaderPresent
	default:
		env.layout.Header = dataset.HeaderAbsent
	}

	// Of two tables, either may be the one that has a column to leave out.
	env.layout.DropIfPresent = slices.ContainsFunc(parsed.Flags(), func(flag *kong.Flag) bool {
		return (flag.Name == "test-data" || flag.Name == "weights") && !flag.Target.IsZero()
	})
	return nil
}

func (f TableFlags) given() bool { return f.Header != nil || f.Separator != 0 || f.Drop != nil }

type separator rune

func (s separator) MarshalText() ([]byte, error) { return []byte(string(s)), nil }

func (s *separator) UnmarshalText(text []byte) error {
	signs := map[string]rune{"tab": '\t', `\t`: '\t', "space": ' ', "comma": ',', "semicolon": ';'}
	sign, named := signs[strings.ToLower(string(text))]
	if !named {
		if utf8.RuneCount(text) != 1 {
			return fmt.Errorf("%q is not one character, tab or space", text)
		}
		sign, _ = utf8.DecodeRune(text)
	}
	*s = separator(sign)
	return nil
}

// Reader returns a reader that obeys the table flags and --max-memory, and prints its notes. It matches the names of
// variables among all files of the run, and those of samples to the data that were read last.
func (e *Env) Reader() dataset.Reader {
	r := e.layout
	r.Variables, r.Samples = &e.variables, &e.samples
	r.Note = func(note fault.Note) { e.Notef("%v", note) }
	r.Admit = func(reading float64) error { return memory.Admit(e.Context, reading, nil) }
	return r
}

// dataReader is Reader for a file of new samples.
func (e *Env) dataReader() dataset.Reader {
	e.samples = dataset.Samples{}
	return e.Reader()
}

// ReadStack reads real or complex matrices.
func (e *Env) ReadStack(path string) (spd.Matrices, error) { return e.held(e.dataReader().Stack(path)) }

// OpenStack is ReadStack for work that passes over a large file in pieces.
func (e *Env) OpenStack(path string) (spd.Matrices, error) {
	return e.held(e.dataReader().OpenStack(path))
}

// ReadShrunk is [Env.OpenStack] with a shrinkage.
func (e *Env) ReadShrunk(path string, shrinkage float64) (spd.Matrices, error) {
	x, err := e.OpenStack(path)
	if err != nil {
		return x, err
	}
	x, notes, err := x.Shrink(e.Context, shrinkage)
	e.Tell(path, notes...)
	return x, About(path, err)
}

// held enters a stack in the ledger.
func (e *Env) held(x spd.Matrices, err error) (spd.Matrices, error) {
	e.ledger.Held += memory.Table(len(x.Forms().Data), 1)
	return x, err
}

// ReadEpochs reads an array of shape (epochs, channels, samples), or one epoch. A complex sample is two columns.
func (e *Env) ReadEpochs(path string, transposed bool) (x batch.Matrices, isComplex bool, err error) {
	a, isComplex, err := e.dataReader().Epochs(path, transposed)
	switch shape := a.Shape; {
	case err != nil:
		return x, false, err
	case len(shape) == 2:
		return batch.Of(a.Data, 1, shape[0], shape[1]), isComplex, nil
	case len(shape) == 3:
		return batch.Of(a.Data, shape[0], shape[1], shape[2]), isComplex, nil
	}
	return x, false, fault.Inputf("%s: has shape %v, but epochs need (epochs, channels, samples)", path, a.Shape)
}

// ReadTable reads a table.
func (e *Env) ReadTable(path, labelColumn string) (dataset.Table, error) {
	r := e.dataReader()
	r.LabelColumn = labelColumn
	table, err := r.Table(path)
	if err == nil {
		e.ledger.Held += memory.Table(cap(table.Rows.RawMatrix().Data)+cap(table.Labels.Class), 1)
	}
	return table, err
}

// ReadLabels reads a label for each of n samples, or any number of them if n is 0.
func (e *Env) ReadLabels(path string, n int) (dataset.Labels, error) {
	labels, err := e.Reader().Labels(path, n)
	if err != nil {
		return labels, err
	}
	return labels, e.Hold(24 * float64(len(labels.Class))) // as classes and as strings
}

// LabelsOf returns the labels of the n samples of a data file: those of the file named, or else its own.
func (e *Env) LabelsOf(data, file string, own dataset.Labels, n int) (dataset.Labels, error) {
	isLabels := func(key string) bool { return slices.Contains([]string{"y", "labels", "label"}, strings.ToLower(key)) }
	if file == "" && slices.ContainsFunc(Describe(data).Keys, isLabels) {
		file = data
	}
	if file == "" {
		return own, nil
	}
	return e.ReadLabels(file, n)
}

// Describe reads a file's header, unless it is a pipe, which can be read only once. Any fault of the file
// is left to its reader.
func Describe(path string) (info dataset.Info) {
	if file, err := os.Stat(path); err != nil || file.Mode().IsRegular() {
		info, _ = dataset.Describe(path)
	}
	return info
}

// MatchColumns gives a test table the columns of the training table, in the same order.
func MatchColumns(test, train dataset.Table) (dataset.Table, error) {
	matched, err := test.Reorder(train.Columns)
	_, mendable := errors.AsType[fault.Remedy](err)
	if got, want := test.Rows.RawMatrix().Cols, train.Rows.RawMatrix().Cols; got != want && !mendable {
		return test, fault.Inputf("the table has %d features, but the training table has %d", got, want)
	}
	return matched, err
}

// About names the data that an error is about.
func About(name string, err error) error {
	if err == nil || name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}
