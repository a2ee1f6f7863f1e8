// Package sheet finds the table in a text file as spreadsheets, pandas and R save it.
//
// It judges the separator, the header and the role of each column from a sample at the top, and then reads all the rows
// in one pass. An error reads on from the file's name.
package sheet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/internal/cell"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
)

// Header is dataset.Header.
type Header int

// What the user says of the first row.
const (
	HeaderByContent Header = iota
	HeaderPresent
	HeaderAbsent
)

// Settings are those of dataset.Reader. Admit is never nil.
type Settings struct {
	Header        Header
	Separator     rune
	LabelColumn   string
	Drop          []string
	DropIfPresent bool
	Infinite      bool
	Variables     *Variables
	Samples       *Samples
	Note          func(fault.Note)
	Admit         func(bytes float64) error

	mayLackSeparator bool // the Separator may be meant for another file
	wordsAreNames    bool // a column of words names the rows, and is no fault
}

// SayHeader advises to declare a header.
var SayHeader = fault.Remedy{Text: "say that there is one", Setting: "header"}

var sayNoHeader = fault.Remedy{Text: "say that there is no header", Setting: "no-header"}

// DropColumns advises to leave out the columns of a list between commas.
func DropColumns(names string) fault.Remedy {
	return fault.Remedy{Text: "have the reader drop " + names, Setting: "drop", Value: names}
}

func takeLabelsFrom(name string) fault.Remedy {
	return fault.Remedy{Text: "make it the label column", Setting: "label-column", Value: name}
}

// Tell passes notes on, if anyone listens.
func (s Settings) Tell(notes ...fault.Note) {
	if s.Note == nil {
		return
	}
	for _, note := range notes {
		s.Note(note)
	}
}

// Notef tells what the reader assumed, changed or left out.
func (s Settings) Notef(format string, args ...any) { s.advise(fault.Remedy{}, format, args...) }

func (s Settings) advise(remedy fault.Remedy, format string, args ...any) {
	s.Tell(fault.Note{Kind: fault.Remark, Text: fmt.Sprintf(format, args...), Remedy: remedy})
}

// LabelName is the name or number of the column of labels.
func (s Settings) LabelName() string {
	return cmp.Or(strings.TrimSpace(s.LabelColumn), cell.LabelHeader)
}

// KeptColumns lists the columns of an array that Drop does not number.
func (s Settings) KeptColumns(width int) ([]int, error) {
	if width > memory.MaxDim {
		return nil, tooWide(width)
	}
	kept, err := s.kept(nil, width)
	if err == nil && width > 0 && len(kept) == 0 {
		err = errAllLeftOut
	}
	return kept, err
}

var errAllLeftOut = errors.New("has no columns besides those left out")

// kept lists the columns that Drop does not name.
func (s Settings) kept(header []string, width int) ([]int, error) {
	dropped, err := s.dropped(header, width)
	return slices.DeleteFunc(num.Sequence(0, width), layout{unused: dropped}.leavesOut), err
}
