// Package names holds one rule: where two inputs both carry names, their entries are paired by name, or the input is
// refused. The readers of files and the Python package all ask here.
//
// An order has, for each place in the result, the place that its entry comes from. It is nil if nothing moves. An
// error reads on from the name of the input that is to be put in order.
package names

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/spdopt/spdopt/internal/fault"
)

// Order puts the given names in the order of the wanted ones. The noun says what they name, such as "column".
//
// Entries stay in place if either side has no names. The numbers that pandas and R write for want of names count as
// none, unless the other side has some of them too.
func Order(noun string, wanted, given []string) ([]int, error) {
	if len(wanted) == 0 || len(given) == 0 || slices.Equal(wanted, given) {
		return nil, nil
	}
	places := match(wanted, given)
	missing := slices.Index(places, -1)
	shared := slices.Max(places) >= 0

	switch {
	case missing < 0 && len(given) == len(wanted):
		return moves(places), nil
	case countsFrom(0, given), !shared && (Counts(wanted) || Counts(given)):
		return nil, nil
	case missing >= 0:
		return nil, fault.Inputf("has no %s %.40q; its %[1]ss are %.300[3]s", noun, wanted[missing], list(given))
	}
	extra := slices.Index(match(given, wanted), -1)
	return nil, fault.Inputf("has the %s %.40q, beside the %d that are expected: %.300s",
		noun, given[extra], len(wanted), list(wanted))
}

// Edges puts the rows of a square matrix in the order of its columns. The edges may spell a name differently, as when
// one abbreviates, so long as no name that they share is out of place. That draws a note.
func Edges(columns, rows []string) ([]int, []fault.Note, error) {
	order, err := Order("row", columns, rows)
	if err == nil || countsFrom(0, columns) {
		return order, nil, nil
	}

	places := match(columns, rows)
	missing := max(0, slices.Index(places, -1))
	for j, i := range places {
		if i >= 0 && i != j {
			return nil, nil, fault.Inputf("has %.40q as column %d but as row %d, and no row for %.40q; "+
				"give both edges the same names", columns[j], j+1, i+1, columns[missing])
		}
	}
	const text = "no row is named %.40q, so the rows are taken to be in the columns' order"
	return nil, []fault.Note{fault.Notef(fault.Remark, text, columns[missing])}, nil
}

// Variables keeps several inputs in the order of the first that names its variables.
type Variables struct{ Names []string }

// Order takes the names of the next input.
func (v *Variables) Order(given []string) ([]int, error) {
	order, err := Order("variable", v.Names, given)
	if err == nil && order == nil && len(given) > 0 && (len(v.Names) == 0 || Counts(v.Names)) {
		v.Names = given
	}
	return order, err
}

// Better returns the names of a square matrix's variables: the columns', unless only the rows have any.
func Better(columns, rows []string) []string {
	if len(columns) == 0 || Counts(columns) && !Counts(rows) {
		return rows
	}
	return columns
}

// Same reports whether two lists have the same names, in any order.
func Same(a, b []string) bool { return len(a) == len(b) && !slices.Contains(match(a, b), -1) }

// Counts reports whether the names only number their entries, from 0 or from 1.
func Counts(names []string) bool { return countsFrom(0, names) || countsFrom(1, names) }

func countsFrom(first int, names []string) bool {
	for i, name := range names {
		if name != strconv.Itoa(first+i) {
			return false
		}
	}
	return true
}

// Pick returns the entries in an order.
func Pick[T any](entries []T, order []int) []T {
	if order == nil || entries == nil {
		return entries
	}
	picked := make([]T, len(order))
	for to, from := range order {
		picked[to] = entries[from]
	}
	return picked
}

// match gives the place of each wanted name among the given, or -1. An exact spelling goes before a loose one, and a
// repeated name takes the next place that has it.
func match(wanted, given []string) []int {
	places, taken := slices.Repeat([]int{-1}, len(wanted)), make([]bool, len(given))
	for _, spell := range []func(string) string{func(name string) string { return name }, loose} {
		free := map[string][]int{}
		for i, name := range given {
			if !taken[i] {
				free[spell(name)] = append(free[spell(name)], i)
			}
		}

		for j, name := range wanted {
			if places[j] >= 0 {
				continue
			}
			if candidates := free[spell(name)]; len(candidates) > 0 {
				places[j], free[spell(name)] = candidates[0], candidates[1:]
				taken[places[j]] = true
			}
		}
	}
	return places
}

// loose spells a name without what differs by accident: its case, the form of its accents, spaces for underscores, and
// the apostrophe that keeps a spreadsheet from running it as a formula.
func loose(name string) string {
	name = strings.TrimPrefix(strings.TrimSpace(name), "'")
	return strings.ReplaceAll(strings.ToLower(norm.NFC.String(name)), " ", "_")
}

func moves(places []int) []int {
	if slices.IsSorted(places) {
		return nil
	}
	return places
}

func list(names []string) string { return strings.Join(names[:min(len(names), 100)], ", ") }
