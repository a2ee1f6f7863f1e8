package fault

import (
	"cmp"
	"fmt"
	"strings"
)

// A Note is what a user should know about a result. It is an error only so that [Explain] can word it.
type Note struct {
	Kind   NoteKind
	Text   string
	Remedy Remedy // zero if there is nothing to do; without a Setting if no setting would do it
}

// A NoteKind says how much a [Note] matters.
type NoteKind string

// The kinds of note.
const (
	Remark    NoteKind = "remark"    // tells what was assumed or left out
	Warning   NoteKind = "warning"   // the result may not be the one that was wanted
	Unsettled NoteKind = "unsettled" // an iteration ended before it had converged
)

// Notef formats a note with no remedy.
func Notef(kind NoteKind, format string, args ...any) Note {
	return Note{Kind: kind, Text: fmt.Sprintf(format, args...)}
}

// Try returns the note with that [Remedy].
func (n Note) Try(text, setting, value string) Note {
	n.Remedy = Remedy{text, setting, value}
	return n
}

// Error joins the text and the remedy. A text that ends in a comma, such as "if it is a header,", leads into it.
func (n Note) Error() string {
	if strings.HasSuffix(n.Text, ",") {
		return n.Text + " " + n.Remedy.Text
	}
	return strings.TrimSuffix(n.Text+"; "+n.Remedy.Text, "; ")
}

// Unwrap returns the Remedy.
func (n Note) Unwrap() error { return n.Remedy }

// Explain gives the text of an error or a note, with each [Remedy] in the words that a program has for its setting.
// Where word returns nothing, the library's words stay.
func Explain(err error, word func(Remedy) string) string {
	text := err.Error()
	for _, r := range remediesIn(err) {
		if at := strings.LastIndex(text, r.Text); at >= 0 && r.Setting != "" {
			text = text[:at] + cmp.Or(word(r), r.Text) + text[at+len(r.Text):]
		}
	}
	return text
}

func remediesIn(err error) (found []Remedy) {
	switch err := err.(type) { //nolint:errorlint // errors.As finds only the first
	case Remedy:
		return []Remedy{err}
	case interface{ Unwrap() error }:
		return remediesIn(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			found = append(found, remediesIn(inner)...)
		}
	}
	return found
}
