package spd

import (
	"context"
	"errors"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
)

var (
	// ErrInput matches, through errors.Is, every error in this module that the caller's data, files or settings caused.
	ErrInput = fault.ErrInput

	// ErrMemory matches the refusal of work that would need too much memory. Such an error matches ErrInput too.
	ErrMemory = memory.ErrTooMuch
)

// A Note is what a user should know about a result. It has a Kind, a Text and perhaps a Remedy.
type Note = fault.Note

// The kinds of [Note].
const (
	Remark    = fault.Remark    // tells what was assumed or left out
	Warning   = fault.Warning   // the result may not be the one that was wanted
	Unsettled = fault.Unsettled // an iteration ended before it had converged
)

// A Remedy is the part of an error or a [Note] that says what would mend it: advice as Text, and perhaps a Setting
// with its Value. Find it with errors.As.
type Remedy = fault.Remedy

// Explain gives the text of an error or a note, with each [Remedy] in the words that your program has for its setting.
// Where word returns nothing, the library's words stay.
func Explain(err error, word func(Remedy) string) string { return fault.Explain(err, word) }

// Bytes is an amount of memory.
type Bytes = memory.Bytes

// WithMaxMemory returns a context under which this module refuses work that is estimated to need more, its data
// included. The process's own limits hold in any case.
func WithMaxMemory(ctx context.Context, limit Bytes) context.Context {
	return memory.WithLimit(ctx, limit)
}

func isMatrixError(err error) bool {
	_, ok := errors.AsType[*fault.MatrixError](err)
	return ok
}

// renumbered makes an error about the listed matrices of a stack count in the whole of it.
func renumbered(err error, index []int) error {
	return fault.Renumber(err, func(i int) int { return index[i] })
}
