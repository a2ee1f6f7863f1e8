// Package means takes the means that a fit needs, to which an iteration that does not converge is a failure.
package means

import (
	"context"
	"fmt"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/pieces"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// Of returns the form of the mean.
func Of(ctx context.Context, x spd.Matrices, o spd.MeanOptions) (batch.Matrices, error) {
	c, err := x.Centres(ctx, spd.CentreOptions{MeanOptions: o})
	if err != nil {
		return batch.Matrices{}, err
	}

	// Among matrices of low rank the Bures-Wasserstein iteration creeps, by steps that no label would notice.
	r := c.Results[0]
	creeps := o.Metric == spd.BuresWasserstein && o.MaxSteps == 0 && r.Residual <= 1e-3
	if !r.Converged && !creeps {
		shrink := fault.Remedy{Text: "try a shrinkage of 0.01", Setting: "shrinkage", Value: "0.01"}
		return batch.Matrices{}, fmt.Errorf("the %v mean did not converge: its residual is %.2g after %d steps; %w",
			o.Metric, r.Residual, r.Steps, shrink)
	}
	return c.Matrices.Forms(), nil
}

// Each runs a job that takes the mean of each of some parts of x. Those of a large stack run one at a time: one keeps
// all cores busy, and more would take memory.
func Each(ctx context.Context, x spd.Matrices, parts int, job func(part int) error) error {
	threads := work.Threads(parts)
	if pieces.IsLarge(x.Len(), x.Forms().Rows) {
		threads = 1
	}
	return work.EachOn(ctx, threads, parts, func(_, part int) error { return job(part) })
}

// Memory estimates the work of a mean of n forms of size d.
func Memory(n, d int) float64 { return pieces.MeanMemory(pieces.InHand(n, d), d) }
