package classify

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/covariance"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
	"github.com/spdopt/spdopt/train/estimate/internal/saved"
	"github.com/spdopt/spdopt/train/estimate/internal/tangent"
)

// linear scores a class by w'f + b, for the tangent features f.
type linear struct {
	tangent.Map
	weights batch.Matrices // a row for each class
	offsets []float64
}

func ldaMemory(n, d, classes int) float64 {
	width := d * (d + 1) / 2
	return memory.Table(2*n+5*classes, width) + memory.Matrices(3, min(n, width))
}

// fitLDA is Fisher's linear discriminant: for a class with the mean m,
//
//	w = Σ⁻¹m,  b = −w'm/2.
//
// Σ is the mean of the classes' covariances, each shrunk towards its own diagonal as in scikit-learn. That is D + Z'Z,
// for a diagonal D and scaled residuals Z, and is never formed where there are fewer samples than features.
func fitLDA(ctx context.Context, t *trainingSet) (rule, error) {
	if err := t.mapToTangent(ctx); err != nil {
		return nil, err
	}
	p, err := pool(ctx, t.features, pick.Members(t.class, len(t.settings.Classes)))
	if err != nil {
		return nil, err
	}

	// With S = D^-½, Σ⁻¹ is S·(I + (ZS)'ZS)⁻¹·S. A feature that never varies within a class gets a little variance, so
	// that D can be inverted.
	spread := floats.Dot(t.features.Data, t.features.Data) / float64(len(t.features.Data))
	scale := dense.Mean(p.diagonals)
	for j, variance := range scale {
		scale[j] = 1 / math.Sqrt(max(variance, 1e-10*cmp.Or(spread, 1)))
	}
	weights := p.means.Clone()
	dense.ScaleColumns(weights, scale)
	dense.ScaleColumns(p.residuals, scale)
	if weights, err = divideByGram(weights, p.residuals); err != nil {
		return nil, err
	}
	dense.ScaleColumns(weights, scale)

	offsets := make([]float64, weights.Rows)
	for k := range offsets {
		offsets[k] = -floats.Dot(dense.Row(weights, k), dense.Row(p.means, k)) / 2
	}
	return linear{t.tangent, weights, offsets}, ctx.Err()
}

// pooled has the parts of Σ.
type pooled struct {
	means, diagonals batch.Matrices // a row for each class; D is the mean of the diagonals
	residuals        batch.Matrices // Z
}

func pool(ctx context.Context, features batch.Matrices, members [][]int) (pooled, error) {
	classes := len(members)
	p := pooled{
		means:     batch.New(1, classes, features.Cols),
		diagonals: batch.New(1, classes, features.Cols),
		residuals: batch.New(1, features.Rows, features.Cols),
	}
	return p, work.Each(ctx, classes, func(k int) error {
		rows := dense.Take(features, members[k])
		mean := dense.Mean(rows)
		copy(dense.Row(p.means, k), mean)
		dense.Subtract(rows, mean)

		variances, amount := ledoitWolf(rows)
		floats.ScaleTo(dense.Row(p.diagonals, k), amount, variances)
		share := math.Sqrt((1 - amount) / float64(rows.Rows*classes))
		for i, at := range members[k] {
			floats.ScaleTo(dense.Row(p.residuals, at), share, dense.Row(rows, i))
		}
		return nil
	})
}

// ledoitWolf returns the variances of centred rows, and how far to shrink their correlations.
func ledoitWolf(rows batch.Matrices) (variances []float64, amount float64) {
	n := float64(rows.Rows)
	variances = make([]float64, rows.Cols)
	for i := range rows.Rows {
		for j, v := range dense.Row(rows, i) {
			variances[j] += v * v / n
		}
	}
	if rows.Rows < 3 { // the rule would trust two rows entirely
		return variances, 1
	}

	rounding := 1e-24 * floats.Max(variances)
	scale, varying := make([]float64, rows.Cols), 0.0
	for j, v := range variances {
		if v > rounding {
			scale[j] = 1 / math.Sqrt(v)
			varying++
		}
	}
	rows = rows.Clone()
	dense.ScaleColumns(rows, scale)

	fourths := 0.0
	for i := range rows.Rows {
		fourths += math.Pow(floats.Dot(dense.Row(rows, i), dense.Row(rows, i)), 2)
	}
	gram := smallerGram(rows) // either has the same norm
	return variances, covariance.LedoitWolfAmount(floats.Dot(gram.Data, gram.Data)/(n*n), fourths, varying, n)
}

