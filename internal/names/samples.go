package names

import (
	"slices"
	"strings"

	"github.com/spdopt/spdopt/internal/fault"
)

// An Index is a column that may name the samples, such as "id". That of pandas and R has no Title.
type Index struct {
	Title string
	Names []string
}

// automatic reports whether the index may have been made up when its table was saved.
func (x Index) automatic() bool { return x.Title == "" && Counts(x.Names) }

// numbered reports whether the index may be what is left of an automatic one, after rows were picked.
func (x Index) numbered() bool {
	return x.Title == "" && !slices.ContainsFunc(x.Names, func(name string) bool {
		return strings.Trim(name, "0123456789") != ""
	})
}

func (x Index) repeats() bool {
	return len(slices.Compact(slices.Sorted(slices.Values(x.Names)))) < len(x.Names)
}

// Samples keeps the inputs that have an entry for each sample, such as labels and weights, in the order of the data.
type Samples struct {
	// Own has the data's indexes, which tell where each entry belongs.
	Own []Index
	// others are those of the inputs so far. They show that two disagree, but not which is in the data's order.
	others []Index
}

// Order takes the indexes of the next input.
func (s *Samples) Order(given []Index) ([]int, error) {
	order, err := rows(s.Own, given)
	if err != nil || order != nil {
		return order, err
	}

	if order, err = rows(s.others, given); order != nil {
		return nil, fault.Inputf("names the samples in another order than an earlier input does, " +
			"and the data do not name theirs; put both in the data's order")
	}
	s.others = append(s.others, given...)
	return nil, err
}

// rows finds two indexes that name the same samples, and puts the given in the order of the wanted.
func rows(wanted, given []Index) ([]int, error) {
	var doubt error // which a better pair overrules
	for _, w := range wanted {
		for _, g := range given {
			order, settled, err := compare(w, g)
			if settled {
				return order, err
			}
			if doubt == nil {
				doubt = err
			}
		}
	}
	return nil, doubt
}

// compare settles the order if it can. Two indexes of one title must agree, unless one only has row numbers. Others
// count only if they do.
func compare(wanted, given Index) (order []int, settled bool, err error) {
	if len(wanted.Names) != len(given.Names) { // a fault that the caller words better
		return nil, false, nil
	}
	automatic, oneTitle := wanted.automatic() || given.automatic(), loose(wanted.Title) == loose(given.Title)
	if slices.Equal(wanted.Names, given.Names) {
		return nil, !automatic && !given.repeats(), nil
	}

	places := match(wanted.Names, given.Names)
	missing := slices.Index(places, -1)
	switch {
	case missing >= 0 && (wanted.numbered() || given.numbered() || !oneTitle), automatic && !oneTitle:
		return nil, false, nil
	case missing >= 0:
		return nil, false, fault.Inputf("has no sample %.40q, which an earlier input has; give both the same names, "+
			"or leave them out of one to pair the samples in order", wanted.Names[missing])
	case slices.IsSorted(places):
		return nil, !given.repeats(), nil
	case automatic:
		return nil, false, fault.Inputf("numbers the samples in another order than an earlier input does, " +
			"and one may have been numbered anew; " +
			"sort both by their index, or leave it out of one to pair them in order")
	case given.repeats():
		return nil, false, fault.Inputf("names the samples in another order than an earlier input does, " +
			"and some names repeat; put both in one order")
	}
	return places, true, nil
}
