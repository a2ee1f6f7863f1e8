package sheet

import (
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/names"
)

// ArrangeSquare takes the table for a square matrix. It puts the rows in the order of the columns, and both in that of
// other files' variables.
func (t Table) ArrangeSquare(v *Variables) error {
	m := Named{Matrix: t.Rows, Columns: t.Columns, Rows: t.index.variables(t.Columns)}
	order, _, err := names.Edges(m.Columns, m.Rows)
	if err != nil {
		return err
	}
	arrangeRows(m.Matrix, order)
	m.Rows = names.Pick(m.Rows, order)
	return m.follow(v)
}

// ArrangeChannels takes the table for an epoch. It puts the rows, or if it is transposed the columns, in the order of
// other files' variables.
func (t Table) ArrangeChannels(v *Variables, transposed bool) error {
	channels, arrange := t.index.variables(v.known()), arrangeRows
	if transposed {
		channels, arrange = t.Columns, ArrangeColumns
	}
	order, err := v.order(channels)
	arrange(t.Rows, order)
	return err
}

// ArrangeColumns puts the columns in an order of package names, in place.
func ArrangeColumns(m *mat.Dense, order []int) {
	for i := range m.RawMatrix().Rows {
		m.SetRow(i, names.Pick(m.RawRowView(i), order))
	}
}

// arrangeRows is ArrangeColumns for the rows.
func arrangeRows(m *mat.Dense, order []int) {
	if order != nil {
		m.PermuteRows(order, false)
	}
}
