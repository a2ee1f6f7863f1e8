package dataset

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/tasks/dataset/internal/principal"
)

// PCA projects rows onto the principal components of the rows that it was fitted on. It does not
// whiten.
type PCA struct {
	Mean       []float64
	Components *mat.Dense // one in each row, of unit length, with its largest entry positive
	Explained  []float64  // each component's share of the total variance, in descending order
}

// FitPCA finds the first k principal components of the rows. Give it training rows only, and
// transform test rows with the result. The result does not depend on the number of threads.
func FitPCA(ctx context.Context, rows *mat.Dense, k int) (PCA, error) {
	if rows == nil || rows.IsEmpty() {
		return PCA{}, fault.Inputf("there are no rows to find principal components of")
	}
	if n, d := rows.Dims(); k < 1 || k > min(n, d) {
		return PCA{}, fault.Inputf("%d principal components were asked of %d rows with %d columns; ask for 1 to %d",
			k, n, d, min(n, d))
	}
	axes, err := principal.Fit(ctx, rows, k)
	return PCA(axes), err
}

// Transform gives the coordinates of each row along the components.
func (p PCA) Transform(rows *mat.Dense) (*mat.Dense, error) {
	if p.Components == nil || rows == nil || rows.IsEmpty() {
		return nil, fault.Inputf("a projection needs a fitted PCA and at least one row")
	}
	_, columns := rows.Dims()
	if _, d := p.Components.Dims(); columns != d || len(p.Mean) != d {
		return nil, fault.Inputf("the rows have %d columns, but the principal components were fitted on %d", columns, d)
	}
	return principal.Axes(p).Project(rows)
}
