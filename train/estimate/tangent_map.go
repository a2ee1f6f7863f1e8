package estimate

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A tangentMap turns prepared matrices into tangent features.
type tangentMap struct {
	reference batch.Matrices
	packed    bool // the matrices are real forms, and the features are those of the complex ones, part by part
}

func (c tangentMap) size() int { return c.reference.Rows }

func (c tangentMap) width() int {
	if d := c.size() / 2; c.packed {
		return d * (d + 1)
	}
	return c.size() * (c.size() + 1) / 2
}

func (c tangentMap) features(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	all, err := spd.TangentFeatures(ctx, x, c.reference.Sym(0))
	if err != nil {
		return batch.Matrices{}, err
	}
	features := batch.Of(all.RawMatrix().Data, 1, x.N, all.RawMatrix().Cols)
	if !c.packed {
		return features, nil
	}
	// Each even row of a real form has, from the diagonal on, the conjugates of a row of the complex matrix.
	packed := make([]float64, 0, x.N*c.width())
	for i := range x.N {
		for rest, length := dense.Row(features, i), c.size(); length > 0; rest, length = rest[2*length-1:], length-2 {
			packed = append(packed, rest[0], 0)
			for j := 2; j < length; j += 2 {
				packed = append(packed, rest[j], -rest[j+1])
			}
		}
	}
	return batch.Of(packed, 1, x.N, c.width()), nil
}

// eachFeatures gives f those of a piece at a time.
func (c tangentMap) eachFeatures(ctx context.Context, x spd.Matrices, f func(from int, features batch.Matrices) error) error {
	return x.Pieces(ctx, func(from int, piece batch.Matrices) error {
		features, err := c.features(ctx, piece)
		if err != nil {
			return err
		}
		return f(from, features)
	})
}

func (c tangentMap) allFeatures(ctx context.Context, x spd.Matrices) (all batch.Matrices, err error) {
	err = c.eachFeatures(ctx, x, func(from int, features batch.Matrices) error {
		if features.Rows == x.Len() {
			all = features
			return nil
		} else if from == 0 {
			all = batch.New(1, x.Len(), features.Cols)
		}
		copy(all.Data[from*features.Cols:], features.Data)
		return nil
	})
	return all, err
}

// unpack turns the features of complex matrices back into those of their real forms.
func (c tangentMap) unpack(features *mat.Dense) *mat.Dense {
	if !c.packed {
		return features
	}
	n, _ := features.Dims()
	all := mat.NewDense(n, c.size()*(c.size()+1)/2, nil)
	for i := range n {
		from, to := features.RawRowView(i), all.RawRowView(i)
		for length := c.size(); length > 0; from, to, length = from[length:], to[2*length-1:], length-2 {
			to[0], to[length] = from[0], from[0]
			for j := 2; j < length; j += 2 {
				to[j], to[j+1], to[length+j-1], to[length+j] = from[j], -from[j+1], from[j+1], from[j]
			}
		}
	}
	return all
}

func (c tangentMap) put(f *archive.File) { putStack(f, "reference", c.reference) }

func loadTangentMap(f *archive.File, p preparation) (tangentMap, error) {
	reference, err := savedStack(f, "reference", 1, false)
	return tangentMap{reference, p.Hermitian}, err
}

// sized takes the kind of its features from the width of an array that weighs them.
func (c tangentMap) sized(f *archive.File, name string) tangentMap {
	shape := f.Arrays[name].Shape
	c.packed = c.packed && !(len(shape) == 2 && shape[1] == c.size()*(c.size()+1)/2)
	return c
}
