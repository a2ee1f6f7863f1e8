package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/names"
)

// Named is a square matrix with the names of its variables, where its file has them.
type Named struct {
	Matrix        *mat.Dense
	Corner        string   // the cell above the rows' names
	Columns, Rows []string // either may be nil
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
	arrangeColumns(m.Matrix, order)
	m.Columns, m.Rows = names.Pick(m.Columns, order), names.Pick(m.Rows, order)
	return err
}

// Write saves the matrix as [WriteArray] does, and in text with its names.
func (m Named) Write(path string) error {
	switch raw := mat.DenseCopyOf(m.Matrix).RawMatrix(); {
	case !IsText(path) || m.Names() == nil:
		return WriteArray(path, Array{Shape: []int{raw.Rows, raw.Cols}, Data: raw.Data})
	case m.Rows == nil:
		return WriteTable(path, m.Matrix, m.Columns, nil)
	}
	return WriteTable(path, m.Matrix, append([]string{m.Corner}, m.Names()...), m.Rows)
}

// NamedMatrix reads one square matrix, which need not be symmetric. Text may have names along its top, its left edge or
// both. Rows that are named in another order are put in the columns'. If one triangle is left blank, it mirrors the
// other.
func (r Reader) NamedMatrix(path string) (Named, error) {
	return read(r, path, dataKeys, func(s source) (Named, error) {
		if s.binary == nil {
			s.mayLackSeparator = s.DropIfPresent // as one of two files
			return s.namedText()
		}
		a, err := s.array(func(shape []int) error {
			if len(shape) == 3 && shape[0] != 1 {
				return fmt.Errorf("has shape %s, but one matrix is needed", tuple(shape))
			}
			return squareShape(shape)
		})
		if err != nil {
			return Named{}, err
		}
		return Named{Matrix: mat.NewDense(a.Shape[1], a.Shape[1], a.Data)}, nil
	})
}

func (s source) namedText() (m Named, err error) {
	sheet, err := s.sheet()
	if err != nil {
		return m, err
	}
	rows, err := sheet.block()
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
	for _, note := range notes {
		s.notef("%s", note.Text)
	}
	rows, m.Rows = names.Pick(rows, order), names.Pick(m.Rows, order)

	dropped, err := s.dropped(m.Names(), len(rows))
	if err != nil {
		return m, err
	}
	var kept []int
	for j := range rows {
		if _, ok := dropped[j]; !ok {
			kept = append(kept, j)
		}
	}
	if len(kept) == 0 {
		return m, errors.New("has no columns besides those left out")
	}
	m.Columns, m.Rows = names.Pick(m.Columns, kept), names.Pick(m.Rows, kept)

	if err := m.fill(rows, kept, sheet); err != nil {
		return m, err
	}
	err = m.follow(s.Variables)
	return m, err
}

// block returns the rows from the header, if there is one, to the last with a number, less any empty margin on their
// left.
func (s *sheet) block() (rows []row, err error) {
	cells := 0
	err = s.each(0, func(r row) error {
		rows = append(rows, row{r.line, slices.Clone(r.cells)})
		cells += len(r.cells)
		if max(len(rows), len(r.cells)) > MaxDim+sampleRows {
			return fmt.Errorf("has over %d rows or columns, which is the limit for a matrix", MaxDim)
		}
		return s.admit(64 * float64(cells))
	})
	hasNumber := func(r row) bool {
		return slices.ContainsFunc(r.cells, isNumber) && !strings.HasPrefix(r.cells[0], "# ")
	}
	first := slices.IndexFunc(rows, hasNumber)
	if err != nil || first < 0 {
		return nil, cmp.Or(err, s.noNumbers())
	}
	for !hasNumber(rows[len(rows)-1]) && countFunc(rows[len(rows)-1].cells, isFilled) == 1 {
		s.notef("left out line %d, which holds no numbers", rows[len(rows)-1].line)
		rows = rows[:len(rows)-1]
	}

	name := rows[max(first-1, 0)].cells[0]
	if first > 1 && name != "" && len(rows[first-2].cells) > 2 && indexFold(rows[first-2].cells, name) >= 0 {
		return nil, fmt.Errorf("line %d has a variable's name and no numbers; fill in the diagonal", rows[first-1].line)
	}
	last := rows[len(rows)-1]
	mayBeHeader := func(i int) bool {
		return i >= 0 && len(rows[i].cells) >= len(last.cells)-1 && len(rows[i].cells) >= min(2, len(last.cells))
	}
	if mayBeHeader(first - 1) {
		first--
		adjacent := mayBeHeader(first-1) && rows[first-1].line+1 == rows[first].line
		if adjacent && !slices.Contains(rows[first-1].cells[1:], "") && !isComment(rows[first-1]) {
			return nil, fmt.Errorf("lines %d and %d both hold names; keep one header, and remove any row of units",
				rows[first-1].line, rows[first].line)
		}
		rows[first] = uncomment(rows[first])
	}
	rows = rows[first:]
	for !slices.ContainsFunc(rows, func(r row) bool { return r.cells[0] != "" }) {
		for i := range rows {
			rows[i].cells = rows[i].cells[1:]
		}
	}
	s.keepNamed(rows)
	return rows, nil
}

