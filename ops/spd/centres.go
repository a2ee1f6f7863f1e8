package spd

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spdopt/spdopt/internal/advice"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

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
	Notes    []fault.Note
}

// Centres is [Mean] or [Median] for each class. An error counts matrices in the whole stack.
func (x Matrices) Centres(ctx context.Context, o CentreOptions) (c Centres, err error) {
	weights, errWeights := normalizeWeights(o.Weights, x.Len())
	if err := cmp.Or(x.admit(ctx, x.meanMemory()), errWeights); err != nil {
		return c, err
	}
	if o.Class != nil && (len(o.Class) != x.Len() || slices.Min(o.Class) < 0 || slices.Max(o.Class) >= len(o.Names)) {
		return c, fault.Inputf("there are %d labels of %d classes for %d matrices; give one for each", len(o.Class), len(o.Names), x.Len())
	}
	if o.Class != nil { // a null space must be that of every class
		some, _, renumber := x.weighed(weights)
		if _, err := some.Reduce(ctx); err != nil && !o.Metric.AllowsSingular() {
			return c, renumber(err)
		}
	}
	what := map[bool]string{false: "mean", true: "median"}[o.Median]
	members := make([][]int, max(1, len(o.Names)))
	for i, k := range o.Class {
		members[k] = append(members[k], i)
	}
	c.Matrices = x.With(batch.New(len(members), x.forms.Rows, x.forms.Rows))
	for k, index := range members {
		part, options := x, o.MeanOptions
		if o.Class != nil {
			part, options.Weights = x.Select(index), at(weights, index)
		}
		r, space, err := part.centre(ctx, options, o.Median)
		if o.Class != nil {
			err = fault.Renumber(err, func(i int) int { return index[i] })
		}
		if o.Class != nil && err != nil {
			err = fmt.Errorf("the %s of %.40q: %w", what, o.Names[k], err)
		}
		if err != nil {
			return Centres{}, err
		}
		r.Variance *= x.share()
		copy(c.Matrices.forms.At(k), r.Matrix.RawSymmetric().Data)
		c.Results, c.Sizes = append(c.Results, r), append(c.Sizes, part.Len())
		c.Notes = advice.Distinct(c.Notes, x.Removal(space), advice.Settling(r.Converged, r.Steps))
	}
	return c, nil
}
