// Package tangent turns prepared matrices, real or complex, into the features of [spd.TangentFeatures].
package tangent

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/saved"
)

// A Map has the point at which the tangent space is taken.
type Map struct {
	Reference batch.Matrices
	// Packed says that the matrices are real forms, and the features those of the complex ones, part by part.
	Packed bool
}

// Size is that of the forms.
func (m Map) Size() int { return m.Reference.Rows }

// Width is the number of columns of the features.
func (m Map) Width() int {
	if m.Packed {
		return 2 * triangle(m.Size()/2)
	}
	return triangle(m.Size())
}

func triangle(d int) int { return d * (d + 1) / 2 }

// Features has a row for each matrix.
func (m Map) Features(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	all, err := spd.TangentFeatures(ctx, x, m.Reference.Sym(0))
	if err != nil {
		return batch.Matrices{}, err
	}
	features := batch.Of(all.RawMatrix().Data, 1, x.N, all.RawMatrix().Cols)
	if m.Packed {
		return m.pack(features), nil
	}
	return features, nil
}

// pack keeps the even rows of each triangle. From the diagonal on, such a row of a real form has the conjugates of a
// row of the complex matrix, and the odd row after it only repeats them.
func (m Map) pack(features batch.Matrices) batch.Matrices {
	packed := make([]float64, 0, features.Rows*m.Width())
	for i := range features.Rows {
		rest := dense.Row(features, i)
		for length := m.Size(); length > 0; length -= 2 {
			packed = append(packed, rest[0], 0)
			for j := 2; j < length; j += 2 {
				packed = append(packed, rest[j], -rest[j+1])
			}
			rest = rest[2*length-1:]
		}
	}
	return batch.Of(packed, 1, features.Rows, m.Width())
}

// Unpack turns the features of complex matrices back into those of their real forms.
func (m Map) Unpack(features *mat.Dense) *mat.Dense {
	if !m.Packed {
		return features
	}
	n, _ := features.Dims()
	all := mat.NewDense(n, triangle(m.Size()), nil)
	for i := range n {
		from, to := features.RawRowView(i), all.RawRowView(i)
		for length := m.Size(); length > 0; length -= 2 {
			even, odd := to[:length], to[length:] // each from its own diagonal on
			even[0], odd[0] = from[0], from[0]
			for j := 2; j < length; j += 2 {
				re, im := from[j], from[j+1]
				even[j], even[j+1] = re, -im
				odd[j-1], odd[j] = im, re
			}
			from, to = from[length:], to[2*length-1:]
		}
	}
	return all
}

// Each gives f the features of a piece at a time, with the index of its first matrix.
func (m Map) Each(ctx context.Context, x spd.Matrices, f func(from int, features batch.Matrices) error) error {
	return x.Pieces(ctx, func(from int, piece batch.Matrices) error {
		features, err := m.Features(ctx, piece)
		if err != nil {
			return err
		}
		return f(from, features)
	})
}

// All is Features for a stack that may be large.
func (m Map) All(ctx context.Context, x spd.Matrices) (all batch.Matrices, err error) {
	err = m.Each(ctx, x, func(from int, features batch.Matrices) error {
		if features.Rows == x.Len() { // one piece needs no copy
			all = features
			return nil
		}
		if from == 0 {
			all = batch.New(1, x.Len(), features.Cols)
		}
		copy(all.Data[from*features.Cols:], features.Data)
		return nil
	})
	return all, err
}

// Put saves the reference.
func (m Map) Put(f *archive.File) { saved.PutStack(f, "reference", m.Reference) }

// Load reads the map of real or complex matrices.
func Load(f *archive.File, hermitian bool) (Map, error) {
	reference, err := saved.Stack(f, "reference", 1, false)
	return Map{Reference: reference, Packed: hermitian}, err
}

// LoadBeside is [Load] for a model whose named array has a column for each feature. Format 1 did not pack the features
// of complex matrices with a null space, and the width of that array shows it.
func LoadBeside(f *archive.File, hermitian bool, array string) (Map, error) {
	m, err := Load(f, hermitian)
	if shape := f.Arrays[array].Shape; len(shape) == 2 && shape[1] == triangle(m.Size()) {
		m.Packed = false
	}
	return m, err
}
