package estimate

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// ClassLDA is linear discriminant analysis of the tangent features, with the shrinkage of Ledoit and Wolf.
const ClassLDA ClassMethod = "lda"

var ldaMethod = classMethod{ClassLDA, 2, fitLDA, loadLDA, func(n, d, classes int) float64 {
	width := d * (d + 1) / 2
	return memory.Table(2*n+5*classes, width) + memory.Matrices(3, min(n, width))
}}

// linear scores a class by w'f + b, for the tangent features f.
type linear struct {
	tangentMap
	weights batch.Matrices // a row for each class
	offsets []float64
}

// fitLDA pools the classes' covariances, each shrunk towards its own diagonal as in scikit-learn. That is D + Z'Z for
// a diagonal D and scaled residuals Z.
func fitLDA(ctx context.Context, l *trainingSet) (rule, error) {
	if err := l.tangent(ctx); err != nil {
		return nil, err
	}
	members, width := pick.Members(l.class, len(l.settings.Classes)), l.features.Cols
	means, diagonals, z := batch.New(1, len(members), width), batch.New(1, len(members), width), l.features.Clone()
	err := work.Each(ctx, len(members), func(k int) error {
		rows := dense.Take(l.features, members[k])
		copy(dense.Row(means, k), dense.Mean(rows))
		rows = dense.Centred(rows, dense.Row(means, k))
		variances, amount := ledoitWolf(rows)
		floats.ScaleTo(dense.Row(diagonals, k), amount, variances)
		for i, at := range members[k] {
			floats.ScaleTo(dense.Row(z, at), math.Sqrt((1-amount)/float64(rows.Rows*len(members))), dense.Row(rows, i))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// A feature that never varies within a class gets a little variance, so that D can be inverted.
	scale, spread := dense.Mean(diagonals), floats.Dot(l.features.Data, l.features.Data)/float64(len(l.features.Data))
	for j, v := range scale {
		scale[j] = 1 / math.Sqrt(max(v, 1e-10*cmp.Or(spread, 1)))
	}
	r := linear{tangentMap: l.tangentMap, weights: means.Clone()}
	dense.ScaleColumns(z, scale)
	dense.ScaleColumns(r.weights, scale)
	if r.weights, err = divideByGram(r.weights, z); err != nil {
		return nil, err
	}
	dense.ScaleColumns(r.weights, scale)
	for k := range members {
		r.offsets = append(r.offsets, -floats.Dot(dense.Row(r.weights, k), dense.Row(means, k))/2)
	}
	return r, ctx.Err()
}

// ledoitWolf returns the variances of centred rows, and how far to shrink their correlations.
func ledoitWolf(rows batch.Matrices) (variances []float64, amount float64) {
	n, variances, scale := float64(rows.Rows), make([]float64, rows.Cols), make([]float64, rows.Cols)
	for i := range rows.Rows {
		for j, v := range dense.Row(rows, i) {
			variances[j] += v * v / n
		}
	}
	varying, least := 0.0, 1e-24*floats.Max(variances)
	for j, v := range variances {
		if v > least {
			scale[j], varying = 1/math.Sqrt(v), varying+1
		}
	}
	if rows.Rows < 3 { // the rule would trust two rows entirely
		return variances, 1
	}
	rows = rows.Clone()
	dense.ScaleColumns(rows, scale)
	fourths, gram := 0.0, smallerGram(rows)
	for i := range rows.Rows {
		fourths += math.Pow(floats.Dot(dense.Row(rows, i), dense.Row(rows, i)), 2)
	}
	return variances, CovarianceOptions{Method: CovarianceLedoitWolf}.amount(floats.Dot(gram.Data, gram.Data)/(n*n), fourths, varying, n)
}

// smallerGram returns ZZ' if there are fewer rows than columns, and else Z'Z.
func smallerGram(z batch.Matrices) batch.Matrices {
	if z.Rows < z.Cols {
		return dense.Product(z, z.T(), batch.MulSym)
	}
	return dense.Product(z.T(), z, batch.MulSym)
}

// divideByGram returns B(I + Z'Z)⁻¹. With few rows, that is B − BZ'(I + ZZ')⁻¹Z.
func divideByGram(b, z batch.Matrices) (batch.Matrices, error) {
	gram := smallerGram(z)
	dense.AddDiagonal(gram, 1)
	root, err := dense.InverseRoot(gram)
	if err != nil {
		return b, err
	}
	divide := func(b batch.Matrices) batch.Matrices {
		return dense.Product(dense.Product(b, root.T(), batch.Mul), root, batch.Mul)
	}
	if z.Rows >= z.Cols {
		return divide(b), nil
	}
	less := dense.Product(divide(dense.Product(b, z.T(), batch.Mul)), z, batch.Mul)
	floats.SubTo(less.Data, b.Data, less.Data)
	return less, nil
}

func (r linear) scores(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	features, err := r.features(ctx, x)
	if err != nil {
		return features, err
	}
	scores := dense.Product(features, r.weights.T(), batch.Mul)
	for i := range x.N {
		floats.Add(dense.Row(scores, i), r.offsets)
	}
	return scores, nil
}

func (r linear) put(f *archive.File) {
	r.tangentMap.put(f)
	putRows(f, "weights", r.weights)
	f.Put("offsets", r.offsets)
}

func loadLDA(f *archive.File, s classifierSettings) (_ rule, err error) {
	var r linear
	if r.tangentMap, err = loadTangentMap(f, s.preparation); err != nil {
		return nil, err
	}
	r.tangentMap = r.sized(f, "weights")
	if r.weights, err = savedRows(f, "weights", len(s.Classes), r.width()); err != nil {
		return nil, err
	}
	r.offsets, err = savedNumbers(f, "offsets", len(s.Classes))
	return r, err
}
