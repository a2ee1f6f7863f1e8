package estimate

import (
	"context"
	"fmt"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/pieces"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// namesFor turns a name for each of n matrices into classes.
func namesFor(n int, names []string, what string) (dataset.Labels, error) {
	if len(names) != n {
		return dataset.Labels{}, fault.Inputf("there are %d %s for %d matrices; give one for each", len(names), what, n)
	}
	return dataset.NewLabels(names), nil
}

// meanOf is spd.Mean for a caller to whom no convergence is failure.
func meanOf(ctx context.Context, x spd.Matrices, o spd.MeanOptions) (batch.Matrices, error) {
	c, err := x.Centres(ctx, spd.CentreOptions{MeanOptions: o})
	if err != nil {
		return batch.Matrices{}, err
	}
	r := c.Results[0]
	// Among matrices of low rank the Bures-Wasserstein iteration creeps, by steps that no label or cluster would notice.
	if !r.Converged && (o.Metric != spd.BuresWasserstein || o.MaxSteps != 0 || r.Residual > 1e-3) {
		return batch.Matrices{}, fmt.Errorf("the %v mean did not converge: its residual is %.2g after %d steps; %w", o.Metric, r.Residual, r.Steps,
			fault.Remedy{Text: "try a shrinkage of 0.01", Setting: "shrinkage", Value: "0.01"})
	}
	return c.Matrices.Forms(), nil
}

// threadsFor is the number of means of parts of x to take at once. One of a large stack keeps all cores busy, and more would take memory.
func threadsFor(x spd.Matrices, parts int) int {
	if pieces.IsLarge(x.Len(), x.Forms().Rows) {
		return 1
	}
	return work.Threads(parts)
}

// A Stack is a [batch.Matrices] or an [spd.Matrices].
type Stack interface{ Forms() batch.Matrices }

func stackOf(x Stack, hermitian bool) spd.Matrices {
	switch x := x.(type) {
	case nil:
		return spd.Of(batch.Matrices{}, hermitian)
	case spd.Matrices:
		return x
	}
	return spd.Of(x.Forms(), hermitian)
}