// smallerGram returns ZZ' if there are fewer rows than columns, and else Z'Z.
func smallerGram(z batch.Matrices) batch.Matrices {
	if z.Rows < z.Cols {
		return dense.Product(z, z.T(), batch.MulSym)
	}
	return dense.Product(z.T(), z, batch.MulSym)
}

// divideByGram returns B(I + Z'Z)⁻¹. With few rows, that is B − BZ'(I + ZZ')⁻¹Z, by Woodbury's identity.
func divideByGram(b, z batch.Matrices) (batch.Matrices, error) {
	gram := smallerGram(z)
	dense.AddDiagonal(gram, 1)
	root, err := dense.InverseRoot(gram)
	if err != nil {
		return b, err
	}
	if z.Rows >= z.Cols {
		return divideBy(b, root), nil
	}

	less := dense.Product(divideBy(dense.Product(b, z.T(), batch.Mul), root), z, batch.Mul)
	floats.SubTo(less.Data, b.Data, less.Data)
	return less, nil
}

// divideBy returns BM⁻¹, given the [dense.InverseRoot] of M.
func divideBy(b, root batch.Matrices) batch.Matrices {
	return dense.Product(dense.Product(b, root.T(), batch.Mul), root, batch.Mul)
}

func (r linear) scores(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	features, err := r.Features(ctx, x)
	if err != nil {
		return features, err
	}
	scores := dense.Product(features, r.weights.T(), batch.Mul)
	for i := range x.N {
		floats.Add(dense.Row(scores, i), r.offsets)
	}
	return scores, nil
}

// Linear is estimate.Linear.
type Linear struct {
	Weights   *mat.Dense
	Complex   bool
	Offsets   []float64
	Patterns  spd.Matrices
	Reference spd.Matrices
}

// Linear returns the weights of [LDA], and refuses any other method.
func (m Model) Linear() (Linear, error) {
	r, ok := m.rule.(linear)
	if !ok {
		return Linear{}, fault.Inputf("the method %s has no weights; only %s has", m.Method, LDA)
	}
	weights, offsets := r.weights.Clone(), slices.Clone(r.offsets)
	if weights.Rows == 2 { // only the difference counts
		floats.Sub(dense.Row(weights, 1), dense.Row(weights, 0))
		weights = dense.Range(weights, 1, 2)
		offsets = []float64{offsets[1] - offsets[0]}
	}

	patterns, err := spd.TangentMatrices(r.Unpack(dense.Mat(weights)))
	if err != nil {
		return Linear{}, err
	}
	if m.Hermitian && !r.Packed { // a real form has every product twice
		floats.Scale(2, patterns.Data)
	}
	return Linear{
		Weights:   dense.Mat(weights),
		Complex:   r.Packed,
		Offsets:   offsets,
		Patterns:  m.Of(m.Space.Lift(patterns)),
		Reference: m.Of(m.Space.Lift(r.Reference.Clone())),
	}, nil
}

func (r linear) Put(f *archive.File) {
	r.Map.Put(f)
	saved.PutRows(f, "weights", r.weights)
	f.Put("offsets", r.offsets)
}

func loadLDA(f *archive.File, s Settings) (_ rule, err error) {
	var r linear
	if r.Map, err = tangent.LoadBeside(f, s.Hermitian, "weights"); err != nil {
		return nil, err
	}
	if r.weights, err = saved.Rows(f, "weights", len(s.Classes), r.Width()); err != nil {
		return nil, err
	}
	r.offsets, err = saved.Numbers(f, "offsets", len(s.Classes))
	return r, err
}
