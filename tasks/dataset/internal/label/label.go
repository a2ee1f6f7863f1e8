// Package label groups samples by their labels, and puts the classes in order.
package label

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/spdopt/spdopt/internal/cell"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
)

// Labels is dataset.Labels.
type Labels struct {
	Class []int
	Names []string
}

// Group is dataset.NewLabels.
func Group(labels []string) Labels {
	var c Collector
	for _, label := range labels {
		c.Put(label, 0)
	}
	return c.Sorted()
}

// Key is the spelling by which labels are compared. An accent may be a character of its own or part of its letter.
func Key(label string) string { return norm.NFC.String(label) }

// Slips points out labels that look like slips of typing: two that differ only in case or by a full stop, or a lone
// word among numbers.
func (l Labels) Slips() (notes []fault.Note) {
	const mostPairs = 3
	spelling := map[string]string{}
	for _, name := range l.Names {
		key := strings.ToLower(strings.TrimRight(norm.NFKC.String(name), "."))
		if other, ok := spelling[key]; ok && len(notes) < mostPairs {
			const text = "the labels %.40q and %.40q look alike, and count as two classes"
			notes = append(notes, fault.Notef(fault.Remark, text, other, name))
		}
		spelling[key] = name
	}

	if words := slices.DeleteFunc(slices.Clone(l.Names), cell.IsDecimal); len(l.Names) > 2 && len(words) == 1 {
		const text = "the label %.40q is the only one that is not a number, and counts as a class"
		notes = append(notes, fault.Notef(fault.Remark, text, words[0]))
	}
	return notes
}

// A Collector takes labels one by one. The zero value is ready to use.
type Collector struct {
	Labels
	classOf map[string]int
	first   []int // for each name, the line where it first stands
	spelled int   // the bytes of all the names
}

// Bytes estimates the memory taken so far. A name stands in a map, and in several lists while it is sorted.
func (c *Collector) Bytes() float64 {
	return 8*float64(cap(c.Class)) + 160*float64(len(c.Names)) + 2*float64(c.spelled)
}

// Put takes a label as it is.
func (c *Collector) Put(label string, line int) {
	key := Key(label)
	class, known := c.classOf[key]
	if !known {
		if c.classOf == nil {
			c.classOf = map[string]int{}
		}

		// The copies keep the rest of the line from staying in memory.
		class = len(c.Names)
		c.classOf[strings.Clone(key)] = class
		c.Names = append(c.Names, strings.Clone(label))
		c.first = append(c.first, line)
		c.spelled += len(label)
	}
	c.Class = append(c.Class, class)
}

// Add takes a label from a cell of a text file.
func (c *Collector) Add(label string, line int) error {
	switch {
	case label == "":
		return fmt.Errorf("line %d has no label; fill it in or remove the row", line)
	case !utf8.ValidString(label):
		return fmt.Errorf("line %d: the label %.40q is not UTF-8; save the file as CSV UTF-8", line, label)
	}
	c.Put(cell.Unguard(label), line)
	return nil
}

// How spreadsheets, pandas and numpy.savetxt write an integer that passed through a float.
var floatSpelling = regexp.MustCompile(`^-?\d+[.,]0+$|^-?\d([.,]\d+)?[eE]\+\d+$`)

// Finish checks the labels of a text file as a whole, and sorts them.
func (c *Collector) Finish() (Labels, error) {
	if len(c.Names) == 0 {
		return Labels{}, nil
	}

	// Among numbers, "n/a" is a gap. Among words it may be a class, and "None" often is.
	isWord := func(name string) bool { return !cell.IsDecimal(name) && !cell.IsMissing(name) }
	numeric := !slices.ContainsFunc(c.Names, isWord) && slices.ContainsFunc(c.Names, cell.IsDecimal)

	plain := slices.Clone(c.Names)
	for class, name := range c.Names {
		v, _ := cell.Decimal(name)
		if numeric && (cell.IsMissing(name) || math.IsInf(v, 0)) || cell.IsSpreadsheetError(name) {
			return Labels{}, fmt.Errorf("line %d has %q for a label; fill it in or remove the row",
				c.first[class], name)
		}
		if numeric && floatSpelling.MatchString(name) && v == math.Trunc(v) && math.Abs(v) <= 1<<53 {
			plain[class] = strconv.FormatInt(int64(v), 10)
		}
	}

	// 2.0 is the integer 2, unless it stands beside the likes of 2.5.
	if !slices.ContainsFunc(plain, func(name string) bool { return strings.ContainsAny(name, ".,") }) {
		c.Names = plain
	}
	return c.Sorted(), nil
}

// Sorted renumbers the classes in label order, merging those of one name.
func (c *Collector) Sorted() Labels {
	order := strings.Compare
	if num.CountFunc(c.Names, cell.IsDecimal) == len(c.Names) {
		order = byValue
	}
	names := slices.Compact(slices.SortedFunc(slices.Values(c.Names), order))

	renumbered := make([]int, len(c.Names))
	for class, name := range c.Names {
		renumbered[class], _ = slices.BinarySearchFunc(names, name, order)
	}
	for i, class := range c.Class {
		c.Class[i] = renumbered[class]
	}
	return Labels{Class: c.Class, Names: names}
}

func byValue(a, b string) int {
	x, _ := cell.Decimal(a)
	y, _ := cell.Decimal(b)
	if order := cmp.Compare(x, y); order != 0 {
		return order
	}
	return cmp.Or(integer(a).Cmp(integer(b)), strings.Compare(a, b)) // float64 cannot tell long integers apart
}

// integer is zero for anything but an integer of moderate length.
func integer(s string) *big.Int {
	if n, ok := new(big.Int).SetString(s[:min(len(s), 100)], 10); ok {
		return n
	}
	return new(big.Int)
}
