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

// GMML is S⁻¹ #t D (Zadeh, Hosseini and Sra, 2016), once the shrinkage has been added to both. See estimate.GMML.
func GMML(s, d batch.Matrices, t, shrinkage float64) (*mat.SymDense, []int, error) {
	r, err := regularize(s, d, shrinkage)
	if err != nil {
		return nil, nil, err
	}
	w := r.inverseFactor()
	m, err := spd.Geodesic(dense.Product(w.T(), w, batch.MulSym).Sym(0), r.d.Sym(0), t)
	if err != nil {
		return nil, nil, err
	}

	floats.Scale(math.Pow(r.level, 2*t-1), m.RawSymmetric().Data) // which puts the level back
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

	for j := range n {
		if at := j*n + j; s.Data[at] == 0 && r.d.Data[at] == 0 {
			r.constant = append(r.constant, j)
			s.Data[at], r.d.Data[at] = 1, 1
		}
	}
	shrink := func(amount float64) {
		dense.AddDiagonal(s, amount)
		dense.AddDiagonal(r.d, amount)
	}
	shrink(shrinkage)
	if nearlySingular(pair) {
		shrink(leastShrinkage)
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

func (r regular) inverseFactor() batch.Matrices {
	inverse := batch.New(1, r.factor.Rows, r.factor.Cols)
	batch.InvertLower(inverse, r.factor)
	return inverse
}

// whitener returns the W for which WSW' = I, at the level that S had.
func (r regular) whitener() batch.Matrices {
	w := r.inverseFactor()
	floats.Scale(1/math.Sqrt(r.level), w.Data)
	return w
}

// tryGMML adds to correct the score of each t. With S = L L' and L' D L = V' Λ V, the metric's factor is
// Λ^(t/2) V L⁻¹, so one eigendecomposition serves every t.
func (tr trial) tryGMML(ctx context.Context, s, d batch.Matrices, shrinkage float64, ts, correct []float64) error {
	r, err := regularize(s, d, shrinkage)
	if err != nil {
		return err
	}
	n := s.Rows
	inner := batch.New(1, n, n)
	batch.Congruence(inner, r.d, r.factor)
	values, vectors := make([]float64, n), batch.New(1, n, n)
	if err := batch.SymEig(values, vectors, inner); err != nil {
		return err
	}
	base := dense.Product(tr.rows, dense.Product(vectors, r.inverseFactor(), batch.Mul).T(), batch.Mul)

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
