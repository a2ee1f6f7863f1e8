package estimate

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/gmm"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// Predict returns the most probable component of each row of x, and its log-density under the mixture.
// The rows have all the columns of those that were fitted, whether kept or not.
func (m *Mixture) Predict(ctx context.Context, x *mat.Dense) (component []int, logDensity []float64, err error) {
	out, err := m.Apply(ctx, Input{Table: dataset.Table{Rows: x}})
	return out.Labels.Class, out.LogDensities, err
}

// Takes implements [Predictor].
func (*Mixture) Takes() Data { return DataRows }

// Apply implements [Predictor]. It gives what Predict does and, as the probabilities, the components'
// responsibilities. Where both tables have headers, columns are matched by name.
func (m *Mixture) Apply(ctx context.Context, in Input) (out Output, err error) {
	if in.Table.Rows == nil || in.Table.Rows.IsEmpty() {
		return out, fault.Inputf("there are no rows to score")
	}
	table, err := in.Table.Reorder(m.settings.Columns)
	if err != nil {
		return out, err
	}
	n, d := table.Rows.Dims()
	if d != m.settings.Width {
		return out, fault.Inputf("the rows have %d columns, but the mixture was fitted to %d", d, m.settings.Width)
	}
	columns := 3 + in.results(len(m.model.Weights))
	if len(m.settings.Kept) < d { // they are copied out
		columns += len(m.settings.Kept)
	}
	if err := memory.Admit(ctx, memory.Table(n, columns), table.Rows.RawMatrix().Data); err != nil {
		return out, err
	}
	for k := range m.model.Weights {
		out.Labels.Names = append(out.Labels.Names, strconv.Itoa(k))
	}
	if in.Probabilities {
		out.Probabilities = mat.NewDense(n, len(m.model.Weights), nil)
	}
	if out.Labels.Class, out.LogDensities, err = m.model.Score(ctx, gmm.Columns(table.Rows, m.settings.Kept), out.Probabilities); err != nil {
		return Output{}, err
	}
	if i := slices.IndexFunc(out.LogDensities, notFinite); i >= 0 {
		return Output{}, fault.Inputf("row %d has a value that is not finite, or is too far from every component to have a density; repair or remove it", i+1)
	}
	if unused := d - len(m.settings.Kept); unused > 0 {
		out.tell(fault.Notef(fault.Warning, "the mixture ignores %d of the columns, which were constant or dependent when it was fitted", unused))
	}
	if i, j := m.stray(table.Rows); i >= 0 {
		out.tell(fault.Notef(fault.Warning, "row %d has %g in column %d, which was constant when the mixture was fitted; its density does not show that",
			i+1, table.Rows.At(i, j), j+1))
	}
	return out, nil
}

// stray finds a cell of x that departs from a column that was constant in fitting. It gives -1 for both if there is none.
func (m *Mixture) stray(x *mat.Dense) (row, column int) {
	n, d := x.Dims()
	for j := range d {
		value, constant := m.settings.Constant[j]
		for i := 0; constant && i < n; i++ {
			if math.Abs(x.At(i, j)-value) > 1e-6*math.Abs(value) {
				return i, j
			}
		}
	}
	return -1, -1
}

// Sample draws n rows, and returns the component of each too. They have every column, but for any that was left out of
// the fit and that an older file knows nothing of.
func (m *Mixture) Sample(n int, seed uint64) (rows *mat.Dense, component []int, err error) {
	means, roots := m.model.Gaussians()
	d := roots.Rows
	if most := int(min(memory.MaxBytes, math.MaxInt)/8) / d; n < 1 || n > most {
		return nil, nil, fault.Inputf("cannot draw %d rows; ask for 1 to %d", n, most)
	}
	if err := memory.Check(context.Background(), memory.Table(n, d+m.settings.Width+1), 0); err != nil {
		return nil, nil, err
	}
	random, noise := rand.New(rand.NewPCG(seed, 0)), batch.New(1, 1, d)
	ends, x := floats.CumSum(m.Weights(), m.model.Weights), batch.New(1, n, d)
	for i := range n {
		k, _ := slices.BinarySearch(ends[:len(ends)-1], random.Float64())
		for j := range noise.Data {
			noise.Data[j] = random.NormFloat64()
		}
		batch.Mul(dense.Range(x, i, i+1), noise, roots.Slice(k, k+1).T())
		floats.Add(dense.Row(x, i), means.RawRowView(k))
		component = append(component, k)
	}
	return dense.Mat(m.settings.complete(x)), component, nil
}

// complete puts the columns that were left out among the kept ones.
func (s mixtureSettings) complete(x batch.Matrices) batch.Matrices {
	if x.Cols == s.Width {
		return x
	}
	all := make([]float64, 0, x.Rows*s.Width)
	for kept := range slices.Chunk(x.Data, x.Cols) {
		for j, next := 0, 0; j < s.Width; j++ {
			if value, constant := s.Constant[j]; constant {
				all = append(all, value)
			} else if c := s.Dependent[j]; c != nil {
				all = append(all, floats.Dot(c[:x.Cols], kept)+c[x.Cols])
			} else if next < x.Cols && s.Kept[next] == j {
				all = append(all, kept[next])
				next++
			}
		}
	}
	return batch.Of(all, 1, x.Rows, len(all)/x.Rows)
}

// combinations regresses each dependent column on the kept ones. It gives their coefficients, and then the constant.
func combinations(x *mat.Dense, kept, dependent []int) map[int][]float64 {
	n, d := x.Dims()
	some := pick.AtMost(pick.UpTo(n), 10_000+10*d)
	rows := batch.New(1, len(some), d)
	for to, from := range some {
		copy(dense.Row(rows, to), x.RawRowView(from))
	}
	mean := dense.Mean(rows)
	dense.Subtract(rows, mean)
	a, scale := gmm.Columns(dense.Mat(rows), kept), make([]float64, len(kept))
	for k := range scale {
		scale[k] = 1 / cmp.Or(mat.Norm(a.ColView(k), 2), 1)
	}
	dense.ScaleColumns(batch.Of(a.RawMatrix().Data, 1, rows.Rows, len(kept)), scale)
	var solution mat.Dense
	_ = solution.Solve(a, gmm.Columns(dense.Mat(rows), dependent)) // the kept columns are independent, if only just
	found := map[int][]float64{}
	for k, j := range dependent {
		c := mat.Col(nil, k, &solution)
		floats.Mul(c, scale)
		if constant := mean[j] - floats.Dot(c, pick.From(mean, kept)); !notFinite(constant) {
			found[j] = append(c, constant)
		}
	}
	return found
}
