package spd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/ops/batch"
)

// Matrices is a stack as its user has it, real or complex. It holds complex matrices as their real forms, which have twice
// the size and every eigenvalue twice, and its methods give their results in the user's terms. They also return the
// notes that the commands print.
type Matrices struct {
	forms     batch.Matrices
	hermitian bool
}

// Of views real matrices, or if hermitian is set the real forms that [Hermitian.Real] makes.
func Of(forms batch.Matrices, hermitian bool) Matrices { return Matrices{forms, hermitian} }

// Forms returns the real matrices, or the real forms of the complex ones.
func (x Matrices) Forms() batch.Matrices { return x.forms }

// IsHermitian reports whether the matrices are complex.
func (x Matrices) IsHermitian() bool { return x.hermitian }

// With returns other forms as matrices of the same kind.
func (x Matrices) With(forms batch.Matrices) Matrices { return Matrices{forms, x.hermitian} }

// Len returns the number of matrices.
func (x Matrices) Len() int { return x.forms.N }

// Size returns the number of rows of each.
func (x Matrices) Size() int { return x.Own(x.forms.Rows) }

// Own turns a count or an index of the forms' rows into one of the matrices' own.
func (x Matrices) Own(rows int) int { return int(x.share() * float64(rows)) }

// OwnDistance turns a distance between forms into that between their matrices.
func (x Matrices) OwnDistance(distance float64) float64 { return math.Sqrt(x.share()) * distance }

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
	forms, cols := batch.New(x.forms.N, 2*x.forms.Rows, 2*x.forms.Cols), x.forms.Cols
	for k, v := range x.forms.Data {
		at := k/cols*4*cols + k%cols*2
		forms.Data[at], forms.Data[at+2*cols+1] = v, v
	}
	return Matrices{forms, true}
}

// admit is the function admit, with the limit on the matrices' own size.
func (x Matrices) admit(ctx context.Context, need float64) error {
	return cmp.Or(checkSize(x.Size()), admit(ctx, x.forms, need))
}

// alike makes two stacks complex if either is, and checks that their matrices have one size.
func alike(x, y Matrices) (_, _ Matrices, err error) {
	if x.Size() != y.Size() {
		return x, y, Inputf("the matrices differ in size: %d×%[1]d and %d×%[2]d", x.Size(), y.Size())
	}
	if x.hermitian != y.hermitian {
		x, y = x.Complex(), y.Complex()
	}
	return x, y, cmp.Or(checkSize(x.Size()), checkShape(x.forms), checkShape(y.forms))
}

// Shrink is the function [Shrink]. It warns if that drowns a channel.
func (x Matrices) Shrink(ctx context.Context, amount float64) (Matrices, []Note, error) {
	need := 0.0
	if amount != 0 {
		need = stackBytes(2*x.Len(), x.forms.Rows)
	}
	if err := x.admit(ctx, need); err != nil {
		return x, nil, err
	}
	forms, err := Shrink(x.forms, amount)
	if err != nil {
		return x, nil, err
	}
	variances := make([]float64, x.Size())
	for j := range forms.Rows {
		variances[x.Own(j)] = x.forms.Data[j*(forms.Rows+1)]
	}
	return x.With(forms), Swamping(variances, amount, Remedy{"leave out the shrinkage", "shrinkage", "0"}), nil
}

// Swamping warns of a channel that varies, and to which a shrinkage would add over 100 times its variance.
func Swamping(variances []float64, amount float64, r Remedy) []Note {
	added := amount * stat.Mean(variances, nil)
	j := slices.IndexFunc(variances, func(v float64) bool { return v > 0 && 100*v < added })
	if j < 0 {
		return nil
	}
	return []Note{{Warning, fmt.Sprintf("shrinkage swamps channel %d, which is far weaker than the rest, as if it had other units", j+1), r}}
}

// Removal tells that a subspace of the forms leaves something out, if it does.
func (x Matrices) Removal(s Subspace) []Note {
	n, unit := x.Own(s.Removed()), "dimensions"
	switch n {
	case 0:
		return nil
	case 1:
		unit = "dimension"
	}
	return []Note{Notef(Remark, "the matrices share a null space of %d %s, as after an average reference; it is projected out", n, unit)}
}

