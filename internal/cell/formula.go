package cell

import "strings"

// Escape spells a cell for a file. It puts an apostrophe before text that a spreadsheet would run as a formula. It
// quotes more than encoding/csv does, since a spreadsheet may split at any of these separators.
func Escape(text string) string {
	if isFormula(text) {
		text = "'" + text
	}
	if strings.ContainsAny(text, ",;\t \"\r\n") {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}

// Unguard takes off the apostrophe of [Escape].
func Unguard(text string) string {
	if isFormula(text) {
		return strings.TrimPrefix(text, "'")
	}
	return text
}

// isFormula also covers text that only looks like a guarded formula, so that guarding can be undone.
func isFormula(text string) bool {
	bare := strings.TrimLeft(text, "' \t\r\n")
	return bare != "" && strings.IndexByte("=+-@", bare[0]) >= 0 && !IsNumber(text)
}
