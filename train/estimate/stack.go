package estimate

import (
	"context"
	"fmt"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// namesFor turns a name for each of n matrices into classes.
func namesFor(n int, names []string, what string) (dataset.Labels, error) {
	if len(names) != n {
		return dataset.Labels{}, spd.Inputf("there are %d %s for %d matrices; give one for each", len(names), what, n)
	}
	return dataset.NewLabels(names), nil
}

// meanOf is spd.Mean for a caller to whom no convergence is failure.
func meanOf(ctx context.Context, x batch.Matrices, o spd.MeanOptions) (batch.Matrices, error) {
	r, err := spd.Mean(ctx, x, o)
	if err != nil {
		return batch.Matrices{}, err
	}
	if !r.Converged {
		return batch.Matrices{}, fmt.Errorf("the %v mean did not converge: its residual is %.2g after %d steps; %w", o.Metric, r.Residual, r.Steps,
			spd.Remedy{Text: "try a shrinkage of 0.01", Setting: "shrinkage", Value: "0.01"})
	}
	return spd.Stack(r.Matrix)
}
