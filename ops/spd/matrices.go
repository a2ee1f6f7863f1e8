package spd

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/advice"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/pieces"
	"github.com/spdopt/spdopt/ops/batch"
)

// Matrices is a stack as its user has it: real or complex, in memory or [Outside]. It holds complex matrices as their
// real forms, which have twice the size and every eigenvalue twice, and its methods give their results in the user's
// terms. They also return the notes that the commands print.
type Matrices struct {
	forms     batch.Matrices
	hermitian bool
	read      func(dst batch.Matrices, index []int) error // if they lie outside memory
}

// Of views real matrices, or if hermitian is set the real forms that [Hermitian.Real] makes.
func Of(forms batch.Matrices, hermitian bool) Matrices {
	return Matrices{forms: forms, hermitian: hermitian}
}

// Forms returns the real matrices, or the real forms of the complex ones.
func (x Matrices) Forms() batch.Matrices { return x.forms }

// IsHermitian reports whether the matrices are complex.
func (x Matrices) IsHermitian() bool { return x.hermitian }

// With returns other forms as matrices of the same kind.
func (x Matrices) With(forms batch.Matrices) Matrices { return Of(forms, x.hermitian) }

// Len returns the number of matrices.
func (x Matrices) Len() int { return x.forms.N }

// Size returns the number of rows of each.
func (x Matrices) Size() int { return x.Own(x.forms.Rows) }

// Own turns a count or an index of the forms' rows into one of the matrices' own.
func (x Matrices) Own(rows int) int { return int(x.share() * float64(rows)) }

// ownDistance turns a distance between forms into that between their matrices.
func (x Matrices) ownDistance(distance float64) float64 { return math.Sqrt(x.share()) * distance }

// share is the matrices' part of their forms' size, and of the squared distances between those.
func (x Matrices) share() float64 {
	if x.hermitian {
		return 0.5
	}
	return 1
}

// Complex returns real matrices as complex ones, to go with others that are.
func (x Matrices) Complex() Matrices {
	if x.hermitian {
		return x
	}
	x, _ = x.Map(2*x.forms.Rows, func(piece batch.Matrices, _ []int) (batch.Matrices, error) {
		forms := batch.New(piece.N, 2*piece.Rows, 2*piece.Cols)
		for k, v := range piece.Data {
			block := forms.Data[blockOf(k, piece.Cols):]
			block[0], block[2*piece.Cols+1] = v, v
		}
		return forms, nil
	})
	x.hermitian = true
	return x
}

// admit is the function admit, with the limit on the matrices' own size.
func (x Matrices) admit(ctx context.Context, need float64) error {
	return cmp.Or(x.checkShape(), memory.Admit(ctx, need, x.forms.Data))
}

func (x Matrices) checkShape() error {
	if x.read != nil && x.Len() > 0 && x.Size() > 0 {
		return checkSize(x.Size())
	}
	return cmp.Or(checkSize(x.Size()), checkShape(x.forms))
}

// alike makes two stacks complex if either is, and checks that their matrices have one size.
func alike(x, y Matrices) (_, _ Matrices, err error) {
	if x.Size() != y.Size() {
		return x, y, fault.Inputf("the matrices differ in size: %d×%[1]d and %d×%[2]d", x.Size(), y.Size())
	}
	if x.hermitian != y.hermitian {
		x, y = x.Complex(), y.Complex()
	}
	return x, y, cmp.Or(x.checkShape(), y.checkShape())
}

// Shrink is the function [Shrink]. It warns if that drowns a channel.
func (x Matrices) Shrink(ctx context.Context, amount float64) (Matrices, []fault.Note, error) {
	if amount == 0 {
		return x, nil, x.checkShape()
	}
	if err := x.admit(ctx, pieces.CopyMemory(x.Len(), x.forms.Rows)); err != nil {
		return x, nil, err
	}

	// A large stack is shrunk only when it is read, so its first matrix shows any fault of the amount now.
	first, err := x.head()
	if err != nil {
		return x, nil, err
	}
	if _, err := Shrink(first, amount); err != nil {
		return x, nil, err
	}

	variances := make([]float64, x.Size())
	for j := range first.Rows {
		variances[x.Own(j)] = first.Data[j*first.Rows+j]
	}
	leaveOut := fault.Remedy{Text: "leave out the shrinkage", Setting: "shrinkage", Value: "0"}

	shrunk, err := x.Map(first.Rows, func(piece batch.Matrices, _ []int) (batch.Matrices, error) {
		return Shrink(piece, amount)
	})
	return shrunk, advice.Swamping(variances, amount, leaveOut), err
}

// Removal tells that a subspace of the forms leaves something out, if it does.
func (x Matrices) Removal(s Subspace) []fault.Note {
	n, unit := x.Own(s.Removed()), "dimensions"
	switch n {
	case 0:
		return nil
	case 1:
		unit = "dimension"
	}
	const text = "the matrices share a null space of %d %s, as after an average reference; it is projected out"
	return []fault.Note{fault.Notef(fault.Remark, text, n, unit)}
}

// Distances is the function [Distances].
func (x Matrices) Distances(ctx context.Context, metric Metric, y Matrices) (*mat.Dense, []fault.Note, error) {
	x, y, err := alike(x, y)
	if err != nil {
		return nil, nil, err
	}
	if y, err = y.Whole(ctx); err != nil {
		return nil, nil, err
	}
	if x.inPieces() && y.Len() <= pieces.Length(y.forms.Rows) { // as beside the means of some classes
		return x.distancesInPieces(ctx, metric, y)
	}

	if x, err = x.Whole(ctx); err != nil {
		return nil, nil, err
	}
	all, space, err := distances(ctx, metric, x.forms, y.forms)
	if blames(err, 1) {
		return nil, nil, fmt.Errorf("of the second stack, %w", err)
	}
	if err != nil {
		return nil, nil, err
	}
	floats.Scale(x.ownDistance(1), all.RawMatrix().Data)
	return all, x.Removal(space), nil
}

func (x Matrices) distancesInPieces(ctx context.Context, metric Metric, y Matrices) (*mat.Dense, []fault.Note, error) {
	if err := memory.Admit(ctx, memory.Table(x.Len(), y.Len()), nil); err != nil {
		return nil, nil, err
	}

	all := mat.NewDense(x.Len(), y.Len(), nil)
	var notes []fault.Note
	err := x.Pieces(ctx, func(from int, piece batch.Matrices) error {
		some, space, err := distances(ctx, metric, piece, y.forms)
		if blames(err, 1) { // as text only, or Pieces would count the matrix among those of x
			return fault.Inputf("of the second stack, %v", err)
		}
		if err != nil {
			return err
		}

		rows := all.RawMatrix().Data[from*y.Len():][:piece.N*y.Len()]
		floats.ScaleTo(rows, x.ownDistance(1), some.RawMatrix().Data)
		notes = advice.Distinct(notes, x.Removal(space))
		return nil
	})
	return all, notes, err
}
