package dataset

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spdopt/spdopt/internal/npy"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks/dataset/internal/label"
	"github.com/spdopt/spdopt/tasks/dataset/internal/sheet"
)

// ReadLabels reads integers or strings from a list, a column or a row in any format of [Reader.Array],
// or from the column "label" of a wider table. In a .npz file of several arrays the default is the
// one named y or labels. The paths "file.npz:key" and "file.csv:column" pick another.
func ReadLabels(path string) (Labels, error) { return Reader{}.Labels(path, 0) }

// Labels is [ReadLabels] for n samples, or for any number if n is 0. Labels often come beside a table
// of another layout, so the Separator counts only if the file has it, and HeaderPresent only if there
// would be one label too many.
func (r Reader) Labels(path string, n int) (Labels, error) {
	return read(r, path, labelKeys, func(in input) (Labels, error) { return in.labelsFor(n) })
}

func (in input) labelsFor(n int) (Labels, error) {
	if in.Array != nil && n > 0 && in.checkList() == nil { // the header tells, so nothing need be read
		if have, err := npy.Count(in.Array.Shape, 1); err == nil && have != n {
			return Labels{}, wrongCount(have, n)
		}
	}
	l, err := in.labels()
	if err != nil {
		return l, err
	}

	if len(l.Class) == n+1 && n > 0 && in.Column == "" {
		first := l.Names[l.Class[0]]
		if in.Header != sheet.HeaderPresent {
			return l, fmt.Errorf("there are %d labels for %d samples; "+
				"if %.40q is a header, add :%.40[3]s to the path, or else give one label for each", n+1, n, first)
		}
		in.Notef("took %.40q for a header", first)
		l = NewLabels(l.Strings()[1:])
	}

	in.Tell(label.Labels(l).Slips()...)
	if n == 0 {
		return l, nil
	}
	return l, l.CheckLen(n)
}

func (in input) checkList() error {
	if num.CountFunc(in.Array.Shape, func(n int) bool { return n > 1 }) > 1 {
		return fmt.Errorf("has shape %s, but labels need (n,) or (n, 1); if they are one-hot, save y.argmax(axis=1)",
			npy.Tuple(in.Array.Shape))
	}
	return nil
}

func (in input) labels() (Labels, error) {
	if in.Array == nil {
		l, err := sheet.ReadLabels(in.File, in.Settings)
		return Labels(l), err
	}
	if err := in.checkList(); err != nil {
		return Labels{}, err
	}
	if in.Array.IsComplex() {
		return Labels{}, npy.ErrComplex
	}
	values, err := in.Values(in.Admit)
	if err != nil {
		return Labels{}, err
	}

	labels := label.Collector{Labels: label.Labels{Class: make([]int, 0, values.N)}}
	err = values.Chunks(func(chunk []byte) error {
		for item := range slices.Chunk(chunk, values.Size) {
			text := values.Text(item)
			name := strings.TrimSpace(text) // MATLAB pads its strings
			notWhole := values.Kind == 'f' && strings.ContainsAny(text, ".NI")
			if name == "" || !utf8.ValidString(text) || notWhole {
				return fmt.Errorf("label %d is %.40q; labels are integers or text in UTF-8, and none may be missing",
					len(labels.Class)+1, text)
			}
			labels.Put(name, 0)
		}
		return in.Admit(labels.Bytes())
	})
	if err != nil {
		return Labels{}, err
	}
	return Labels(labels.Sorted()), nil
}
