package estimate

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/gmm"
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
		return out, spd.Inputf("there are no rows to score")
	}
	table, err := in.Table.Reorder(m.settings.Columns)
	if err != nil {
		return out, err
	}
	n, d := table.Rows.Dims()
	if d != m.settings.Width {
		return out, spd.Inputf("the rows have %d columns, but the mixture was fitted to %d", d, m.settings.Width)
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
		return Output{}, spd.Inputf("row %d has a value that is not finite, or is too far from every component to have a density; repair or remove it", i+1)
	}
	if unused := d - len(m.settings.Kept); unused > 0 {
		out.Notes = append(out.Notes, fmt.Sprintf("the mixture ignores %d of the columns, which were constant or dependent when it was fitted", unused))
	}
	if i, j := m.stray(table.Rows); i >= 0 {
		out.Notes = append(out.Notes, fmt.Sprintf("row %d has %g in column %d, which was constant when the mixture was fitted; its density does not show that",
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

// Sample draws n rows, of the columns that [Mixture.Kept] lists, and returns the component of each too.
func (m *Mixture) Sample(n int, seed uint64) (rows *mat.Dense, component []int, err error) {
	means, roots := m.model.Gaussians()
	d := roots.Rows
	if most := int(min(spd.MaxBytes, math.MaxInt)/8) / d; n < 1 || n > most {
		return nil, nil, spd.Inputf("cannot draw %d rows; ask for 1 to %d", n, most)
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
	return dense.Mat(x), component, nil
}
