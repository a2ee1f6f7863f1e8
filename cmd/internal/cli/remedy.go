package cli

import (
	"cmp"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/spdopt/spdopt/internal/fault"
)

// Explain gives the text of an error or a warning, in which each [fault.Remedy] has become advice to try
// the flag of that name. Where this command has no such flag, the library's words stay.
// [Env.Warnf] and [Env.Notef] do this to each error among their arguments.
func (e *Env) Explain(err error) string {
	return fault.Explain(err, func(r fault.Remedy) string {
		name := cmp.Or(e.Rename[r.Setting], r.Setting)
		switch flag := e.flag(name); {
		case flag == nil:
			return ""
		case flag.Target.Kind() == reflect.Bool && flag.Target.Bool(): // a switch that is on already
			return "leave out --" + name
		}
		return "try --" + name + typed(r.Value)
	})
}

// flag is nil if the command has none of that name.
func (e *Env) flag(name string) *kong.Flag {
	for _, f := range e.flags {
		if f.Name == name || f.Tag.Negatable != "" && "no-"+f.Name == name {
			return f
		}
	}
	return nil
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
