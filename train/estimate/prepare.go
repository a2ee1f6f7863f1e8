package estimate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// A preparation is what a model does to every matrix, in fitting and afterwards alike.
type preparation struct {
	Shrinkage float64     `json:"shrinkage"`
	Recenter  bool        `json:"recenter"`
	Epochs    EpochMethod `json:"epochs,omitempty"`
	Hermitian bool        `json:"hermitian,omitempty"`
	// Recordings counts those that the model was fitted to, if they were named.
	Recordings int `json:"recordings,omitempty"`

	responses batch.Matrices // that EpochsERP and EpochsXdawn stack above each epoch
	filters   batch.Matrices // of EpochsXdawn
	singular  bool           // matrices may be, beyond the null space
	space     spd.Subspace   // what is left once the null space of the training matrices is projected out
}

// fitted finds the null space that the matrices of x share, once they are shrunk, and tells of it.
func (p preparation) fitted(
	ctx context.Context, x spd.Matrices, recordings []string,
) (preparation, []fault.Note, error) {
	p.Hermitian, p.Recordings = x.IsHermitian(), len(dataset.NewLabels(recordings).Names)
	switch {
	case p.Hermitian && (p.Epochs != "" || x.Forms().Rows%2 != 0):
		return p, nil, fault.Inputf("complex data must be Hermitian matrices, given as their real forms")
	case p.Epochs.shrinks() || p.Epochs.learns():
		return p, nil, checkEpochs(x.Forms())
	case p.Epochs == EpochsSample && p.Shrinkage != 0:
		return p, nil, fault.Inputf("the method %s for epochs does not shrink; choose %s, or leave out the shrinkage",
			EpochsSample, EpochsPlain)
	case p.Epochs != "" && p.Epochs != EpochsSample:
		return p, nil, fault.Inputf("unknown method %q for epochs; choose from %v", p.Epochs, epochMethods)
	}
	notes, err := p.reduce(ctx, x)
	return p, notes, err
}

// learn fits what depends on the labels, to the listed epochs.
func (p *preparation) learn(
	ctx context.Context, epochs batch.Matrices, index []int, classes dataset.Labels, filters int,
) error {
	if p.Epochs == EpochsERP {
		p.responses = meanResponses(epochs, index, classes)
		return nil
	}
	f, err := Xdawn{Filters: filters}.fit(ctx, epochs, index, classes)
	p.responses, p.filters = f.Responses, f.Filters
	if err == nil {
		_, err = p.reduce(ctx, p.of(epochs)) // as there may be more filters than channels
	}
	if rows := f.Responses.Rows + f.Filters.Rows; errors.Is(err, fault.ErrInput) && rows >= epochs.Cols {
		return fault.Inputf("with %d classes the filtered epochs and responses have %d rows, "+
			"which %d samples cannot fill; take fewer filters, or %w", len(classes.Names), rows, epochs.Cols,
			fault.Remedy{Text: "shrink them", Setting: "shrinkage", Value: "0.01"})
	}
	return err
}

// reduce finds the null space.
func (p *preparation) reduce(ctx context.Context, x spd.Matrices) ([]fault.Note, error) {
	shrunk, _, err := p.shrunk(ctx, x)
	if err != nil {
		return nil, err
	}
	if p.space, err = shrunk.Reduce(ctx); p.singular {
		err = ctx.Err() // project finds any other fault
	}
	return x.Removal(p.space), err
}

// around takes matrices that a user gives in place of fitted ones. It returns the preparation that has their null
// space, and a copy of them within it. They are not shrunk.
func (p preparation) around(ctx context.Context, given spd.Matrices) (preparation, spd.Matrices, error) {
	if p.Hermitian {
		given = given.Complex()
	}
	given = given.With(given.Forms().Clone())
	if err := spd.Symmetrize(given.Forms()); err != nil {
		return p, given, err
	}

	plain := preparation{Hermitian: given.IsHermitian(), singular: p.singular}
	if p.Epochs != "" && plain.Hermitian {
		return p, given, fault.Inputf("the matrices are complex, but the model takes real epochs")
	}
	if !p.Epochs.shrinks() {
		if _, err := plain.reduce(ctx, given); err != nil {
			return p, given, err
		}
	}
	given, _, err := plain.project(ctx, given)

	p.Hermitian, p.space = plain.Hermitian, plain.space
	return p, given, err
}

func (p preparation) takes() Data {
	switch {
	case p.Epochs != "":
		return DataEpochs
	case p.Hermitian:
		return DataHermitian
	}
	return DataMatrices
}

// of views forms as matrices of the model's kind.
func (p preparation) of(forms batch.Matrices) spd.Matrices { return spd.Of(forms, p.Hermitian) }

func (p preparation) own(size int) int { return p.of(batch.Matrices{}).Own(size) }

// stackOf returns a stack in the model's kind, or the forms that were given in its place.
func (p preparation) stackOf(ctx context.Context, given Stack) (spd.Matrices, error) {
	x := stackOf(given, p.Hermitian)
	switch {
	case x.Len() == 0:
		return x, nil
	case p.Hermitian:
		return x.Complex(), nil
	case x.IsHermitian():
		return x, fault.Inputf("the matrices are complex, but those that the model is fitted to are real")
	case p.Epochs != "":
		return x.Whole(ctx)
	}
	return x, nil
}

func (p preparation) removed() int { return p.own(p.space.Removed()) }

