package dataset

import (
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/tasks/dataset/internal/label"
)

// Labels gives each sample a class.
type Labels struct {
	Class []int    // for each sample, an index into Names
	Names []string // as they came, in label order: by value if all are numbers, else by their bytes
}

// NewLabels groups the samples by their labels.
func NewLabels(labels []string) Labels { return Labels(label.Group(labels)) }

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
		known[label.Key(name)] = class
	}

	in := Labels{Class: make([]int, len(l.Class)), Names: names}
	for i, name := range l.Strings() {
		class, ok := known[label.Key(name)]
		if !ok {
			return Labels{}, fault.Inputf("label %d is %.40q, which is not among the training labels (%.200s); "+
				"remove that sample or train on its class", i+1, name, strings.Join(names, ", "))
		}
		in.Class[i] = class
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

// OneHot returns a row for each sample, with 1 in the column of its class and 0 in the others.
func (l Labels) OneHot() *mat.Dense {
	rows := mat.NewDense(len(l.Class), len(l.Names), nil)
	for i, class := range l.Class {
		rows.Set(i, class, 1)
	}
	return rows
}
