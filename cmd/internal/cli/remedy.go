package cli

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spdopt/spdopt/ops/spd"
)

// Explain gives the text of an error or a warning, in which each [spd.Remedy] has become advice to try
// the flag of that name. Where this command has no such flag, the library's words stay.
// [Env.Warnf] and [Env.Notef] do this to each error among their arguments.
func (e *Env) Explain(err error) string {
	text := err.Error()
	for _, r := range remediesIn(err) {
		if at := strings.LastIndex(text, r.Text); at >= 0 && slices.Contains(e.flags, r.Setting) {
			text = text[:at] + "try --" + r.Setting + typed(r.Value) + text[at+len(r.Text):]
		}
	}
	return text
}

func remediesIn(err error) (found []spd.Remedy) {
	switch err := err.(type) { //nolint:errorlint // errors.As finds only the first
	case spd.Remedy:
		return []spd.Remedy{err}
	case interface{ Unwrap() error }:
		return remediesIn(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			found = append(found, remediesIn(inner)...)
		}
	}
	return found
}

var plainWord = regexp.MustCompile(`^[\pL\pN_.][\pL\pN_.,:/-]*$`)

// typed writes a value as it would follow its flag in a shell.
func typed(value string) string {
	switch {
	case value == "":
		return ""
	case plainWord.MatchString(value):
		return " " + value
	}
	quoted := strconv.Quote(value)
	if strings.ContainsAny(value, "$`!") {
		quoted = "'" + strings.ReplaceAll(quoted[1:len(quoted)-1], "'", `'\''`) + "'"
	}
	if value[0] == '-' {
		return "=" + quoted
	}
	return " " + quoted
}
