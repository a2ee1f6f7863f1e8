package sheet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/internal/cell"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
)

// block returns the rows of a square matrix: from the header, if there is one, to the last with a number, less any
// empty margin on their left.
func (s *sheet) block() ([]row, error) {
	rows, err := s.allRows()
	first := slices.IndexFunc(rows, hasNumber)
	if err != nil || first < 0 {
		return nil, cmp.Or(err, s.noNumbers())
	}

	for isFootnote(rows[len(rows)-1]) {
		s.Notef("left out line %d, which holds no numbers", rows[len(rows)-1].line)
		rows = rows[:len(rows)-1]
	}
	if rows, err = fromHeader(rows, first); err != nil {
		return nil, err
	}

	for !slices.ContainsFunc(rows, func(r row) bool { return r.cells[0] != "" }) {
		for i := range rows {
			rows[i].cells = rows[i].cells[1:]
		}
	}
	s.keepNamed(rows)
	return rows, nil
}

func (s *sheet) allRows() (rows []row, err error) {
	const cellBytes = 64
	cells := 0
	err = s.each(0, func(r row) error {
		rows = append(rows, row{r.line, slices.Clone(r.cells)})
		cells += len(r.cells)
		if max(len(rows), len(r.cells)) > memory.MaxDim+sampleRows {
			return fmt.Errorf("has over %d rows or columns, which is the limit for a matrix", memory.MaxDim)
		}
		return s.Admit(cellBytes * float64(cells))
	})
	return rows, err
}

func hasNumber(r row) bool {
	return slices.ContainsFunc(r.cells, cell.IsNumber) && !strings.HasPrefix(r.cells[0], "# ")
}

func isFootnote(r row) bool { return !hasNumber(r) && num.CountFunc(r.cells, cell.IsFilled) == 1 }

// fromHeader leaves out what stands above the first row of numbers, but for a row that is wide enough to be its header.
func fromHeader(rows []row, first int) ([]row, error) {
	if first > 1 {
		header, name := rows[first-2].cells, rows[first-1].cells[0]
		if name != "" && len(header) > 2 && cell.Find(header, name) >= 0 {
			return nil, fmt.Errorf("line %d has a variable's name and no numbers; fill in the diagonal",
				rows[first-1].line)
		}
	}

	width := len(rows[len(rows)-1].cells)
	mayBeHeader := func(i int) bool { return i >= 0 && len(rows[i].cells) >= max(width-1, min(2, width)) }
	header := first - 1
	if !mayBeHeader(header) {
		return rows[first:], nil
	}

	if mayBeHeader(header - 1) {
		above := rows[header-1]
		if above.line+1 == rows[header].line && !slices.Contains(above.cells[1:], "") && !isComment(above) {
			return nil, fmt.Errorf("lines %d and %d both hold names; keep one header, and remove any row of units",
				above.line, rows[header].line)
		}
	}
	rows[header] = uncomment(rows[header])
	return rows[header:], nil
}

// keepNamed looks for a column of words that all stand in the header too. It puts that first, and keeps only the
// columns that it names.
func (s *sheet) keepNamed(rows []row) {
	edge := columnOfNames(rows)
	if edge < 0 {
		return
	}

	header, kept := rows[0].cells, []int{edge}
	for k, name := range header {
		switch {
		case k == edge:
		case slices.ContainsFunc(rows[1:], func(r row) bool { return strings.EqualFold(r.cell(edge), name) }):
			kept = append(kept, k)
		default:
			s.Notef("left out column %d (%.40q), which is the name of no row", k+1, name)
		}
	}
	if edge == 0 && len(kept) >= len(header) {
		return
	}

	for i, r := range rows {
		rows[i].cells = make([]string, len(kept))
		for to, from := range kept {
			rows[i].cells[to] = r.cell(from)
		}
	}
}

// columnOfNames gives -1 if there is none.
func columnOfNames(rows []row) int {
	if len(rows) <= 2 {
		return -1
	}
	header := rows[0].cells
	for j := range rows[len(rows)-1].cells {
		unnamed := func(r row) bool {
			return r.cell(j) == "" || cell.IsNumber(r.cell(j)) || cell.Find(header, r.cell(j)) < 0
		}
		if !slices.ContainsFunc(rows[1:], unnamed) && max(len(header), j+1) >= len(rows) {
			return j
		}
	}
	return -1
}
