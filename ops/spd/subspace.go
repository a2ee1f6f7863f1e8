package spd

import (
	"cmp"
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

// A Subspace is what is left of the channels once a null space is taken out, such as the one that an
// average reference or a removed component gives every covariance of a recording. The zero value is the
// whole space.
type Subspace struct {
	// Basis is one d×r matrix Q with orthonormal columns. Within the subspace, a matrix X is Q'XQ.
	Basis batch.Matrices
}

// Reduce projects out the null space that all matrices of x share, whatever their channels' units. If they
// share none, it returns x itself and the zero Subspace. Like [Validate], it refuses a matrix that is not
// positive definite even then.
func Reduce(ctx context.Context, x batch.Matrices) (batch.Matrices, Subspace, error) {
	err := validate(ctx, x)
	if err == nil {
		return x, Subspace{}, nil
	}
	reduced, s, err := reduceAfter(ctx, err, x)
	if err != nil {
		return x, s, err
	}
	return reduced[0], s, nil
}

// Reduce is the function [Reduce], but only finds the subspace.
func (x Matrices) Reduce(ctx context.Context) (Subspace, error) {
	if !x.inPieces() {
		_, s, err := Reduce(ctx, x.forms)
		return s, err
	}
	all := func(visit func(batch.Matrices) error) error {
		return x.Pieces(ctx, func(_ int, piece batch.Matrices) error { return visit(piece) })
	}
	validateIn := func(s Subspace) error {
		return all(func(piece batch.Matrices) error {
			_, err := s.Project(ctx, piece)
			return err
		})
	}

	flaw := validateIn(Subspace{})
	if !isMatrixError(flaw) {
		return Subspace{}, flaw
	}
	s, err := sharedSubspace(all, x.forms.Rows, flaw)
	if err != nil {
		return Subspace{}, err
	}
	if err := validateIn(s); err != nil {
		return Subspace{}, err
	}
	return s, nil
}

// A pass visits some stacks in turn, until that fails.
type pass func(visit func(batch.Matrices) error) error

// sharedSubspace returns the flaw if the matrices share no null space.
func sharedSubspace(all pass, d int, flaw error) (Subspace, error) {
	null, err := sharedNullSpace(all, d)
	if null == nil {
		return Subspace{}, cmp.Or(err, flaw)
	}
	return Subspace{null.complement()}, nil
}

// reduceAfter is Reduce for stacks that together failed validation with that flaw.
func reduceAfter(ctx context.Context, flaw error, stacks ...batch.Matrices) ([]batch.Matrices, Subspace, error) {
	for _, x := range stacks {
		if checkShape(x) != nil || checkSameSize(x, stacks[0]) != nil || ctx.Err() != nil {
			return nil, Subspace{}, flaw
		}
	}

	all := func(visit func(batch.Matrices) error) error {
		for i, x := range stacks {
			if err := visit(x); err != nil {
				return inStack(i, err)
			}
		}
		return nil
	}
	s, err := sharedSubspace(all, stacks[0].Rows, flaw)
	if err != nil {
		return nil, s, err
	}

	reduced := make([]batch.Matrices, len(stacks))
	for i, x := range stacks {
		if reduced[i], err = s.Project(ctx, x); err != nil {
			return nil, Subspace{}, inStack(i, err)
		}
	}
	return reduced, s, nil
}

// Removed returns the number of dimensions that the subspace leaves out.
func (s Subspace) Removed() int { return s.Basis.Rows - s.Basis.Cols }

// Project returns Q'XQ for each matrix X, and refuses the first for which that is not positive definite.
func (s Subspace) Project(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	if s.Removed() == 0 {
		return x, validate(ctx, x)
	}
	if err := cmp.Or(checkShape(x), checkSameSize(x, s.Basis)); err != nil {
		return x, err
	}

	d, r := s.Basis.Rows, s.Basis.Cols
	y := batch.New(x.N, r, r)
	return y, eachChunk(ctx, x, func(c *chunk) error {
		batch.Symmetrize(c.a, c.of(x))
		batch.Congruence(c.of(y), c.a, s.Basis)

		for i := c.lo; i < c.hi; i++ {
			if err := checkEntries(x.At(i), c.values[:d]); err != nil {
				return &fault.MatrixError{Index: i, Err: err}
			}

			// This is the test of validate. The rounding is that of X, which Q'XQ no longer shows.
			trial := batch.Of(c.b.Data[:r*r], 1, r, r)
			copy(trial.Data, y.At(i))
			lowerDiagonal(trial.Data, r, max(noiseFloor(x.At(i), d), noiseFloor(y.At(i), r)))
			if batch.Cholesky(trial, trial) != nil {
				return &fault.MatrixError{Index: i, Err: whyNotDefinite(x, i, r)}
			}
		}
		return nil
	})
}

// Lift returns QYQ' for each matrix Y, which puts a result of the subspace back in terms of the channels.
func (s Subspace) Lift(y batch.Matrices) batch.Matrices {
	if s.Removed() == 0 {
		return y
	}
	x := batch.New(y.N, s.Basis.Rows, s.Basis.Rows)
	batch.Congruence(x, y, s.Basis.T())
	return x
}

func (s Subspace) projectSym(ctx context.Context, m mat.Symmetric) (*mat.SymDense, error) {
	x, err := Stack(m)
	if err == nil {
		x, err = s.Project(ctx, x)
	}
	if err != nil {
		return nil, err
	}
	return x.Sym(0), nil
}

func (s Subspace) liftSym(y *mat.SymDense) *mat.SymDense { return s.Lift(viewOf(y)).Sym(0) }
