package estimate

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/metric"
	"github.com/spdopt/spdopt/train/estimate/internal/saved"
)

const (
	metricKind    = "metric"
	metricVersion = 2 // whose factor may have fewer rows than columns
)

// A Mahalanobis is a learned metric, in which rows x and y are |L (x - y)| apart. If it was fitted to a
// table with labels it keeps those rows, and labels others by their nearest neighbours.
type Mahalanobis struct {
	info    MetricInfo
	learned *metric.Result
	known   metric.Neighbors // the training rows, centred and transformed
}

// MetricInfo describes a fitted metric.
type MetricInfo struct {
	Method    MetricMethod `json:"method"`
	T         float64      `json:"t"`         // as GMML chose it
	Shrinkage float64      `json:"shrinkage"` // as GMML chose it
	Steps     int          `json:"steps"`     // that the solver took
	Neighbors int          `json:"neighbors"`
	Columns   []string     `json:"columns"` // nil if the table had no header
	Classes   []string     `json:"classes"` // nil if the table had no labels
	// Constant lists the columns, counted from 0, that did not vary. Their weights in M are arbitrary, and
	// change no row's neighbours.
	Constant []int `json:"constant"`
	// Outliers lists the rows, counted from 0, that had a value far from the rest of its column. It is not saved.
	Outliers []int `json:"-"`
}

// Info describes the metric.
func (m *Mahalanobis) Info() MetricInfo {
	info := m.info
	info.Columns = slices.Clone(info.Columns)
	info.Classes = slices.Clone(info.Classes)
	info.Constant = slices.Clone(info.Constant)
	info.Outliers = slices.Clone(info.Outliers)
	return info
}

// Advice returns the notes of the fit.
func (m *Mahalanobis) Advice() (notes []spd.Note) {
	info := m.info
	if len(info.Constant) > 0 {
		const text = "what is constant plays no part in choosing neighbours: %s"
		notes = append(notes, fault.Notef(fault.Remark, text, listColumns(info.Constant, info.Columns)))
	}
	if len(info.Outliers) > 0 {
		const text = "values far from the rest of their columns, which set no scale, " +
			"are in %d of the rows; the first is row %d"
		notes = append(notes, fault.Notef(fault.Remark, text, len(info.Outliers), info.Outliers[0]+1))
	}
	if n := len(m.known.Class); n > 0 && info.Neighbors > max(n, defaultNeighbors) {
		const text = "%d neighbours are more than the %d rows, so all vote on every label"
		note := fault.Notef(fault.Warning, text, info.Neighbors, n)
		notes = append(notes, note.Try("ask for fewer", "neighbors", strconv.Itoa(defaultNeighbors)))
	}
	return notes
}

// Factor returns L, which is upper triangular unless a Rank was asked for.
func (m *Mahalanobis) Factor() *mat.Dense { return dense.Mat(m.learned.Factor.Clone()) }

// Matrix returns M = L'L, in the units of the table.
func (m *Mahalanobis) Matrix() *mat.SymDense {
	return dense.Product(m.learned.Factor.T(), m.learned.Factor, batch.MulSym).Sym(0)
}

// Transform returns L x for each row x, so that Euclidean distance between the results is the learned one.
// Where both tables have headers, columns are matched by name.
func (m *Mahalanobis) Transform(t dataset.Table) (*mat.Dense, error) {
	x, err := m.rowsOf(t)
	if err != nil {
		return nil, err
	}
	return dense.Mat(dense.Product(x, m.learned.Factor.T(), batch.Mul)), nil
}

// Predict gives each row the commonest label among its nearest training rows; a tie goes to the label of
// the nearest. Where both tables have headers, columns are matched by name.
func (m *Mahalanobis) Predict(ctx context.Context, t dataset.Table) ([]string, error) {
	if m.info.Classes == nil {
		return nil, fault.Inputf("the metric was learned from pairs alone and knows no labels; use Transform")
	}
	out, err := m.Apply(ctx, Input{Table: t})
	if err != nil {
		return nil, err
	}
	return out.Labels.Strings(), nil
}

