package estimate

import (
	"context"
	"fmt"
	"slices"

	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// membersOf lists the samples of each of k classes.
func membersOf(class []int, k int) [][]int {
	members := make([][]int, k)
	for i, c := range class {
		members[c] = append(members[c], i)
	}
	return members
}

func pick[T any](values []T, index []int) []T {
	picked := make([]T, len(index))
	for to, from := range index {
		picked[to] = values[from]
	}
	return picked
}

// namesFor turns a name for each of n matrices into classes.
func namesFor(n int, names []string, what string) (dataset.Labels, error) {
	if len(names) != n {
		return dataset.Labels{}, spd.Inputf("there are %d %s for %d matrices; give one for each", len(names), what, n)
	}
	return dataset.NewLabels(names), nil
}

// meanOf is spd.Mean for a caller to whom no convergence is failure. The start may be the zero value.
func meanOf(ctx context.Context, x batch.Matrices, metric spd.Metric, start batch.Matrices) (batch.Matrices, error) {
	o := spd.MeanOptions{Metric: metric}
	if start.N > 0 {
		o.Start = start.Sym(0)
	}
	r, err := spd.Mean(ctx, x, o)
	if err != nil {
		return batch.Matrices{}, err
	}
	if !r.Converged {
		return batch.Matrices{}, fmt.Errorf("the %v mean did not converge: its residual is %.2g after %d steps; %w", metric, r.Residual, r.Steps,
			spd.Remedy{Text: "try a shrinkage of 0.01", Setting: "shrinkage", Value: "0.01"})
	}
	return spd.Stack(r.Matrix)
}

// stackVersion is that of the models that save a stack. Version 2 added the array "basis".
const stackVersion = 2

// savedStack reads an array of n positive definite matrices, and the subspace in which they lie.
func (p *preparation) savedStack(f *archive.File, name string, n int) (batch.Matrices, error) {
	data, err := f.Get(name, n, -1, -1)
	if err != nil {
		return batch.Matrices{}, err
	}
	shape := f.Arrays[name].Shape
	x := batch.Of(slices.Clone(data), n, shape[1], shape[2])
	if err := spd.Validate(x); err != nil {
		return x, f.Errorf("has a faulty array %q: %w", name, err)
	}
	if _, reduced := f.Arrays["basis"]; !reduced {
		return x, nil
	}
	basis, err := f.Get("basis", -1, x.Rows)
	if err != nil {
		return x, err
	}
	if len(basis) <= x.Rows*x.Rows || slices.ContainsFunc(basis, notFinite) {
		return x, f.Errorf(`has a faulty array "basis"`)
	}
	p.space.Basis = batch.Of(slices.Clone(basis), 1, len(basis)/x.Rows, x.Rows)
	return x, nil
}

func (p preparation) saveStack(path, kind string, settings any, name string, x batch.Matrices) error {
	f, err := archive.New(kind, stackVersion, settings)
	if err != nil {
		return err
	}
	f.Put(name, x.Data, x.N, x.Rows, x.Cols)
	if q := p.space.Basis; p.space.Removed() > 0 {
		f.Put("basis", q.Data, q.Rows, q.Cols)
	}
	return f.Write(path)
}
