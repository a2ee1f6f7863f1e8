package dataset

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spdopt/spdopt/internal/num"
)

// parseDecimal reads a number with a point or a comma.
func parseDecimal(cell string) (float64, bool) {
	if rest, ok := strings.CutPrefix(cell, "\u2212"); ok { // the minus sign of some locales
		cell = "-" + rest
	}
	v, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	// Go's own spellings, 1_000 and 0x1p4, are more likely names than numbers here.
	return v, (err == nil || errors.Is(err, strconv.ErrRange)) && strings.IndexByte(cell, '_') < 0 &&
		strings.IndexByte(cell, 'x') < 0 && strings.IndexByte(cell, 'X') < 0
}

// isDecimal is the test for labels, among which 12% is a name.
func isDecimal(cell string) bool {
	_, ok := parseDecimal(cell)
	return ok
}

// parseNumber also reads ∞, and a percentage: 12% is 0.12.
func parseNumber(cell string) (float64, bool) {
	if cell == "∞" {
		return math.Inf(1), true
	}
	digits, percent := cutPercent(cell)
	if !percent {
		return parseDecimal(cell)
	}
	if v, ok := parseDecimal(digits + "e-2"); ok { // which rounds once, and so gives the bits of 0.12
		return v, true
	}
	v, ok := parseDecimal(digits)
	return v / 100, ok
}

func isNumber(cell string) bool {
	_, ok := parseNumber(cell)
	return ok
}

func cutPercent(cell string) (digits string, found bool) {
	digits, found = strings.CutSuffix(cell, "%")
	if found {
		digits = strings.TrimSpace(digits)
	}
	return digits, found
}

func isPercentage(cell string) bool { return strings.HasSuffix(cell, "%") && isNumber(cell) }

var (
	missingWords     = []string{"", "na", "n/a", "nan", "<na>", "null", "none", "?", "-"}
	spreadsheetError = regexp.MustCompile(`^#([A-Z/0]+[!?]|N/A)$`)
	groupedDigits    = regexp.MustCompile(`^[-+\x{2212}]?[1-9]\d{0,2}([., '’\x{a0}\x{202f}]\d{3})+([.,]\d+)?$`)
)

func isFilled(cell string) bool { return cell != "" }

// isMissing recognises the usual ways to say that a value is absent.
func isMissing(cell string) bool {
	return slices.Contains(missingWords, strings.ToLower(cell)) || spreadsheetError.MatchString(cell)
}

// A numberReader reads the cells of one table, and watches that they agree on the decimal mark:
// 1,250 may be a little over one or over a thousand.
type numberReader struct {
	point, comma mark
	infinite     bool // lets infinities pass
}

// A mark records the use of a point or a comma within numbers.
type mark struct {
	example string // the first cell that has it
	line    int
	decimal bool // some cell shows that it cannot separate thousands
}

func (n *numberReader) read(cell string, line int) (float64, error) {
	v, ok := parseNumber(cell)
	digits, _ := cutPercent(cell)
	switch {
	case ok && (num.Finite(v) || n.infinite && !math.IsNaN(v)):
		n.point.note(digits, '.', line)
		n.comma.note(digits, ',', line)
		return v, nil
	case cell == "":
		return 0, errors.New("the cell is empty; fill it in or remove the row")
	case ok || isMissing(cell):
		return 0, fmt.Errorf("%.40q is not a finite number; fill in a value or remove the row", cell)
	case groupedDigits.MatchString(digits):
		return 0, fmt.Errorf("%.40q has a thousands separator; save the numbers without one", cell)
	}
	return 0, fmt.Errorf("%.40q is not a number; leave only plain numbers below the header", cell)
}

func (m *mark) note(cell string, sign byte, line int) {
	if m.decimal || strings.IndexByte(cell, sign) < 0 {
		return
	}
	if m.example == "" {
		m.example, m.line = cell, line
	}
	m.decimal = !groupedDigits.MatchString(cell)
}

// check fails if a mark may have been a thousands separator. Spreadsheets separate cells by
// semicolons where the decimal mark is a comma, which settles the usual cases.
func (n *numberReader) check(separator rune) error {
	if n.point.example != "" && n.comma.example != "" {
		return fmt.Errorf("line %d has %.40q but line %d has %.40q; use one decimal mark and no thousands separator",
			n.point.line, n.point.example, n.comma.line, n.comma.example)
	}
	unusual := n.comma
	if separator == ';' {
		unusual = n.point
	}
	if unusual.example != "" && !unusual.decimal {
		return fmt.Errorf("line %d: %.40q may have a decimal mark or a thousands separator; "+
			"save with commas between cells, decimal points and no thousands separator",
			unusual.line, unusual.example)
	}
	return nil
}
