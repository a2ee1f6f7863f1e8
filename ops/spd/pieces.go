package spd

import (
	"cmp"
	"context"
	"math"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/pieces"
	"github.com/spdopt/spdopt/ops/batch"
)

// isLarge also holds for a lesser stack that lies outside memory, such as one class of a large one.
func (x Matrices) isLarge() bool {
	n, d := x.Len(), x.forms.Rows
	return pieces.IsLarge(n, d) || x.read != nil && n > max(pieces.FewMatrices, 2*pieces.Length(d))
}

func (x Matrices) meanMemory() float64 {
	inHand, d := x.Len(), x.forms.Rows
	if x.isLarge() {
		inHand = pieces.Length(d) + pieces.SampleLength(x.Len(), d)
	}
	return pieces.MeanMemory(inHand, d)
}

// Outside returns n real matrices of size d that lie outside memory, as in a file. The function read sets dst to the
// listed ones, and is called for a piece at a time, from several goroutines. Means, distances to other matrices and the
// estimators then hold only pieces. The stack's Forms have no Data until [Matrices.Whole].
func Outside(n, d int, read func(dst batch.Matrices, index []int) error) Matrices {
	return Matrices{forms: batch.Matrices{N: n, Rows: d, Cols: d}, read: read}
}

func (x Matrices) inPieces() bool {
	return x.read != nil || pieces.IsLarge(x.Len(), x.forms.Rows) && checkShape(x.forms) == nil
}

func (x Matrices) readInto(dst batch.Matrices, index []int) error {
	if x.read != nil {
		return x.read(dst, index)
	}
	for to, from := range index {
		copy(dst.At(to), x.forms.At(from))
	}
	return nil
}

// Pieces calls f on the forms, a run of them at a time and in order, with the index of the run's first. A stack that is
// small and in memory is one piece. A piece is good only during the call, and f's errors about one of its matrices come
// back counting in the whole.
func (x Matrices) Pieces(ctx context.Context, f func(from int, piece batch.Matrices) error) error {
	if !x.inPieces() {
		return f(0, x.forms)
	}
	length := min(x.Len(), pieces.Length(x.forms.Rows))
	var buffer batch.Matrices
	if x.read != nil {
		buffer = batch.New(length, x.forms.Rows, x.forms.Rows)
	}

	for from := 0; from < x.Len(); from += length {
		piece, err := x.piece(buffer, from, min(from+length, x.Len()))
		if err != nil {
			return err
		}
		if err := cmp.Or(ctx.Err(), f(from, piece)); err != nil {
			return fault.Renumber(err, func(i int) int { return from + i })
		}
	}
	return nil
}

// Whole returns the stack in memory, if there is room.
func (x Matrices) Whole(ctx context.Context) (Matrices, error) {
	if x.read == nil {
		return x, nil
	}
	if err := memory.Admit(ctx, memory.Matrices(x.Len(), x.forms.Rows), nil); err != nil {
		return x, err
	}
	forms := batch.New(x.Len(), x.forms.Rows, x.forms.Rows)
	return x.With(forms), x.Pieces(ctx, func(from int, piece batch.Matrices) error {
		copy(forms.Data[from*len(piece.At(0)):], piece.Data)
		return nil
	})
}

// Select returns the listed matrices. From a large stack they are not copied.
func (x Matrices) Select(index []int) Matrices {
	if !x.inPieces() {
		return x.With(x.forms.Take(index))
	}
	some := Outside(len(index), x.forms.Rows, func(dst batch.Matrices, places []int) error {
		return x.readInto(dst, at(index, places))
	})
	some.hermitian = x.hermitian
	return some
}

// piece views a run of the forms, or reads it into the buffer.
func (x Matrices) piece(buffer batch.Matrices, from, to int) (batch.Matrices, error) {
	if x.read == nil {
		return x.forms.Slice(from, to), nil
	}
	piece := buffer.Slice(0, to-from)
	return piece, x.read(piece, num.Sequence(from, to))
}

// Map returns the forms of size d that f makes of the stack's. It is given their indices, and may return the piece
// itself. For a large stack it runs whenever a piece is read, and so must be safe for concurrent use.
func (x Matrices) Map(d int, f func(piece batch.Matrices, index []int) (batch.Matrices, error)) (Matrices, error) {
	if !x.inPieces() {
		forms, err := f(x.forms, num.Sequence(0, x.Len()))
		return x.With(forms), err
	}

	mapped := Outside(x.Len(), d, func(dst batch.Matrices, index []int) error {
		piece := batch.New(len(index), x.forms.Rows, x.forms.Rows)
		if err := x.readInto(piece, index); err != nil {
			return err
		}
		piece, err := f(piece, index)
		copy(dst.Data, piece.Data)
		return renumbered(err, index)
	})
	mapped.hermitian = x.hermitian
	return mapped, nil
}

// head returns the first matrix's form.
func (x Matrices) head() (batch.Matrices, error) {
	first := batch.New(1, x.forms.Rows, x.forms.Cols)
	return first, x.readInto(first, []int{0})
}

// at returns the listed values, or nil if there are none to pick from.
func at[T any](values []T, index []int) (some []T) {
	for k := 0; values != nil && k < len(index); k++ {
		some = append(some, values[index[k]])
	}
	return some
}

// spread returns k ascending indices below n, one from each of k equal stretches. Its place there moves by the golden
// ratio, so as not to keep step with any period in the data.
func spread(k, n int) []int {
	index := make([]int, k)
	for i := range index {
		from, to := i*n/k, (i+1)*n/k
		index[i] = from + int(math.Mod(float64(i)*math.Phi, 1)*float64(to-from))
	}
	return index
}
