package sheet

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/cell"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/names"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks/dataset/internal/source"
)

// Named is dataset.Named.
type Named struct {
	Matrix        *mat.Dense
	Corner        string
	Columns, Rows []string
}

// Names returns a name for each variable, or nil.
func (m Named) Names() []string {
	if m.Columns == nil {
		return m.Rows
	}
	return m.Columns
}

// follow puts the rows and the columns in the order of other files' variables.
func (m *Named) follow(v *Variables) error {
	order, err := v.order(names.Better(m.Columns, m.Rows))
	arrangeRows(m.Matrix, order)
	ArrangeColumns(m.Matrix, order)
	m.Columns, m.Rows = names.Pick(m.Columns, order), names.Pick(m.Rows, order)
	return err
}

// ReadNamed reads one square matrix, with any names along its edges.
func ReadNamed(f source.File, settings Settings) (m Named, err error) {
	settings.mayLackSeparator = settings.DropIfPresent // as one of two files
	s, err := open(f, settings)
	if err != nil {
		return m, err
	}
	rows, err := s.block()
	if err != nil {
		return m, err
	}
	if rows, err = m.takeNames(rows, s.Header); err != nil {
		return m, err
	}

	order, notes, err := names.Edges(m.Columns, m.Rows)
	if err != nil {
		return m, err
	}
	s.Tell(notes...)
	rows, m.Rows = names.Pick(rows, order), names.Pick(m.Rows, order)

	kept, err := s.kept(m.Names(), len(rows))
	if err != nil {
		return m, err
	}
	if len(kept) == 0 {
		return m, errAllLeftOut
	}
	m.Columns, m.Rows = names.Pick(m.Columns, kept), names.Pick(m.Rows, kept)

	if err := m.fill(rows, kept, s); err != nil {
		return m, err
	}
	err = m.follow(s.Variables)
	return m, err
}

// takeNames finds the edges by the shape that they leave, since names may be numbers. It returns the rows without them.
func (m *Named) takeNames(rows []row, h Header) ([]row, error) {
	top, width := rows[0], len(rows[len(rows)-1].cells)
	wordsBelow := slices.ContainsFunc(rows[1:], startsWithWord)
	if h == HeaderPresent || h == HeaderByContent && hasTopEdge(rows) {
		m.Columns, rows = top.cells, rows[1:]
	}
	d := len(rows)
	if d == 0 {
		return nil, errors.New("has a header but no rows")
	}

	hasLeftEdge := len(m.Columns) == d+1 || wordsBelow || startsWithWord(rows[0]) ||
		slices.EqualFunc(m.Columns, rows, namesRow)
	if width == d+1 && hasLeftEdge {
		m.takeLeftEdge(rows)
		width = d
	}

	switch {
	case width+1 == d && m.Columns == nil && h == HeaderByContent:
		return nil, fmt.Errorf("has %d rows of %d cells, which is not square; if the first row is a header, %w",
			d, width, SayHeader)
	case width != d || m.Rows == nil && num.CountFunc(rows, startsWithWord) == d:
		return nil, fmt.Errorf("has %d rows, and is not a square matrix; remove any totals, and fill in the diagonal",
			d)
	case m.Columns != nil && len(m.Columns) != d:
		return nil, fmt.Errorf("line %d names %d columns, but there are %d rows", top.line, len(m.Columns), d)
	case d > memory.MaxDim:
		return nil, tooWide(d)
	}

	for _, edge := range [][]string{m.Columns, m.Rows} {
		for i, name := range edge {
			edge[i] = strings.ToValidUTF8(cell.Unguard(name), "\ufffd")
		}
	}
	return rows, nil
}

// hasTopEdge reports whether the first row names the columns.
func hasTopEdge(rows []row) bool {
	top, below := rows[0].cells, rows[1:]
	width := len(rows[len(rows)-1].cells)
	switch {
	case top[0] == "" || !slices.ContainsFunc(top, cell.IsNumber): // an empty corner, or only words
		return true
	case 2*num.CountFunc(top[1:], isWord) >= max(2, width-1): // mostly words
		return true
	case len(rows) == width+1 && isCount(top): // the column numbers of pandas
		return true
	}

	// A word may be the corner before names that are numbers. Any words below it must be among those.
	cornered := isWord(top[0]) && len(rows) == width && len(top) == width
	return cornered && (!slices.ContainsFunc(below, startsWithWord) || slices.EqualFunc(top[1:], below, namesRow))
}

func (m *Named) takeLeftEdge(rows []row) {
	for i, r := range rows {
		m.Rows = append(m.Rows, r.cells[0])
		rows[i].cells = r.cells[1:]
	}
	if len(m.Columns) == len(rows)+1 {
		m.Corner, m.Columns = m.Columns[0], m.Columns[1:]
	}
}

func startsWithWord(r row) bool { return isWord(r.cells[0]) }

func namesRow(name string, r row) bool { return name == r.cells[0] }

// fill reads the entries of the kept variables. A triangle that is blank mirrors the other.
func (m *Named) fill(rows []row, kept []int, s *sheet) error {
	var hasUpper, hasLower bool
	for i, r := range rows {
		if len(r.cells) > len(rows) {
			return fmt.Errorf("line %d has more cells than the last row; look for a stray separator or a decimal comma",
				r.line)
		}
		for j, field := range r.cells {
			hasUpper = hasUpper || j > i && !cell.IsMissing(field)
			hasLower = hasLower || j < i && !cell.IsMissing(field)
		}
	}

	d, edge := len(kept), min(1, len(m.Rows))
	numbers := cell.Numbers{Infinite: s.Infinite}
	m.Matrix = mat.NewDense(d, d, nil)
	for k := range d * d {
		i, j := kept[k/d], kept[k%d]
		if j > i && !hasUpper || j < i && !hasLower {
			i, j = j, i
		}
		v, err := numbers.Read(rows[i].cell(j), rows[i].line)
		if err != nil {
			return fmt.Errorf("line %d, column %d: %w", rows[i].line, edge+j+1, err)
		}
		m.Matrix.RawMatrix().Data[k] = v
	}
	return numbers.Check(s.separator)
}
