package spd

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// ErrInput matches, through errors.Is, every error in this module that the caller's data, files or
// settings caused.
var ErrInput = errors.New("bad input")

// Inputf formats an error, as fmt.Errorf does, that also matches ErrInput.
func Inputf(format string, args ...any) error {
	return inputError{fmt.Errorf(format, args...)}
}

type inputError struct{ error }

func (e inputError) Unwrap() []error { return []error{e.error, ErrInput} }

// A Remedy is the part of an error or a warning that says which setting would mend it. It is put in with
// %w and found with errors.As, so that a program can offer the setting in its own terms, as the commands
// do with their flags.
type Remedy struct {
	Text    string // the advice in words, such as "try a shrinkage of 0.1"
	Setting string // in lower case with hyphens, such as "shrinkage" or "label-column"
	Value   string // to give the setting; empty for a switch, or where only the user knows it
}

func (r Remedy) Error() string { return r.Text }

// A MatrixError is the fault of one matrix of a stack. It matches ErrInput.
type MatrixError struct {
	Index int   // counted from 0; the message counts from 1
	Err   error // reads on from "matrix 17"
}

func (e *MatrixError) Error() string { return fmt.Sprintf("matrix %d %v", e.Index+1, e.Err) }

// Unwrap returns Err and ErrInput.
func (e *MatrixError) Unwrap() []error { return []error{e.Err, ErrInput} }

// Renumber makes an error about part of a stack count in the whole stack, where place gives each index of
// the part. It returns any error but a [MatrixError] as it is.
func Renumber(err error, place func(index int) int) error {
	if e, ok := errors.AsType[*MatrixError](err); ok {
		return &MatrixError{place(e.Index), e.Err}
	}
	return err
}

// A Note is what a user should know about a result. It is an error only so that [Explain] can word it.
type Note struct {
	Kind   NoteKind
	Text   string
	Remedy Remedy // zero if there is nothing to do; without a Setting if no setting would do it
}

// A NoteKind says how much a [Note] matters.
type NoteKind string

// The kinds of note.
const (
	Remark    NoteKind = "remark"    // tells what was assumed or left out
	Warning   NoteKind = "warning"   // the result may not be the one that was wanted
	Unsettled NoteKind = "unsettled" // an iteration ended before it had converged
)

// Notef formats a note with no remedy.
func Notef(kind NoteKind, format string, args ...any) Note {
	return Note{Kind: kind, Text: fmt.Sprintf(format, args...)}
}

// Try returns the note with that [Remedy].
func (n Note) Try(text, setting, value string) Note {
	n.Remedy = Remedy{text, setting, value}
	return n
}

func (n Note) Error() string { return strings.TrimSuffix(n.Text+"; "+n.Remedy.Text, "; ") }

// Unwrap returns the Remedy.
func (n Note) Unwrap() error { return n.Remedy }

// Explain gives the text of an error or a note, with each [Remedy] in the words that a program has for its setting.
// Where word returns nothing, the library's words stay.
func Explain(err error, word func(Remedy) string) string {
	text := err.Error()
	for _, r := range remediesIn(err) {
		if at := strings.LastIndex(text, r.Text); at >= 0 && r.Setting != "" {
			text = text[:at] + cmp.Or(word(r), r.Text) + text[at+len(r.Text):]
		}
	}
	return text
}

func remediesIn(err error) (found []Remedy) {
	switch err := err.(type) { //nolint:errorlint // errors.As finds only the first
	case Remedy:
		return []Remedy{err}
	case interface{ Unwrap() error }:
		return remediesIn(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			found = append(found, remediesIn(inner)...)
		}
	}
	return found
}
