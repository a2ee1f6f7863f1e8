// Package fault has the errors and notes that tell a user what is wrong, and which setting would mend it.
package fault

import (
	"errors"
	"fmt"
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
