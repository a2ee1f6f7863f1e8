package spd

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
