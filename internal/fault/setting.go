package fault

import (
	"fmt"
	"strconv"
	"strings"
)

// An UnknownSetting is the error of giving a solver a setting that it lacks. It matches ErrInput.
type UnknownSetting struct {
	Solver, Name string
	Known        []string
}

func (e UnknownSetting) Error() string { return e.Spell(strconv.Quote) }

// Spell words the error with a program's own name for each setting.
func (e UnknownSetting) Spell(name func(setting string) string) string {
	own := "it has none"
	if len(e.Known) > 0 {
		var known []string
		for _, setting := range e.Known {
			known = append(known, name(setting))
		}
		own = "its own are " + strings.Join(known, ", ")
	}
	return fmt.Sprintf("%s has no setting %s; remove it, or choose another solver (%s)", e.Solver, name(e.Name), own)
}

// Unwrap returns ErrInput.
func (UnknownSetting) Unwrap() error { return ErrInput }