// Distances is the function [Distances].
func (x Matrices) Distances(ctx context.Context, metric Metric, y Matrices) (*mat.Dense, []Note, error) {
	x, y, err := alike(x, y)
	if err != nil {
		return nil, nil, err
	}
	all, space, err := distances(ctx, metric, x.forms, y.forms)
	if _, numbered := errors.AsType[*MatrixError](err); numbered && !sameStack(x.forms.Data, y.forms.Data) {
		if _, _, first := factorsUnder(ctx, metric, []batch.Matrices{x.forms}); first == nil || first.Error() != err.Error() && validate(ctx, y.forms) != nil {
			err = fmt.Errorf("of the second stack, %w", err)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	floats.Scale(x.OwnDistance(1), all.RawMatrix().Data)
	return all, x.Removal(space), nil
}

// CentreOptions are the settings of [Matrices.Centres].
type CentreOptions struct {
	MeanOptions
	Median bool
	// Class, if given, has each matrix's index into Names. Every class then has its own centre.
	Class []int
	Names []string
}

// Centres are the means or medians of some classes.
type Centres struct {
	Matrices Matrices
	Results  []MeanResult // whose own Matrix is a form
	Sizes    []int
	Notes    []Note
}

// Centres is [Mean] or [Median] for each class. An error counts matrices in the whole stack.
func (x Matrices) Centres(ctx context.Context, o CentreOptions) (c Centres, err error) {
	weights, errWeights := normalizeWeights(o.Weights, x.Len())
	if err := cmp.Or(x.admit(ctx, stackBytes(2*x.Len(), x.forms.Rows)), errWeights); err != nil {
		return c, err
	}
	if o.Class != nil && (len(o.Class) != x.Len() || slices.Min(o.Class) < 0 || slices.Max(o.Class) >= len(o.Names)) {
		return c, Inputf("there are %d labels of %d classes for %d matrices; give one for each", len(o.Class), len(o.Names), x.Len())
	}
	if o.Class != nil { // a null space must be that of every class
		some, places := weighed(x.forms, weights)
		if _, _, err := factorsUnder(ctx, o.Metric, []batch.Matrices{some}); err != nil {
			return c, Renumber(err, func(i int) int { return places[i] })
		}
	}
	find, what := mean, "mean"
	if o.Median {
		find, what = median, "median"
	}
	members := make([][]int, max(1, len(o.Names)))
	for i, k := range o.Class {
		members[k] = append(members[k], i)
	}
	c.Matrices = x.With(batch.New(len(members), x.forms.Rows, x.forms.Rows))
	for k, index := range members {
		part, options := x.forms, o.MeanOptions
		if o.Class != nil {
			part, options.Weights = x.forms.Take(index), weightsAt(weights, index)
		}
		r, space, err := centre(ctx, part, options, find)
		if o.Class != nil && err != nil {
			err = fmt.Errorf("the %s of %.40q: %w", what, o.Names[k], err)
		}
		if err != nil {
			return Centres{}, err
		}
		r.Variance *= x.share()
		copy(c.Matrices.forms.At(k), r.Matrix.RawSymmetric().Data)
		c.Results, c.Sizes = append(c.Results, r), append(c.Sizes, part.N)
		c.Notes = Distinct(c.Notes, x.Removal(space), Settling(r.Converged, r.Steps))
	}
	return c, nil
}

func weightsAt(weights []float64, index []int) (some []float64) {
	for _, i := range index {
		some = append(some, weights[i])
	}
	return some
}

// Settling says that an iteration ran out of steps, unless it converged.
func Settling(converged bool, steps int) []Note {
	if converged {
		return nil
	}
	return []Note{Notef(Unsettled, "the iteration did not converge in %d steps, and the result is its last point", steps).
		Try("allow it more steps", "steps", strconv.Itoa(max(1000, 10*steps)))}
}

// Distinct joins lists of notes, and keeps the first of any that are the same.
func Distinct(lists ...[]Note) (notes []Note) {
	for _, note := range slices.Concat(lists...) {
		if !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return notes
}
