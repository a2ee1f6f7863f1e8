package main

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/tasks/dataset"
)

type pairFlags struct {
	Similar    string `group:"Pairs, in place of labels:" placeholder:"FILE" help:"Two columns of row numbers: pairs that should be close."`
	Dissimilar string `group:"Pairs, in place of labels:" placeholder:"FILE" help:"Pairs that should be far apart."`
	FirstRow   *int   `group:"Pairs, in place of labels:" placeholder:"0|1" help:"The number of the table's first row. Needed unless a pair names row 0, or row n of n."`
}

// read returns the pairs of a table of n rows, counted from 0.
func (f pairFlags) read(env *cli.Env, n int) (similar, dissimilar [][2]int, err error) {
	if f == (pairFlags{}) {
		return nil, nil, nil
	}
	if f.Similar == "" || f.Dissimilar == "" {
		return nil, nil, fault.Inputf("learning from pairs needs both --similar and --dissimilar")
	}
	near, far, err := f.rowNumbers(env)
	if err != nil {
		return nil, nil, err
	}
	var first int
	switch all := slices.Concat(near, far); {
	case f.FirstRow != nil:
		if first = *f.FirstRow; first != 0 && first != 1 {
			return nil, nil, fault.Inputf("--first-row is %d; it must be 0 or 1", first)
		}
	case slices.Contains(all, 0):
	case slices.Max(all) >= float64(n):
		first = 1
	default:
		return nil, nil, fault.Inputf("the pairs do not show whether rows are counted from 0 or from 1; give --first-row 0 or --first-row 1")
	}
	similar, errNear := pairsOf(f.Similar, near, first, n)
	dissimilar, errFar := pairsOf(f.Dissimilar, far, first, n)
	return similar, dissimilar, cmp.Or(errNear, errFar)
}

// rowNumbers reads both files. The header that pandas writes for unnamed columns reads as the pair 0, 1,
// but no pair is both similar and dissimilar.
func (f pairFlags) rowNumbers(env *cli.Env) (near, far []float64, err error) {
	paths, header := []string{f.Similar, f.Dissimilar}, env.Reader().Header
	var numbers [2][]float64
	var doubtful [2]bool
	for i, path := range paths {
		r := env.Reader()
		t, err := dataset.Reader{Admit: r.Admit}.Table(path)         // the other settings are for the table
		if _, advised := errors.AsType[fault.Remedy](err); advised { // to use one of those settings
			cause, _, _ := strings.Cut(err.Error(), "; ")
			err = fault.Inputf("%s; pairs need two columns of row numbers between commas", cause)
		}
		if err != nil {
			return nil, nil, err
		}
		if n, d := t.Rows.Dims(); d != 2 {
			return nil, nil, fault.Inputf("%s: has shape [%d %d], but pairs need two columns of row numbers", path, n, d)
		}
		if err := env.Hold(64 * float64(t.Rows.RawMatrix().Rows)); err != nil {
			return nil, nil, err
		}
		numbers[i] = t.Rows.RawMatrix().Data
		format := cli.Describe(path).Format
		doubtful[i] = t.Columns == nil && (format == "text" || format == "") && len(numbers[i]) > 2 && slices.Equal(numbers[i][:2], []float64{0, 1})
	}
	for i, path := range paths {
		switch {
		case !doubtful[i]:
		case doubtful[1-i] || header == dataset.HeaderPresent:
			env.Notef("%s: took the first line, 0 and 1, for a header", path)
			numbers[i] = numbers[i][2:]
		case header == dataset.HeaderByContent:
			env.Notef("%s: took the first line, 0 and 1, for a pair; if it is the header that pandas writes, name the columns", path)
		}
	}
	return numbers[0], numbers[1], nil
}

func pairsOf(path string, numbers []float64, first, n int) ([][2]int, error) {
	pairs := make([][2]int, len(numbers)/2)
	for i, v := range numbers {
		if v != math.Trunc(v) || v < float64(first) || v >= float64(first+n) {
			return nil, fault.Inputf("%s: pair %d names row %g, but the rows are numbered %d to %d", path, i/2+1, v, first, first+n-1)
		}
		pairs[i/2][i%2] = int(v) - first
	}
	return pairs, nil
}
