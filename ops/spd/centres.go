package spd

import (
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
func (x Matrices) Centres(ctx context.Context, o CentreOptions) (Centres, error) {
	if err := x.admit(ctx, x.meanMemory()); err != nil {
		return Centres{}, err
	}
	weights, err := normalizeWeights(o.Weights, x.Len())
	if err != nil {
		return Centres{}, err
	}
	if err := x.checkClasses(ctx, o, weights); err != nil {
		return Centres{}, err
	}

	members := make([][]int, max(1, len(o.Names)))
	for i, k := range o.Class {
		members[k] = append(members[k], i)
	}

	c := Centres{Matrices: x.With(batch.New(len(members), x.forms.Rows, x.forms.Rows))}
	for k, index := range members {
		class, options := x, o.MeanOptions
		if o.Class != nil {
			class = x.Select(index)
			options.Weights = at(weights, index)
		}
		r, space, err := class.centre(ctx, options, o.Median)
		if err != nil {
			return Centres{}, o.aboutClass(err, k, index)
		}

		r.Variance *= x.share()
		copy(c.Matrices.forms.At(k), r.Matrix.RawSymmetric().Data)
		c.Results = append(c.Results, r)
		c.Sizes = append(c.Sizes, class.Len())
		c.Notes = advice.Distinct(c.Notes, x.Removal(space), advice.Settling(r.Converged, r.Steps))
	}
	return c, nil
}

func (x Matrices) checkClasses(ctx context.Context, o CentreOptions, weights []float64) error {
	if o.Class == nil {
		return nil
	}
	if len(o.Class) != x.Len() || slices.Min(o.Class) < 0 || slices.Max(o.Class) >= len(o.Names) {
		return fault.Inputf("there are %d labels of %d classes for %d matrices; give one for each",
			len(o.Class), len(o.Names), x.Len())
	}

	// A null space must be that of every class, or the centres would lie in different spaces.
	counted, _, renumber := x.weighed(weights)
	if _, err := counted.Reduce(ctx); err != nil && !o.Metric.AllowsSingular() {
		return renumber(err)
	}
	return nil
}

// aboutClass makes an error of class k, which has the listed matrices, one about the whole stack.
func (o CentreOptions) aboutClass(err error, k int, index []int) error {
	if o.Class == nil {
		return err
	}
	what := "mean"
	if o.Median {
		what = "median"
	}
	return fmt.Errorf("the %s of %.40q: %w", what, o.Names[k], renumbered(err, index))
}
