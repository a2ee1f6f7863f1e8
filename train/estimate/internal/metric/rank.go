package metric

import (
	"context"
	"math"
	"slices"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// Without shrinkage, the directions beyond the number of classes would be arbitrary.
var narrowShrinkage = []float64{0.1, 1, 0.01, 10, 0.001}

// narrowFactor returns a factor of o.Rank rows. It first keeps that many discriminants, among which GMML is a
// mere scaling; the other methods learn within them.
func (o Options) narrowFactor(ctx context.Context, e Examples, info *Choices) (batch.Matrices, error) {
	t, shrinkage, err := o.chooseNarrow(ctx, e)
	if err != nil {
		return batch.Matrices{}, err
	}
	s, d := e.scatters()
	directions, spreads, err := discriminants(s, d, shrinkage, o.Rank)
	if err != nil || !o.iterates() {
		info.T, info.Shrinkage = t, shrinkage
		return stretched(directions, spreads, t), err
	}

	e.X = dense.Product(e.X, directions.T(), batch.Mul)
	o.Rank = 0
	factor, err := o.factor(ctx, e, info)
	if err != nil {
		return factor, err
	}

	// A rotation changes no distance, and can put first the columns in which dissimilar rows differ most.
	factor = dense.Product(factor, directions, batch.Mul)
	rotation, _, err := leading(d, factor, factor.Rows)
	return dense.Product(rotation, factor, batch.Mul), err
}

// chooseNarrow chooses the discriminants' shrinkage, and GMML's t among them.
func (o Options) chooseNarrow(ctx context.Context, e Examples) (t, shrinkage float64, err error) {
	ts, shrinkages := o.candidates([]float64{0, 0.2, 0.5}, narrowShrinkage)
	if o.iterates() {
		ts = ts[:1]
	}
	best, err := o.choose(e, len(shrinkages)*len(ts), func(tr trial, scores []float64) error {
		s, d := tr.train.scatters()
		return work.Each(ctx, len(shrinkages), func(k int) error {
			directions, spreads, err := discriminants(s, d, shrinkages[k], o.Rank)
			if err != nil {
				return err
			}
			for i, t := range ts {
				score, err := tr.rate(ctx, stretched(directions, spreads, t))
				if err != nil {
					return err
				}
				scores[k*len(ts)+i] += score
			}
			return nil
		})
	})
	return ts[best%len(ts)], shrinkages[best/len(ts)], err
}

// rate scores a factor by retrieval or, where there is none, by the share of right answers.
func (tr trial) rate(ctx context.Context, factor batch.Matrices) (float64, error) {
	z := dense.Product(tr.rows, factor.T(), batch.Mul)
	if score := tr.retrieval(z); !math.IsNaN(score) {
		return score, nil
	}
	correct, total, err := tr.judge(ctx, z)
	return float64(correct) / float64(total), err
}

// discriminants returns, as rows, the k directions in which D is largest beside the shrunk S, and those ratios. That S
// is I among them.
func discriminants(s, d batch.Matrices, shrinkage float64, k int) (batch.Matrices, []float64, error) {
	r, err := regularize(s, d, shrinkage)
	if err != nil {
		return batch.Matrices{}, nil, err
	}
	w := r.whitener()
	directions, spreads, err := leading(d, w, k)
	return dense.Product(directions, w, batch.Mul), spreads, err
}

// leading returns the k largest eigenvalues of WDW', falling, and their vectors as rows.
func leading(d, w batch.Matrices, k int) (vectors batch.Matrices, values []float64, err error) {
	inner := batch.New(1, w.Rows, w.Rows)
	batch.Congruence(inner, d, w.T())
	vectors, values = batch.New(1, w.Rows, w.Rows), make([]float64, w.Rows)
	err = batch.SymEig(values, vectors, inner)

	order := pick.UpTo(w.Rows)
	slices.Reverse(order)
	return dense.Take(vectors, order[:k]), pick.From(values, order[:k]), err
}

// stretched is the factor of GMML's I #t Λ, among the discriminants.
func stretched(directions batch.Matrices, spreads []float64, t float64) batch.Matrices {
	factor := directions.Clone()
	for i, spread := range spreads {
		batch.Scale(dense.Row(factor, i), math.Pow(max(spread, 0x1p-52), t/2), dense.Row(factor, i))
	}
	return factor
}
