package estimate

import (
	"context"
	"slices"

	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// stackVersion is the newest of the kinds nearest-mean and tangent-space. Version 2 added the array "basis", 3 the settings for
// epochs and complex matrices, and 4 what [preparation.isNew] tells of. That is also version 2 of the kinds lda and kernel.
const stackVersion = 4

// save writes a model's file, in which put places the model's own arrays.
func (p preparation) save(path, kind string, version int, settings any, put func(*archive.File)) error {
	f, err := archive.New(kind, version, settings)
	if err != nil {
		return err
	}
	if put(f); p.space.Removed() > 0 {
		putRows(f, "basis", p.space.Basis)
	}
	if p.Epochs.learns() {
		putRows(f, "responses", p.responses)
	}
	if p.Epochs == EpochsXdawn {
		putRows(f, "filters", p.filters)
	}
	return f.Write(path)
}

// load reads the arrays of the preparation of a model whose matrices have size d.
func (p *preparation) load(f *archive.File, d int) (err error) {
	if _, reduced := f.Arrays["basis"]; reduced {
		if p.space.Basis, err = savedRows(f, "basis", -1, d); err == nil && (p.space.Removed() <= 0 || p.Epochs.shrinks()) {
			err = f.Errorf(`has a faulty array "basis"`)
		}
	}
	switch {
	case err != nil:
	case p.Hermitian && (d+p.space.Removed())%2 != 0, p.Epochs != "" && !slices.Contains(epochMethods, p.Epochs):
		err = f.Errorf("has settings that do not fit its arrays")
	case p.Epochs == EpochsXdawn:
		if p.responses, err = savedRows(f, "responses", (d+p.space.Removed())/2, -1); err == nil {
			p.filters, err = savedRows(f, "filters", d+p.space.Removed()-p.responses.Rows, -1)
		}
	case p.Epochs == EpochsERP:
		if p.responses, err = savedRows(f, "responses", -1, -1); err == nil && p.responses.Rows >= d {
			err = f.Errorf(`has a faulty array "responses"`)
		}
	}
	return err
}

func putStack(f *archive.File, name string, x batch.Matrices) {
	f.Put(name, x.Data, x.N, x.Rows, x.Cols)
}

func putRows(f *archive.File, name string, x batch.Matrices) { f.Put(name, x.Data, x.Rows, x.Cols) }

// savedNumbers reads an array that must be finite and not empty.
func savedNumbers(f *archive.File, name string, shape ...int) ([]float64, error) {
	data, err := f.Get(name, shape...)
	if err == nil && (len(data) == 0 || slices.ContainsFunc(data, notFinite)) {
		err = f.Errorf("has a faulty array %q: it is empty or not finite", name)
	}
	return slices.Clone(data), err
}

func savedRows(f *archive.File, name string, rows, cols int) (batch.Matrices, error) {
	data, err := savedNumbers(f, name, rows, cols)
	if err != nil {
		return batch.Matrices{}, err
	}
	shape := f.Arrays[name].Shape
	return batch.Of(data, 1, shape[0], shape[1]), nil
}

// savedStack reads an array of n positive definite matrices, or semidefinite ones if they may be singular.
func savedStack(f *archive.File, name string, n int, singular bool) (batch.Matrices, error) {
	data, err := f.Get(name, n, -1, -1)
	if err != nil {
		return batch.Matrices{}, err
	}
	shape := f.Arrays[name].Shape
	x := batch.Of(slices.Clone(data), n, shape[1], shape[2])
	if err = spd.Validate(x); singular {
		_, err = spd.Subspace{}.ProjectSemidefinite(context.Background(), x)
	}
	if err != nil {
		return x, f.Errorf("has a faulty array %q: %w", name, err)
	}
	return x, nil
}
