package main

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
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
	near, err := readPairs(env, f.Similar)
	if err != nil {
		return nil, nil, err
	}
	far, err := readPairs(env, f.Dissimilar)
	if err != nil {
		return nil, nil, err
	}
	near.settleHeader(env, far.doubtful)
	far.settleHeader(env, near.doubtful)

	first, err := f.firstRow(slices.Concat(near.numbers, far.numbers), n)
	if err != nil {
		return nil, nil, err
	}
	similar, errNear := near.pairs(first, n)
	dissimilar, errFar := far.pairs(first, n)
	return similar, dissimilar, cmp.Or(errNear, errFar)
}

// firstRow tells whether the numbers count n rows from 0 or from 1.
func (f pairFlags) firstRow(numbers []float64, n int) (int, error) {
	switch {
	case f.FirstRow != nil && *f.FirstRow != 0 && *f.FirstRow != 1:
		return 0, fault.Inputf("--first-row is %d; it must be 0 or 1", *f.FirstRow)
	case f.FirstRow != nil:
		return *f.FirstRow, nil
	case slices.Contains(numbers, 0):
		return 0, nil
	case slices.Max(numbers) >= float64(n):
		return 1, nil
	}
	return 0, fault.Inputf("the pairs do not show whether rows are counted from 0 or from 1; " +
		"give --first-row 0 or --first-row 1")
}

// A pairFile has two row numbers for each pair.
type pairFile struct {
	path     string
	numbers  []float64
	doubtful bool // it begins with 0, 1, as the header that pandas writes for unnamed columns does
}

// editsForFlags has what to do to a file of pairs in place of each table flag, since those are for the table.
var editsForFlags = map[string]string{
	"separator":    "use commas",
	"header":       "name the columns in words",
	"no-header":    "put a line of names above it",
	"drop":         "delete it from the file",
	"label-column": "delete it too",
}

func readPairs(env *cli.Env, path string) (pairFile, error) {
	t, err := dataset.Reader{Admit: env.Reader().Admit}.Table(path)
	if _, advised := errors.AsType[fault.Remedy](err); advised {
		cause := fault.Explain(err, func(r fault.Remedy) string { return editsForFlags[r.Setting] })
		err = fault.Inputf("%s; pairs need two columns of row numbers", cause)
	}
	if err != nil {
		return pairFile{}, err
	}
	n, d := t.Rows.Dims()
	if d != 2 {
		return pairFile{}, fault.Inputf("%s: has shape [%d %d], but pairs need two columns of row numbers", path, n, d)
	}

	numbers, format := t.Rows.RawMatrix().Data, cli.Describe(path).Format
	mayBeText := format == "text" || format == "" // a pipe has no format
	doubtful := t.Columns == nil && mayBeText && n > 1 && slices.Equal(numbers[:2], []float64{0, 1})
	return pairFile{path, numbers, doubtful}, env.Hold(4 * memory.Table(n, 2)) // as numbers, pairs and folds
}

// settleHeader takes 0, 1 for a header if the other file begins so too, since no pair is both similar and dissimilar.
func (p *pairFile) settleHeader(env *cli.Env, otherToo bool) {
	switch header := env.Reader().Header; {
	case !p.doubtful:
	case otherToo || header == dataset.HeaderPresent:
		env.Notef("%s: took the first line, 0 and 1, for a header", p.path)
		p.numbers = p.numbers[2:]
	case header == dataset.HeaderByContent:
		env.Notef("%s: took the first line, 0 and 1, for a pair; "+
			"if it is the header that pandas writes, name the columns", p.path)
	}
}

// pairs counts from 0, in a table of n rows whose first has that number.
func (p pairFile) pairs(first, n int) ([][2]int, error) {
	pairs := make([][2]int, len(p.numbers)/2)
	for i, v := range p.numbers {
		if v != math.Trunc(v) || v < float64(first) || v >= float64(first+n) {
			return nil, fault.Inputf("%s: pair %d names row %g, but the rows are numbered %d to %d",
				p.path, i/2+1, v, first, first+n-1)
		}
		pairs[i/2][i%2] = int(v) - first
	}
	return pairs, nil
}