// shrunk returns the matrices, or the covariances of the epochs, with their shrinkage.
func (p preparation) shrunk(ctx context.Context, stack spd.Matrices) (spd.Matrices, []fault.Note, error) {
	if p.Epochs == "" {
		return stack.Shrink(ctx, p.Shrinkage)
	}
	x := stack.Forms()
	o := CovarianceOptions{Shrinkage: p.Shrinkage, Responses: p.responses, Filters: p.filters}
	if !p.Epochs.shrinks() {
		o.Method = CovarianceSample
	}
	r, err := o.Estimate(ctx, x)
	if remedy, _ := errors.AsType[fault.Remedy](err); p.Epochs == EpochsSample && advisesShrinking(remedy) {
		err = fault.Replace(err, remedy,
			fault.Remedy{Text: "fit with covariances that are shrunk", Setting: "epochs", Value: string(EpochsPlain)})
	}

	// A model has neither of these settings, but long epochs of its own can do without shrinkage.
	for i, note := range r.Notes {
		if !slices.Contains([]string{"method", "per-channel"}, note.Remedy.Setting) {
			continue
		}
		r.Notes[i].Remedy.Setting = ""
		if p.Epochs == EpochsPlain && p.Shrinkage == 0 && measuresWell(ctx, x.Slice(0, 1)) {
			r.Notes[i].Remedy = fault.Remedy{Text: takeSample.Text, Setting: "epochs", Value: string(EpochsSample)}
		}
	}
	return p.of(r.Matrices), r.Notes, err
}

func advisesShrinking(r fault.Remedy) bool { return r.Setting == "shrinkage" || r == shrinkByOAS }

// project shrinks, projects and checks a whole stack, so that an error counts matrices as the caller does.
func (p preparation) project(ctx context.Context, x spd.Matrices) (spd.Matrices, []fault.Note, error) {
	x, notes, err := p.shrunk(ctx, x)
	if err != nil || p.Epochs.shrinks() {
		return x, notes, err
	}
	project := p.space.Project
	if p.singular {
		project = p.space.ProjectSemidefinite
	}

	var leak []fault.Note
	err = x.Pieces(ctx, func(from int, piece batch.Matrices) error {
		_, err := project(ctx, piece)
		if err == nil && leak == nil && !p.singular { // there it adds the same to every squared distance
			leak = p.space.Leak(piece, from)
		}
		return err
	})
	if err != nil || p.space.Removed() == 0 {
		return x, notes, err
	}

	x, err = x.Map(p.space.Basis.Cols, func(piece batch.Matrices, _ []int) (batch.Matrices, error) {
		return project(ctx, piece)
	})
	return x, append(notes, leak...), err
}

// checkSize refuses samples that would not have size d once they are projected.
func (p preparation) checkSize(x batch.Matrices, d int) error {
	d = cmp.Or(p.filters.Cols, d+p.space.Removed()-p.responses.Rows)
	switch {
	case p.Epochs != "" && x.Rows != d:
		return fault.Inputf("the epochs have %d channels, but the model was fitted to %d", x.Rows, d)
	case p.Epochs == "" && (x.Rows != d || x.Cols != d):
		return fault.Inputf("the matrices are %d×%d, but the model was fitted to %d×%[3]d",
			p.own(x.Rows), p.own(x.Cols), p.own(d))
	}
	return nil
}

// ready prepares the samples of a model whose matrices have size d. It may have been given their mean before.
func (p preparation) ready(
	ctx context.Context, in Input, d int, mean *mat.SymDense,
) (x spd.Matrices, notes []fault.Note, err error) {
	x, err = p.stackOf(ctx, in.Matrices)
	if err = cmp.Or(err, p.checkSize(x.Forms(), d)); err != nil {
		return x, nil, err
	}
	earlier, err := p.stackOf(ctx, in.Calibration)
	if err == nil && in.calibrates() {
		mean, err = p.calibration(ctx, earlier, d)
	}
	switch {
	case err != nil:
		return x, nil, fmt.Errorf("%w: %w", ErrCalibration, err)
	case in.Follow && !p.Recenter:
		return x, nil, errDoesNotRecentre
	case (mean != nil || in.Follow) && in.Recordings != nil:
		return x, nil, fault.Inputf("a calibration, like following, is for one recording; " +
			"give either it or the recordings")
	}
	recentres := p.Recenter && mean == nil && !in.Follow
	p.Recenter = recentres
	x, notes, err = p.apply(ctx, x, in.Recordings)
	if remedy, _ := errors.AsType[fault.Remedy](err); remedy.Setting == "shrinkage" || remedy.Setting == "epochs" {
		err = fmt.Errorf("%w; that is chosen when the model is fitted", err)
	}
	notes = withoutFitAdvice(notes)
	switch {
	case err != nil:
	case in.Follow:
		follower := Follower{mean: mean, count: earlier.Len()}
		notes = append(notes, follower.notes()...)
		x, err = follower.recentre(ctx, x)
	case mean != nil:
		x, err = x.Map(d, func(piece batch.Matrices, _ []int) (batch.Matrices, error) {
			return spd.Recenter(ctx, piece, mean)
		})
	case recentres && in.Recordings == nil && p.Recordings > 1:
		notes = append(notes, fault.Notef(fault.Warning, "the model was fitted to %d recordings but is given none, "+
			"so it takes these samples for one", p.Recordings).
			Try("name the recording of each", "recordings", ""))
	}
	return x, notes, err
}

// withoutFitAdvice leaves out the notes on settings of the fit, which has told of them.
func withoutFitAdvice(notes []fault.Note) []fault.Note {
	return slices.DeleteFunc(notes, func(n fault.Note) bool {
		return n.Remedy.Setting == "shrinkage" || n.Remedy.Setting == "epochs"
	})
}

// apply projects x, and recentres it.
func (p preparation) apply(
	ctx context.Context, x spd.Matrices, recordings []string,
) (spd.Matrices, []fault.Note, error) {
	x, notes, err := p.project(ctx, x)
	if err == nil {
		x, err = p.recentre(ctx, x, recordings)
	}
	return x, notes, err
}
