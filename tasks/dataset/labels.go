package dataset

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
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
)

// Labels gives each sample a class.
type Labels struct {
	Class []int    // for each sample, an index into Names
	Names []string // as they came, in label order: by value if all are numbers, else by their bytes
}

// NewLabels groups the samples by their labels.
func NewLabels(labels []string) Labels {
	var r labelReader
	for _, label := range labels {
		r.put(label, 0)
	}
	return r.sorted()
}

// Strings gives the label of each sample.
func (l Labels) Strings() []string {
	labels := make([]string, len(l.Class))
	for i, class := range l.Class {
		labels[i] = l.Names[class]
	}
	return labels
}

// Take keeps the given samples, and all the names. Empty labels stay empty.
func (l Labels) Take(samples []int) Labels {
	if len(l.Class) == 0 {
		return l
	}
	class := make([]int, len(samples))
	for i, sample := range samples {
		class[i] = l.Class[sample]
	}
	return Labels{Class: class, Names: l.Names}
}

// In expresses the labels in the classes of other labels, whose Names are given: test labels in
// those of the training set, say. A label that is not among them is an error.
func (l Labels) In(names []string) (Labels, error) {
	known := make(map[string]int, len(names))
	for class, name := range names {
		known[norm.NFC.String(name)] = class
	}
	in := Labels{Class: make([]int, len(l.Class)), Names: names}
	for i, label := range l.Strings() {
		var ok bool
		in.Class[i], ok = known[norm.NFC.String(label)]
		if !ok {
			return Labels{}, fault.Inputf("label %d is %.40q, which is not among the training labels (%.200s); "+
				"remove that sample or train on its class",
				i+1, label, strings.Join(names, ", "))
		}
	}
	return in, nil
}

// CheckLen reports an error unless there is one label for each of n samples.
func (l Labels) CheckLen(n int) error {
	switch {
	case len(l.Class) == n:
		return nil
	case len(l.Class) > n && !slices.Contains(l.Class[1:], l.Class[0]):
		return fault.Inputf("there are %d labels for %d samples; "+
			`if %.40q is a header or a title, put a header "label" right above the labels`,
			len(l.Class), n, l.Names[l.Class[0]])
	}
	return wrongCount(len(l.Class), n)
}

func wrongCount(labels, samples int) error {
	return fault.Inputf("there are %d labels for %d samples; give one label for each", labels, samples)
}

// slips points out, for the user to see, labels that look like slips of typing: two that differ only
// in case or by a full stop, or a lone word among numbers.
func (l Labels) slips() []string {
	var notes []string
	spelling := map[string]string{}
	for _, name := range l.Names {
		key := strings.ToLower(strings.TrimRight(norm.NFKC.String(name), "."))
		if other, ok := spelling[key]; ok && len(notes) < 3 {
			notes = append(notes, fmt.Sprintf("the labels %.40q and %.40q look alike, and count as two classes",
				other, name))
		}
		spelling[key] = name
	}
	if len(l.Names) > 2 && countFunc(l.Names, isDecimal) == len(l.Names)-1 {
		word := l.Names[slices.IndexFunc(l.Names, func(name string) bool { return !isDecimal(name) })]
		notes = append(notes, fmt.Sprintf("the label %.40q is the only one that is not a number, and counts as a class",
			word))
	}
	return notes
}

// A labelReader collects labels one by one.
type labelReader struct {
	Labels
	classOf map[string]int
	first   []int // for each name, the line where it first stands
	spelled int   // the bytes of all the names
}

// memory estimates the bytes taken so far. A name stands in a map, and in several lists while it is sorted.
func (r *labelReader) memory() float64 {
	return 8*float64(cap(r.Class)) + 160*float64(len(r.Names)) + 2*float64(r.spelled)
}

func (r *labelReader) put(label string, line int) {
	key := norm.NFC.String(label) // an accent may be a character of its own or part of its letter
	class, ok := r.classOf[key]
	if !ok {
		if r.classOf == nil {
			r.classOf = map[string]int{}
		}
		class, label = len(r.Names), strings.Clone(label) // do not keep the whole line alive
		r.spelled += len(label)
		r.classOf[strings.Clone(key)], r.Names, r.first = class, append(r.Names, label), append(r.first, line)
	}
	r.Class = append(r.Class, class)
}

func (r *labelReader) add(label string, line int) error {
	switch {
	case label == "":
		return fmt.Errorf("line %d has no label; fill it in or remove the row", line)
	case !utf8.ValidString(label):
		return fmt.Errorf("line %d: the label %.40q is not UTF-8; save the file as CSV UTF-8", line, label)
	}
	if isFormula(label) {
		label = strings.TrimPrefix(label, "'") // the guard that WriteCSV adds
	}
	r.put(label, line)
	return nil
}

// How spreadsheets, pandas and numpy.savetxt write an integer that passed through a float.
var floatSpelling = regexp.MustCompile(`^-?\d+[.,]0+$|^-?\d([.,]\d+)?[eE]\+\d+$`)

// finish checks the labels as a whole, and sorts them.
func (r *labelReader) finish() (Labels, error) {
	if len(r.Names) == 0 {
		return Labels{}, nil
	}
	// Among numbers, "n/a" is a gap. Among words it may be a class, and "None" often is.
	numeric := countFunc(r.Names, func(name string) bool { return isDecimal(name) || isMissing(name) }) == len(r.Names)
	plain := slices.Clone(r.Names)
	for class, name := range r.Names {
		v, _ := parseDecimal(name)
		gap := numeric && (isMissing(name) || math.IsInf(v, 0)) && slices.ContainsFunc(r.Names, isDecimal)
		if gap || spreadsheetError.MatchString(name) {
			return Labels{}, fmt.Errorf("line %d has %q for a label; fill it in or remove the row",
				r.first[class], name)
		}
		if numeric && floatSpelling.MatchString(name) && v == math.Trunc(v) && math.Abs(v) <= 1<<53 {
			plain[class] = strconv.FormatInt(int64(v), 10)
		}
	}
	// 2.0 is the integer 2, unless it stands beside the likes of 2.5.
	if !slices.ContainsFunc(plain, func(name string) bool { return strings.ContainsAny(name, ".,") }) {
		r.Names = plain
	}
	return r.sorted(), nil
}

// sorted renumbers the classes in label order, merging those of one name.
func (r *labelReader) sorted() Labels {
	order := strings.Compare
	if countFunc(r.Names, isDecimal) == len(r.Names) {
		order = byValue
	}
	names := slices.Compact(slices.SortedFunc(slices.Values(r.Names), order))
	renumbered := make([]int, len(r.Names))
	for class, name := range r.Names {
		renumbered[class], _ = slices.BinarySearchFunc(names, name, order)
	}
	for i, class := range r.Class {
		r.Class[i] = renumbered[class]
	}
	return Labels{Class: r.Class, Names: names}
}

func byValue(a, b string) int {
	x, _ := parseDecimal(a)
	y, _ := parseDecimal(b)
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

// OneHot returns a row for each sample, with 1 in the column of its class and 0 in the others.
func (l Labels) OneHot() *mat.Dense {
	rows := mat.NewDense(len(l.Class), len(l.Names), nil)
	for i, class := range l.Class {
		rows.Set(i, class, 1)
	}
	return rows
}
