// Package cell reads and writes the text of a table's cells, as spreadsheets, pandas and R spell it.
package cell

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

// LabelHeader is the name of a table's column of labels, unless the user names another.
const LabelHeader = "label"

// Decimal reads a number with a point or a comma.
func Decimal(text string) (float64, bool) {
	if rest, ok := strings.CutPrefix(text, "\u2212"); ok { // the minus sign of some locales
		text = "-" + rest
	}
	v, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)

	// Go's own spellings, 1_000 and 0x1p4, are more likely names than numbers here.
	onlyGo := strings.IndexByte(text, '_') >= 0 || strings.IndexByte(text, 'x') >= 0 ||
		strings.IndexByte(text, 'X') >= 0
	return v, (err == nil || errors.Is(err, strconv.ErrRange)) && !onlyGo
}

// IsDecimal is the test for labels, among which 12% is a name.
func IsDecimal(text string) bool {
	_, ok := Decimal(text)
	return ok
}

// Number also reads ∞, and a percentage: 12% is 0.12.
func Number(text string) (float64, bool) {
	if text == "∞" {
		return math.Inf(1), true
	}
	digits, percent := cutPercent(text)
	if !percent {
		return Decimal(text)
	}
	if v, ok := Decimal(digits + "e-2"); ok { // which rounds once, and so gives the bits of 0.12
		return v, true
	}
	v, ok := Decimal(digits)
	return v / 100, ok
}

// IsNumber reports whether [Number] can read the text.
func IsNumber(text string) bool {
	_, ok := Number(text)
	return ok
}

func cutPercent(text string) (digits string, found bool) {
	digits, found = strings.CutSuffix(text, "%")
	if found {
		digits = strings.TrimSpace(digits)
	}
	return digits, found
}

// IsPercentage reports whether the text is the likes of 12%.
func IsPercentage(text string) bool { return strings.HasSuffix(text, "%") && IsNumber(text) }

var (
	missingWords     = []string{"", "na", "n/a", "nan", "<na>", "null", "none", "?", "-"}
	spreadsheetError = regexp.MustCompile(`^#([A-Z/0]+[!?]|N/A)$`)
	groupedDigits    = regexp.MustCompile(`^[-+\x{2212}]?[1-9]\d{0,2}([., '’\x{a0}\x{202f}]\d{3})+([.,]\d+)?$`)
)

// IsFilled reports whether a cell holds anything.
func IsFilled(text string) bool { return text != "" }

// IsMissing recognises the usual ways to say that a value is absent.
func IsMissing(text string) bool {
	return slices.Contains(missingWords, strings.ToLower(text)) || spreadsheetError.MatchString(text)
}

// IsSpreadsheetError recognises the likes of #DIV/0! and #N/A.
func IsSpreadsheetError(text string) bool { return spreadsheetError.MatchString(text) }

// HasGroupedDigits reports whether the text could be a number with thousands separators.
func HasGroupedDigits(text string) bool { return groupedDigits.MatchString(text) }

// Find gives the place of a name, by its exact spelling or else in any case, or -1.
func Find(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(names, func(s string) bool { return strings.EqualFold(s, name) })
}

// Numbers reads the cells of one table, and watches that they agree on the decimal mark:
// 1,250 may be a little over one or over a thousand.
type Numbers struct {
	Infinite bool // lets infinities pass

	point, comma mark
}

// A mark records the use of a point or a comma within numbers.
type mark struct {
	example string // the first cell that has it
	line    int
	decimal bool // some cell shows that it cannot separate thousands
}

// Read reads the cell on a line. Its error says how to mend the cell.
func (n *Numbers) Read(text string, line int) (float64, error) {
	v, ok := Number(text)
	digits, _ := cutPercent(text)
	switch {
	case ok && (num.Finite(v) || n.Infinite && !math.IsNaN(v)):
		n.point.note(digits, '.', line)
		n.comma.note(digits, ',', line)
		return v, nil
	case text == "":
		return 0, errors.New("the cell is empty; fill it in or remove the row")
	case ok || IsMissing(text):
		return 0, fmt.Errorf("%.40q is not a finite number; fill in a value or remove the row", text)
	case groupedDigits.MatchString(digits):
		return 0, fmt.Errorf("%.40q has a thousands separator; save the numbers without one", text)
	}
	return 0, fmt.Errorf("%.40q is not a number; leave only plain numbers below the header", text)
}

func (m *mark) note(text string, sign byte, line int) {
	if m.decimal || strings.IndexByte(text, sign) < 0 {
		return
	}
	if m.example == "" {
		m.example, m.line = text, line
	}
	m.decimal = !groupedDigits.MatchString(text)
}

// Check fails if a mark may have been a thousands separator. Spreadsheets separate cells by
// semicolons where the decimal mark is a comma, which settles the usual cases.
func (n *Numbers) Check(separator rune) error {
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
