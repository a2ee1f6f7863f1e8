package estimate

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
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
	x, err := m.rowsOf(in.Table)
	if err != nil {
		return out, err
	}
	n, d := x.Dims()
	k, kept := len(m.model.Weights), m.settings.Kept
	columns := 3 + in.results(k)
	if len(kept) < d { // they are copied out
		columns += len(kept)
	}
	if err := memory.Admit(ctx, memory.Table(n, columns), x.RawMatrix().Data); err != nil {
		return out, err
	}

	out.Labels.Names = numbers(k)
	if in.Probabilities {
		out.Probabilities = mat.NewDense(n, k, nil)
	}
	out.Labels.Class, out.LogDensities, err = m.model.Score(ctx, gmm.Columns(x, kept), out.Probabilities)
	if err != nil {
		return Output{}, err
	}
	if i := num.FirstNotFinite(out.LogDensities); i >= 0 {
		return Output{}, fault.Inputf("row %d has a value that is not finite, "+
			"or is too far from every component to have a density; repair or remove it", i+1)
	}

	if len(kept) < d {
		const text = "the mixture ignores %d of the columns, which were constant or dependent when it was fitted"
		out.tell(fault.Notef(fault.Warning, text, d-len(kept)))
	}
	if i, j := m.stray(x); i >= 0 {
		const text = "row %d has %g in column %d, which was constant when the mixture was fitted; " +
			"its density does not show that"
		out.tell(fault.Notef(fault.Warning, text, i+1, x.At(i, j), j+1))
	}
	return out, nil
}

// rowsOf returns a table's rows with the columns in the order of the fit.
func (m *Mixture) rowsOf(t dataset.Table) (*mat.Dense, error) {
	if t.Rows == nil || t.Rows.IsEmpty() {
		return nil, fault.Inputf("there are no rows to score")
	}
	t, err := t.Reorder(m.settings.Columns)
	if err != nil {
		return nil, err
	}
	if _, d := t.Rows.Dims(); d != m.settings.Width {
		return nil, fault.Inputf("the rows have %d columns, but the mixture was fitted to %d", d, m.settings.Width)
	}
	return t.Rows, nil
}

// stray finds a cell of x that departs from a column that was constant in fitting. It gives -1, -1 if there is none.
func (m *Mixture) stray(x *mat.Dense) (row, column int) {
	const rounding = 1e-6 // of a value that has been through a text file
	n, d := x.Dims()
	for j := range d {
		value, constant := m.settings.Constant[j]
		if !constant {
			continue
		}
		for i := range n {
			if math.Abs(x.At(i, j)-value) > rounding*math.Abs(value) {
				return i, j
			}
		}
	}
	return -1, -1
}

// Sample draws n rows, and returns the component of each too. They have every column, but for any that was left out of
// the fit and that an older file knows nothing of.
func (m *Mixture) Sample(n int, seed uint64) (rows *mat.Dense, component []int, err error) {
	d := len(m.settings.Kept)
	if most := int(min(memory.MaxBytes, math.MaxInt)/8) / d; n < 1 || n > most {
		return nil, nil, fault.Inputf("cannot draw %d rows; ask for 1 to %d", n, most)
	}
	if err := memory.Admit(context.Background(), memory.Table(n, d+m.settings.Width+1), nil); err != nil {
		return nil, nil, err
	}
	x, component := m.model.Sample(n, rand.New(rand.NewPCG(seed, 0)))
	return dense.Mat(m.settings.complete(x)), component, nil
}

// complete puts the columns that were left out among the kept ones.
func (s mixtureSettings) complete(x batch.Matrices) batch.Matrices {
	if x.Cols == s.Width {
		return x
	}
	all := make([]float64, 0, x.Rows*s.Width)
	for kept := range slices.Chunk(x.Data, x.Cols) {
		next := 0
		for j := range s.Width {
			value, constant := s.Constant[j]
			switch coefficients := s.Dependent[j]; {
			case constant:
				all = append(all, value)
			case coefficients != nil:
				all = append(all, floats.Dot(coefficients[:x.Cols], kept)+coefficients[x.Cols])
			case next < x.Cols && s.Kept[next] == j:
				all = append(all, kept[next])
				next++
			}
		}
	}
	return batch.Of(all, 1, x.Rows, len(all)/x.Rows)
}
