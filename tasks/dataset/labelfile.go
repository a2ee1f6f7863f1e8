package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spdopt/spdopt/internal/names"
)

// ReadLabels reads integers or strings from a list, a column or a row in any format of [Reader.Array],
// or from the column "label" of a wider table. In a .npz file of several arrays the default is the
// one named y or labels. The paths "file.npz:key" and "file.csv:column" pick another.
func ReadLabels(path string) (Labels, error) { return Reader{}.Labels(path, 0) }

func (s source) labelsFor(n int) (Labels, error) {
	if s.binary != nil && n > 0 && s.checkList() == nil {
		if have, err := count(s.binary.shape, 1); err == nil && have != n {
			return Labels{}, wrongCount(have, n)
		}
	}
	l, err := s.labels()
	if err != nil {
		return l, err
	}
	if len(l.Class) == n+1 && n > 0 && s.column == "" {
		first := l.Names[l.Class[0]]
		if s.Header != HeaderPresent {
			return l, fmt.Errorf("there are %d labels for %d samples; "+
				"if %.40q is a header, add :%.40[3]s to the path, or else give one label for each", n+1, n, first)
		}
		s.notef("took %.40q for a header", first)
		l = NewLabels(l.Strings()[1:])
	}
	s.noteLabels(l)
	if n == 0 {
		return l, nil
	}
	return l, l.CheckLen(n)
}

func (r Reader) noteLabels(l Labels) {
	if r.Note != nil {
		for _, note := range l.slips() {
			r.notef("%s", note)
		}
	}
}

func (s source) checkList() error {
	if countFunc(s.binary.shape, func(n int) bool { return n > 1 }) > 1 {
		return fmt.Errorf("has shape %s, but labels need (n,) or (n, 1); if they are one-hot, save y.argmax(axis=1)",
			tuple(s.binary.shape))
	}
	return nil
}

func (s source) labels() (Labels, error) {
	if s.binary == nil {
		s.mayLackSeparator = true
		sheet, err := s.sheet()
		if err != nil {
			return Labels{}, err
		}
		return sheet.labels(s.column)
	}
	if err := s.checkList(); err != nil {
		return Labels{}, err
	}
	h := s.binary
	if h.kind == 'c' {
		return Labels{}, errComplex
	}
	n, body, err := s.checkSize()
	if err != nil {
		return Labels{}, err
	}
	labels := labelReader{Labels: Labels{Class: make([]int, 0, n)}}
	err = h.chunks(body, n, func(chunk []byte) error {
		for item := range slices.Chunk(chunk, h.size) {
			text := h.text(item)
			label := strings.TrimSpace(text) // MATLAB pads its strings
			if label == "" || !utf8.ValidString(text) || h.kind == 'f' && strings.ContainsAny(text, ".NI") {
				return fmt.Errorf("label %d is %.40q; labels are integers or text in UTF-8, and none may be missing",
					len(labels.Class)+1, text)
			}
			labels.put(label, 0)
		}
		return s.admit(labels.memory())
	})
	if err != nil {
		return Labels{}, err
	}
	return labels.sorted(), nil
}

// Headers that are recognised above a single column of words.
var labelHeaders = []string{
	defaultLabel, "labels", "class", "classes", "target", "category", "species",
	"group", "groups", "session", "subject", "recording",
}

func (s *sheet) labels(name string) (Labels, error) {
	column, start, err := s.labelColumn(name)
	if err != nil {
		return Labels{}, err
	}
	var labels labelReader
	width, index := s.width(), s.labelIndexes(column, start)
	err = s.each(start, func(r row) error {
		if n := len(labels.Class); n%(1<<14) == 0 {
			if err := s.admit(2*labels.memory() + index.bytes); err != nil { // a growing list is copied
				return err
			}
		}
		switch {
		case column == width-1 && len(r.cells) > width:
			return fmt.Errorf("line %d has more cells than the other rows; "+
				"put a label that contains a separator in quotes", r.line)
		case column >= 0:
			index.add(r)
			return labels.add(r.cell(column), r.line)
		}
		for _, cell := range r.cells {
			if err := labels.add(cell, r.line); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && len(labels.Class) == 0 {
		err = errors.New("has a header but no labels")
	}
	if err = cmp.Or(err, s.admit(labels.memory())); err != nil {
		return Labels{}, err
	}

	found, err := labels.finish()
	if err != nil {
		return Labels{}, err
	}
	order, err := s.Samples.order(index)
	found.Class = names.Pick(found.Class, order)
	return found, err
}

// labelColumn finds the column of labels and the line where they start. A negative column stands
// for a file of one row.
func (s *sheet) labelColumn(name string) (column, start int, err error) {
	width, titles := s.width(), labelHeaders
	switch {
	case name != "":
		titles = []string{name}
	case width == 1: // among other columns, these are likelier to be coordinates
		titles = append(slices.Clip(titles), "y", "x")
	}
	top := s.sample[:len(s.sample)/2+1]
	for k, name := range titles {
		for _, r := range top {
			// A word that comes again in its column is a label, unless it is the one asked for.
			j := indexFold(uncomment(r).cells, name)
			if j >= 0 && len(r.cells) >= width &&
				(k == 0 || countFunc(s.sample, func(other row) bool { return other.cell(j) == r.cells[j] }) == 1) {
				return j, r.line + 1, nil
			}
		}
	}
	if name != "" {
		return 0, 0, noColumn(name, s.sample[0].cells)
	}
	switch first := s.sample[0]; {
	case len(s.sample) == 1:
		return -1, 0, nil
	case width == 2 && len(first.cells) == 2 && isIndex(first, 0, s.sample[1:]):
		return 1, first.line + 1, nil
	case width > 1:
		return 0, 0, fmt.Errorf(`has %d columns and none is named "label"; `+
			"give one that name in a header, or pick it by adding :NAME to the path", width)
	}
	// Words above a column of numbers are its title and header.
	words := slices.IndexFunc(s.sample, func(r row) bool { return isDecimal(r.cells[0]) || isMissing(r.cells[0]) })
	if words > 0 && 2*words < len(s.sample) && !slices.ContainsFunc(s.sample[words:], func(r row) bool {
		return !isDecimal(r.cells[0]) && !isMissing(r.cells[0])
	}) {
		start = s.sample[words].line
	}
	return 0, start, nil
}
