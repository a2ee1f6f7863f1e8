// Package prepare is what a model does to its samples before it looks at them, in fitting and afterwards alike.
//
// In order, it takes the covariances of epochs, shrinks the matrices, projects out the null space that the training
// matrices shared, and moves the mean of each recording to the identity.
package prepare

import (
	"context"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/covariance"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// Steps are a model's preparation. Its file has the fields with names among its settings.
type Steps struct {
	Shrinkage float64 `json:"shrinkage"`
	Recenter  bool    `json:"recenter"`
	Epochs    Epochs  `json:"epochs,omitempty"`
	Hermitian bool    `json:"hermitian,omitempty"`
	// Recordings counts those that the model was fitted to, if they were named.
	Recordings int `json:"recordings,omitempty"`

	Singular bool         `json:"-"` // matrices may be, beyond the null space
	Space    spd.Subspace `json:"-"` // what is left once the null space is projected out

	responses batch.Matrices // that ERP and Xdawn stack above each epoch
	filters   batch.Matrices // of Xdawn
}

// Fit finds the null space that the matrices of x share, once they are shrunk, and tells of it.
func (p Steps) Fit(ctx context.Context, x spd.Matrices, recordings []string) (Steps, []fault.Note, error) {
	p.Hermitian = x.IsHermitian()
	p.Recordings = len(dataset.NewLabels(recordings).Names)

	switch {
	case p.Hermitian && (p.Epochs != "" || x.Forms().Rows%2 != 0):
		return p, nil, fault.Inputf("complex data must be Hermitian matrices, given as their real forms")
	case p.Epochs.shrinks() || p.Epochs.Learns(): // there is no null space, or none yet
		return p, nil, covariance.CheckEpochs(x.Forms())
	case p.Epochs == Sample && p.Shrinkage != 0:
		return p, nil, fault.Inputf("the method %s for epochs does not shrink; choose %s, or leave out the shrinkage",
			Sample, Plain)
	case p.Epochs != "" && p.Epochs != Sample:
		return p, nil, fault.Inputf("unknown method %q for epochs; choose from %v", p.Epochs, epochMethods)
	}
	notes, err := p.reduce(ctx, x)
	return p, notes, err
}

// reduce finds the null space.
func (p *Steps) reduce(ctx context.Context, x spd.Matrices) ([]fault.Note, error) {
	shrunk, _, err := p.Shrink(ctx, x)
	if err != nil {
		return nil, err
	}
	p.Space, err = shrunk.Reduce(ctx)
	if p.Singular {
		err = ctx.Err() // Project finds any other fault
	}
	return x.Removal(p.Space), err
}

// Around takes matrices that a user gives in place of fitted ones. It returns the steps that have their null
// space, and a copy of them within it. They are not shrunk.
func (p Steps) Around(ctx context.Context, given spd.Matrices) (Steps, spd.Matrices, error) {
	if p.Hermitian {
		given = given.Complex()
	}
	given = given.With(given.Forms().Clone())
	if err := spd.Symmetrize(given.Forms()); err != nil {
		return p, given, err
	}

	plain := Steps{Hermitian: given.IsHermitian(), Singular: p.Singular}
	if p.Epochs != "" && plain.Hermitian {
		return p, given, fault.Inputf("the matrices are complex, but the model takes real epochs")
	}
	if !p.Epochs.shrinks() {
		if _, err := plain.reduce(ctx, given); err != nil {
			return p, given, err
		}
	}
	given, _, err := plain.Project(ctx, given)

	p.Hermitian, p.Space = plain.Hermitian, plain.Space
	return p, given, err
}

// Of views forms as matrices of the model's kind.
func (p Steps) Of(forms batch.Matrices) spd.Matrices { return spd.Of(forms, p.Hermitian) }

// Own is [spd.Matrices.Own] for the model's kind.
func (p Steps) Own(size int) int { return p.Of(batch.Matrices{}).Own(size) }

// Removed is the dimension of the null space, in the user's terms.
func (p Steps) Removed() int { return p.Own(p.Space.Removed()) }

// Conform returns a stack in the model's kind.
func (p Steps) Conform(ctx context.Context, x spd.Matrices) (spd.Matrices, error) {
	switch {
	case x.Len() == 0:
		return p.Of(x.Forms()), nil
	case p.Hermitian:
		return x.Complex(), nil
	case x.IsHermitian():
		return x, fault.Inputf("the matrices are complex, but those that the model is fitted to are real")
	case p.Epochs != "":
		return x.Whole(ctx)
	}
	return x, nil
}

// Shrink returns the matrices, or the covariances of the epochs, with their shrinkage.
func (p Steps) Shrink(ctx context.Context, x spd.Matrices) (spd.Matrices, []fault.Note, error) {
	if p.Epochs == "" {
		return x.Shrink(ctx, p.Shrinkage)
	}
	return p.covariances(ctx, x.Forms())
}

// Project shrinks, projects and checks a whole stack, so that an error counts matrices as the caller does.
func (p Steps) Project(ctx context.Context, x spd.Matrices) (spd.Matrices, []fault.Note, error) {
	x, notes, err := p.Shrink(ctx, x)
	if err != nil || p.Epochs.shrinks() {
		return x, notes, err
	}
	project := p.Space.Project
	if p.Singular {
		project = p.Space.ProjectSemidefinite
	}

	var leak []fault.Note
	err = x.Pieces(ctx, func(from int, piece batch.Matrices) error {
		_, err := project(ctx, piece)
		if err == nil && leak == nil && !p.Singular { // there it adds the same to every squared distance
			leak = p.Space.Leak(piece, from)
		}
		return err
	})
	if err != nil || p.Space.Removed() == 0 {
		return x, notes, err
	}

	x, err = x.Map(p.Space.Basis.Cols, func(piece batch.Matrices, _ []int) (batch.Matrices, error) {
		return project(ctx, piece)
	})
	return x, append(notes, leak...), err
}

// Apply takes all the steps. With no recordings named, x is one.
func (p Steps) Apply(ctx context.Context, x spd.Matrices, recordings []string) (spd.Matrices, []fault.Note, error) {
	x, notes, err := p.Project(ctx, x)
	if err == nil {
		x, err = p.recentre(ctx, x, recordings)
	}
	return x, notes, err
}

// Undo takes back the projection and the shrinkage, which must be below 1. It may overwrite the forms.
func (p Steps) Undo(forms batch.Matrices) spd.Matrices {
	x, s := p.Space.Lift(forms), p.Shrinkage
	if s == 0 {
		return p.Of(x)
	}
	for i := range x.N { // shrinking kept the trace
		dense.AddDiagonal(x.Slice(i, i+1), -s*x.Sym(i).Trace()/float64(x.Rows))
		floats.Scale(1/(1-s), x.At(i))
	}
	return p.Of(x)
}