// keepNamed looks for a column of words that all stand in the header too. It puts that first, and keeps only the
// columns that it names.
func (s *sheet) keepNamed(rows []row) {
	header := rows[0].cells
	for j := 0; j < len(rows[len(rows)-1].cells) && len(rows) > 2; j++ {
		unnamed := func(r row) bool {
			return r.cell(j) == "" || isNumber(r.cell(j)) || indexFold(header, r.cell(j)) < 0
		}
		if slices.ContainsFunc(rows[1:], unnamed) ||
			max(len(header), j+1) < len(rows) {
			continue
		}
		kept := []int{j}
		for k, name := range header {
			if k != j && slices.ContainsFunc(rows[1:], func(r row) bool { return strings.EqualFold(r.cell(j), name) }) {
				kept = append(kept, k)
			} else if k != j {
				s.notef("left out column %d (%.40q), which is the name of no row", k+1, name)
			}
		}
		for i := 0; i < len(rows) && (j > 0 || len(kept) < len(header)); i++ {
			cells := make([]string, len(kept))
			for to, from := range kept {
				cells[to] = rows[i].cell(from)
			}
			rows[i].cells = cells
		}
		return
	}
}

// takeNames finds the edges by the shape that they leave, since names may be numbers. It returns the rows without them.
func (m *Named) takeNames(rows []row, h Header) ([]row, error) {
	isWord := func(cell string) bool { return !isNumber(cell) && !isMissing(cell) }
	top, width := rows[0], len(rows[len(rows)-1].cells)
	wordy := countFunc(rows[1:], func(r row) bool { return isWord(r.cells[0]) }) > 0
	if h == HeaderPresent || h == HeaderByContent && (top.cells[0] == "" || !slices.ContainsFunc(top.cells, isNumber) ||
		isWord(top.cells[0]) && len(rows) == width && len(top.cells) == width &&
			(!wordy || slices.EqualFunc(top.cells[1:], rows[1:], namesRow)) ||
		2*countFunc(top.cells[1:], isWord) >= max(2, width-1) || len(rows) == width+1 && isCount(top.cells)) {
		m.Columns, rows = top.cells, rows[1:]
	}
	d := len(rows)
	if d == 0 {
		return nil, errors.New("has a header but no rows")
	}
	leftEdge := len(m.Columns) == d+1 || wordy || isWord(rows[0].cells[0]) ||
		slices.EqualFunc(m.Columns, rows, namesRow)
	if width == d+1 && leftEdge {
		for i, r := range rows {
			m.Rows, rows[i].cells = append(m.Rows, r.cells[0]), r.cells[1:]
		}
		width = d
		if len(m.Columns) == d+1 {
			m.Corner, m.Columns = m.Columns[0], m.Columns[1:]
		}
	}
	switch {
	case width+1 == d && m.Columns == nil && h == HeaderByContent:
		return nil, fmt.Errorf("has %d rows of %d cells, which is not square; if the first row is a header, %w",
			d, width, sayHeader)
	case width != d || m.Rows == nil && !slices.ContainsFunc(rows, func(r row) bool { return !isWord(r.cells[0]) }):
		return nil, fmt.Errorf("has %d rows, and is not a square matrix; remove any totals, and fill in the diagonal",
			d)
	case m.Columns != nil && len(m.Columns) != d:
		return nil, fmt.Errorf("line %d names %d columns, but there are %d rows", top.line, len(m.Columns), d)
	case d > MaxDim:
		return nil, tooWide(d)
	}
	for _, edge := range [][]string{m.Columns, m.Rows} {
		for i, name := range edge {
			edge[i] = strings.ToValidUTF8(name, "\ufffd")
			if isFormula(name) {
				edge[i] = strings.TrimPrefix(edge[i], "'") // the guard that WriteCSV adds
			}
		}
	}
	return rows, nil
}

func namesRow(name string, r row) bool { return name == r.cells[0] }

// fill reads the entries of the kept variables.
func (m *Named) fill(rows []row, kept []int, s *sheet) error {
	upper, lower := false, false // whether they hold anything
	for i, r := range rows {
		if len(r.cells) > len(rows) {
			return fmt.Errorf("line %d has more cells than the last row; look for a stray separator or a decimal comma",
				r.line)
		}
		for j, cell := range r.cells {
			upper, lower = upper || j > i && !isMissing(cell), lower || j < i && !isMissing(cell)
		}
	}
	numbers := numberReader{infinite: s.Infinite}
	m.Matrix = mat.NewDense(len(kept), len(kept), nil)
	for k := range len(kept) * len(kept) {
		i, j := kept[k/len(kept)], kept[k%len(kept)]
		if j > i && !upper || j < i && !lower {
			i, j = j, i
		}
		v, err := numbers.read(rows[i].cell(j), rows[i].line)
		if err != nil {
			return fmt.Errorf("line %d, column %d: %w", rows[i].line, j+1+min(1, len(m.Rows)), err)
		}
		m.Matrix.RawMatrix().Data[k] = v
	}
	return numbers.check(s.separator)
}
