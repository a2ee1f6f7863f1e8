package metric

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// leastShrinkage is what a singular scatter matrix gets at the least.
const leastShrinkage = 1e-6

// Of candidates that score alike the earlier is chosen, so the cautious ones come first.
var (
	defaultT         = []float64{0.2, 0.1, 0.3, 0, 0.4, 0.5, 0.7, 0.9}
	defaultShrinkage = []float64{0.1, 1, 0.01, 0}
)

// GMML is estimate.GMML, with that shrinkage.
func GMML(s, d batch.Matrices, t, shrinkage float64) (*mat.SymDense, []int, error) {
	r, err := regularize(s, d, shrinkage)
	if err != nil {
		return nil, nil, err
	}
	w := batch.New(1, s.Rows, s.Rows)
	batch.InvertLower(w, r.factor)
	m, err := spd.Geodesic(dense.Product(w.T(), w, batch.MulSym).Sym(0), r.d.Sym(0), t)
	if err != nil {
		return nil, nil, err
	}
	floats.Scale(math.Pow(r.level, 2*t-1), m.RawSymmetric().Data)
	return m, r.constant, nil
}

// regular holds scatter matrices made positive definite and divided by level.
type regular struct {
	factor, d batch.Matrices // of S, the Cholesky factor
	level     float64        // the mean diagonal entry of S
	constant  []int
}

func regularize(s, d batch.Matrices, shrinkage float64) (regular, error) {
	n := s.Rows
	// Where similar rows are equal, S is rounding error and gives no scale.
	trace := max(mat.Trace(s.Sym(0)), 1e-3*mat.Trace(d.Sym(0)))
	r := regular{level: cmp.Or(trace/float64(n), 1), factor: batch.New(1, n, n)}
	pair := batch.Of(slices.Concat(s.Data, d.Data), 2, n, n)
	floats.Scale(1/math.Abs(r.level), pair.Data)
	s, r.d = pair.Slice(0, 1), pair.Slice(1, 2)
	add := func(j int, v float64) { s.Data[j*n+j], r.d.Data[j*n+j] = s.Data[j*n+j]+v, r.d.Data[j*n+j]+v }
	for j := range n {
		if s.Data[j*n+j] == 0 && r.d.Data[j*n+j] == 0 {
			r.constant = append(r.constant, j)
			add(j, 1)
		}
		add(j, shrinkage)
	}
	if nearlySingular(pair) {
		for j := range n {
			add(j, leastShrinkage)
		}
	}
	if err := spd.Validate(pair); err != nil {
		return r, fault.Inputf("of the two scatter matrices, %w", err)
	}
	return r, batch.Cholesky(r.factor, s)
}

// nearlySingular allows for a column that is a sum of others but for the rounding of a file.
func nearlySingular(x batch.Matrices) bool {
	x = x.Clone()
	for i := range x.N {
		for j := range x.Rows {
			x.At(i)[j*x.Rows+j] *= 1 - 1e-9
		}
	}
	return batch.Cholesky(batch.New(x.N, x.Rows, x.Rows), x) != nil
}

// candidates returns the settings to choose from: those given, or else these.
func (o Options) candidates(ts, shrinkages []float64) (_, _ []float64) {
	if len(o.T) > 0 {
		ts = o.T
	}
	if len(o.Shrinkage) > 0 {
		shrinkages = o.Shrinkage
	}
	return ts, shrinkages
}

// fitGMML chooses t and the shrinkage, and records them in info.
func (o Options) fitGMML(ctx context.Context, e Examples, info *Choices) (*mat.SymDense, error) {
	ts, shrinkages := o.candidates(defaultT, defaultShrinkage)
	best, err := o.choose(e, len(shrinkages)*len(ts), func(tr trial, correct []float64) error {
		s, d := tr.train.scatters()
		return work.Each(ctx, len(shrinkages), func(k int) error {
			return tr.tryGMML(ctx, s, d, shrinkages[k], ts, correct[k*len(ts):(k+1)*len(ts)])
		})
	})
	if err != nil {
		return nil, err
	}
	info.T, info.Shrinkage = ts[best%len(ts)], shrinkages[best/len(ts)]
	s, d := e.scatters()
	m, _, err := GMML(s, d, info.T, info.Shrinkage)
	return m, err
}

// tryGMML adds to correct the score of each t. With S = L L' and L' D L = V' Λ V, the metric's factor is
// Λ^(t/2) V L⁻¹, so one eigendecomposition serves every t.
func (tr trial) tryGMML(ctx context.Context, s, d batch.Matrices, shrinkage float64, ts, correct []float64) error {
	r, err := regularize(s, d, shrinkage)
	if err != nil {
		return err
	}
	n := s.Rows
	inner, vectors, values := batch.New(1, n, n), batch.New(1, n, n), make([]float64, n)
	batch.Congruence(inner, r.d, r.factor)
	if err := batch.SymEig(values, vectors, inner); err != nil {
		return err
	}
	batch.InvertLower(inner, r.factor)
	base := dense.Product(tr.rows, dense.Product(vectors, inner, batch.Mul).T(), batch.Mul)
	z, stretch := base.Clone(), make([]float64, n)
	for i, t := range ts {
		for j, v := range values {
			stretch[j] = math.Pow(max(v/values[n-1], 0x1p-52), t/2) // below that an eigenvalue is rounding error
		}
		copy(z.Data, base.Data)
		dense.ScaleColumns(z, stretch)
		right, _, err := tr.judge(ctx, z)
		if err != nil {
			return err
		}
		correct[i] += float64(right)
	}
	return nil
}
