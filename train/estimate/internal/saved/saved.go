// Package saved puts a model's arrays into its file, and checks them when they come back.
package saved

import (
	"context"
	"slices"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// PutStack saves matrices with the shape (n, rows, columns).
func PutStack(f *archive.File, name string, x batch.Matrices) {
	f.Put(name, x.Data, x.N, x.Rows, x.Cols)
}

// PutRows saves one matrix.
func PutRows(f *archive.File, name string, x batch.Matrices) { f.Put(name, x.Data, x.Rows, x.Cols) }

// Numbers reads an array that must be finite and not empty. Here and below, a length of -1 allows any.
func Numbers(f *archive.File, name string, shape ...int) ([]float64, error) {
	data, err := f.Get(name, shape...)
	if err == nil && (len(data) == 0 || num.FirstNotFinite(data) >= 0) {
		err = f.Errorf("has a faulty array %q: it is empty or not finite", name)
	}
	return slices.Clone(data), err
}

// Rows is [Numbers] for one matrix.
func Rows(f *archive.File, name string, rows, cols int) (batch.Matrices, error) {
	data, err := Numbers(f, name, rows, cols)
	if err != nil {
		return batch.Matrices{}, err
	}
	shape := f.Arrays[name].Shape
	return batch.Of(data, 1, shape[0], shape[1]), nil
}

// Stack reads n positive definite matrices, or semidefinite ones if they may be singular.
func Stack(f *archive.File, name string, n int, singular bool) (batch.Matrices, error) {
	data, err := f.Get(name, n, -1, -1)
	if err != nil {
		return batch.Matrices{}, err
	}
	shape := f.Arrays[name].Shape
	x := batch.Of(slices.Clone(data), n, shape[1], shape[2])

	if singular {
		_, err = spd.Subspace{}.ProjectSemidefinite(context.Background(), x)
	} else {
		err = spd.Validate(x)
	}
	if err != nil {
		return x, f.Errorf("has a faulty array %q: %w", name, err)
	}
	return x, nil
}