// Takes implements [Predictor].
func (*Mahalanobis) Takes() Data { return DataRows }

// Apply implements [Predictor]. It gives labels, with the shares of the votes for probabilities; or, when asked to or
// if it knows no labels, the transformed rows.
func (m *Mahalanobis) Apply(ctx context.Context, in Input) (out Output, err error) {
	results := in.results(len(m.info.Classes))
	if in.Table.Rows != nil {
		raw := in.Table.Rows.RawMatrix()
		need := memory.Table(raw.Rows, 2*m.learned.Factor.Cols+results) // the rows centred, and transformed
		if err := memory.Admit(ctx, need, raw.Data); err != nil {
			return out, err
		}
	}
	if in.Transform || m.info.Classes == nil {
		out.Features, err = m.Transform(in.Table)
		return out, err
	}

	x, err := m.rowsOf(in.Table)
	if err != nil {
		return out, err
	}
	if results > 0 {
		out.Probabilities = mat.NewDense(x.Rows, results, nil)
	}
	out.Labels.Names = slices.Clone(m.info.Classes)
	out.Labels.Class, err = m.known.Vote(ctx, m.learned.Embed(x), out.Probabilities)
	return out, err
}

func (m *Mahalanobis) rowsOf(t dataset.Table) (batch.Matrices, error) {
	x, err := dense.Of(t.Rows)
	if err = cmp.Or(err, checkColumns(t)); err != nil {
		return x, err
	}
	if t, err = t.Reorder(m.info.Columns); err != nil {
		return x, err
	}
	if x.Cols != m.learned.Factor.Cols {
		return x, fault.Inputf("the table has %d columns, but the metric was fitted to %d",
			x.Cols, m.learned.Factor.Cols)
	}
	return dense.Of(t.Rows)
}

// Save writes the metric, with its training rows if they had labels, to a file that [Load] reads.
func (m *Mahalanobis) Save(path string) error {
	f, err := archive.New(metricKind, metricVersion, m.info)
	if err != nil {
		return err
	}
	saved.PutRows(f, "factor", m.learned.Factor)
	f.Put("centre", m.learned.Centre)

	if m.info.Classes != nil {
		class := make([]float64, len(m.known.Class))
		for i, c := range m.known.Class {
			class[i] = float64(c)
		}
		f.Put("class", class)
		saved.PutRows(f, "rows", m.known.Rows)
	}
	return f.Write(path)
}

func loadMahalanobis(f *archive.File) (Model, error) {
	m := Mahalanobis{learned: &metric.Result{}}
	err := f.Decode(metricKind, metricVersion, &m.info)
	if err != nil {
		return nil, err
	}
	if m.learned.Centre, err = saved.Numbers(f, "centre", -1); err != nil {
		return nil, err
	}
	if m.learned.Factor, err = saved.Rows(f, "factor", -1, len(m.learned.Centre)); err != nil {
		return nil, err
	}

	if m.info.Classes != nil {
		if m.known, err = m.loadKnown(f); err != nil {
			return nil, err
		}
	}
	return &m, nil
}

// loadKnown reads the training rows and their classes.
func (m *Mahalanobis) loadKnown(f *archive.File) (metric.Neighbors, error) {
	class, err := saved.Numbers(f, "class", -1)
	if err != nil {
		return metric.Neighbors{}, err
	}
	rows, err := saved.Rows(f, "rows", len(class), m.learned.Factor.Rows)
	if err != nil {
		return metric.Neighbors{}, err
	}

	classes, neighbors := len(m.info.Classes), m.info.Neighbors
	for _, c := range class {
		if c != math.Trunc(c) || c < 0 || c >= float64(classes) || neighbors < 1 {
			return metric.Neighbors{}, f.Errorf("has class %g among %d classes, and %d neighbours",
				c, classes, neighbors)
		}
	}
	return metric.NewNeighbors(rows, num.Whole(class), neighbors), nil
}
