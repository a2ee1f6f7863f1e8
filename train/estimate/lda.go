package estimate

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/work"
)

// linear scores a class by w'f + b, for the tangent features f.
type linear struct {
	chart
	weights batch.Matrices // a row for each class
	offsets []float64
}

// fitLDA pools the classes' covariances, each shrunk towards its own diagonal as in scikit-learn. That is D + Z'Z for
// a diagonal D and scaled residuals Z.
func fitLDA(ctx context.Context, l *lesson) (rule, error) {
	if err := l.tangent(ctx); err != nil {
		return nil, err
	}
	members, width := membersOf(l.class, len(l.settings.Classes)), l.features.Cols
	means, diagonals, z := batch.New(1, len(members), width), batch.New(1, len(members), width), l.features.Clone()
	err := work.Each(ctx, len(members), func(k int) error {
		rows := pickRows(l.features, members[k])
		copy(rowAt(means, k), meanRow(rows))
		rows = centred(rows, rowAt(means, k))
		variances, amount := ledoitWolf(rows)
		floats.ScaleTo(rowAt(diagonals, k), amount, variances)
		for i, at := range members[k] {
			floats.ScaleTo(rowAt(z, at), math.Sqrt((1-amount)/float64(rows.Rows*len(members))), rowAt(rows, i))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// A feature that never varies within a class gets a little variance, so that D can be inverted.
	scale, spread := meanRow(diagonals), floats.Dot(l.features.Data, l.features.Data)/float64(len(l.features.Data))
	for j, v := range scale {
		scale[j] = 1 / math.Sqrt(max(v, 1e-10*cmp.Or(spread, 1)))
	}
	r := linear{chart: l.chart, weights: means.Clone()}
	scaleColumns(z, scale)
	scaleColumns(r.weights, scale)
	if r.weights, err = divideByGram(r.weights, z); err != nil {
		return nil, err
	}
	scaleColumns(r.weights, scale)
	for k := range members {
		r.offsets = append(r.offsets, -floats.Dot(rowAt(r.weights, k), rowAt(means, k))/2)
	}
	return r, ctx.Err()
}

// ledoitWolf returns the variances of centred rows, and how far to shrink their correlations.
func ledoitWolf(rows batch.Matrices) (variances []float64, amount float64) {
	n, variances, scale := float64(rows.Rows), make([]float64, rows.Cols), make([]float64, rows.Cols)
	for i := range rows.Rows {
		for j, v := range rowAt(rows, i) {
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
	scaleColumns(rows, scale)
	fourths, gram := 0.0, smallerGram(rows)
	for i := range rows.Rows {
		fourths += math.Pow(floats.Dot(rowAt(rows, i), rowAt(rows, i)), 2)
	}
	return variances, CovarianceOptions{Method: CovarianceLedoitWolf}.amount(floats.Dot(gram.Data, gram.Data)/(n*n), fourths, varying, n)
}

// smallerGram returns ZZ' if there are fewer rows than columns, and else Z'Z.
func smallerGram(z batch.Matrices) batch.Matrices {
	if z.Rows < z.Cols {
		return product(z, z.T(), batch.MulSym)
	}
	return product(z.T(), z, batch.MulSym)
}

// divideByGram returns B(I + Z'Z)⁻¹. With few rows, that is B − BZ'(I + ZZ')⁻¹Z.
func divideByGram(b, z batch.Matrices) (batch.Matrices, error) {
	gram := smallerGram(z)
	addDiagonal(gram, 1)
	root, err := inverseRoot(gram)
	if err != nil {
		return b, err
	}
	divide := func(b batch.Matrices) batch.Matrices {
		return product(product(b, root.T(), batch.Mul), root, batch.Mul)
	}
	if z.Rows >= z.Cols {
		return divide(b), nil
	}
	less := product(divide(product(b, z.T(), batch.Mul)), z, batch.Mul)
	floats.SubTo(less.Data, b.Data, less.Data)
	return less, nil
}

func (r linear) scores(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	features, err := r.features(ctx, x)
	if err != nil {
		return features, err
	}
	scores := product(features, r.weights.T(), batch.Mul)
	for i := range x.N {
		floats.Add(rowAt(scores, i), r.offsets)
	}
	return scores, nil
}

func (r linear) put(f *archive.File) {
	r.chart.put(f)
	putRows(f, "weights", r.weights)
	f.Put("offsets", r.offsets)
}

func loadLDA(f *archive.File, s classifierSettings) (_ rule, err error) {
	var r linear
	if r.chart, err = loadChart(f, s.preparation); err != nil {
		return nil, err
	}
	if r.weights, err = savedRows(f, "weights", len(s.Classes), r.width()); err != nil {
		return nil, err
	}
	r.offsets, err = savedNumbers(f, "offsets", len(s.Classes))
	return r, err
}
