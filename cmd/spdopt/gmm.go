package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/cmd/internal/front"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

type gmmCmd struct {
	Table       string  `arg:"" help:"Rows of numbers: CSV, TSV, .npy, .npz or IDX."`
	Components  counts  `required:"" short:"k" placeholder:"K" help:"Number of Gaussians; or a range such as 1-8, or a list, to choose from by BIC."`
	Solver      string  `enum:"rlbfgs,rcg,em,rcg-plain,cg-cholesky" default:"rlbfgs" help:"rlbfgs or rcg on the geodesically convex form, or em. To compare with: rcg-plain (without that form) and cg-cholesky (CG on LL')."`
	Penalty     float64 `placeholder:"X" help:"Keep components from collapsing by giving each X more rows, spread like the whole table; 0.01 is usual (default: none)."`
	Starts      int     `default:"8" help:"Number of k-means++ starts."`
	Steps       int     `default:"2000" help:"Most steps of the solver."`
	Tolerance   float64 `default:"1e-6" help:"Stop when a step gains less than this in mean log-likelihood."`
	TestData    string  `placeholder:"FILE" help:"Held-out rows, whose log-likelihood is reported too."`
	LabelColumn string  `placeholder:"NAME" help:"The table's column of labels, which is not a feature. Default: label."`
	Out         string  `output:"" placeholder:"MODEL" help:"Save the mixture, for spdopt predict."`
	Samples     string  `output:"array" placeholder:"FILE" help:"Save rows drawn from the mixture."`
	SampleCount int     `placeholder:"N" help:"The number of rows to draw. Default: as many as the table has."`

	Layout cli.TableFlags `embed:""`
}

func (gmmCmd) Help() string {
	return `Fits a mixture of Gaussians with full covariances by maximum likelihood. Constant and linearly
dependent columns are left out, with a warning. If a component collapses from every start, the
command fails and says why.

Example:

	spdopt gmm iris.csv --components 3 --out mixture.safetensors`
}

// counts is a rising list, typed as numbers and ranges between commas.
type counts struct{ list []int }

var countRange = regexp.MustCompile(`^\s*(-?\d+)(?:\s*(?:-|–|:|\.\.)\s*(\d+))?\s*$`)

func (c *counts) UnmarshalText(text []byte) error {
	const most = 1000
	c.list = nil
	for item := range strings.SplitSeq(string(text), ",") {
		ends := countRange.FindStringSubmatch(item)
		if ends == nil {
			return fmt.Errorf("%.40q is not a number, or a range such as 1-8", item)
		}

		low, errLow := strconv.Atoi(ends[1])
		high, errHigh := strconv.Atoi(cmp.Or(ends[2], ends[1]))
		tooMany := float64(high)-float64(low) >= float64(most-len(c.list)) // as floats, which cannot wrap round
		if errLow != nil || errHigh != nil || high < low || tooMany {
			return fmt.Errorf("%.40q must rise, and give at most %d numbers in all", item, most)
		}
		c.list = append(c.list, num.Sequence(low, high+1)...)
	}
	c.list = slices.Compact(slices.Sorted(slices.Values(c.list)))
	return nil
}

type gmmCandidate struct {
	Components int        `json:"components"`
	BIC        cli.Number `json:"bic"` // null if a component collapsed
}

type gmmResult struct {
	Components        int            `json:"components"`
	Candidates        []gmmCandidate `json:"candidates"`
	LogLikelihood     cli.Number     `json:"log_likelihood"`
	TestLogLikelihood *cli.Number    `json:"test_log_likelihood,omitempty"`
	BIC               cli.Number     `json:"bic"`
	Solver            string         `json:"solver"`
	Steps             int            `json:"steps"`
	Stop              string         `json:"stop"`
	Kept              []int          `json:"kept_columns"`
	Weights           []float64      `json:"weights"`
	Means             [][]float64    `json:"means"`
}

func (c gmmCmd) Run(env *cli.Env) error {
	if c.Starts < 1 || c.Steps < 1 {
		return fault.Inputf("--starts (%d) and --steps (%d) must be positive", c.Starts, c.Steps)
	}
	if c.SampleCount < 0 || c.SampleCount > 0 && c.Samples == "" {
		return fault.Inputf("--sample-count must be positive, and needs --samples")
	}
	table, test, err := c.read(env)
	if err != nil {
		return err
	}
	rows, columns := table.Rows.Dims()
	samples := cmp.Or(c.SampleCount, rows)
	if c.Samples != "" {
		if err := env.Hold(memory.Table(samples, columns+2)); err != nil {
			return err
		}
	}

	m, bic, err := c.options(env, table).Select(env.Context, table.Rows, c.Components.list)
	if err != nil {
		return cli.About(c.Table, err)
	}
	env.Tell(c.Table, m.Advice()...)
	if err := cmp.Or(saveTo(c.Out, m.Save), c.saveSamples(m, samples, env.Seed)); err != nil {
		return err
	}

	r := c.result(m, rows, bic)
	if test.Rows != nil {
		out, err := m.Apply(env.Context, estimate.Input{Table: test})
		if err != nil {
			return cli.About(c.TestData, err)
		}
		env.Tell(c.TestData, out.Advice...)
		r.TestLogLikelihood = new(cli.Number(stat.Mean(out.LogDensities, nil)))
	}
	return env.Result(r, r.String())
}

// options also starts the bar that the fit moves.
func (c gmmCmd) options(env *cli.Env, table dataset.Table) estimate.GaussianMixture {
	bar, steps := env.Progress("fitting", 0), 0
	return estimate.GaussianMixture{
		Solver:    c.Solver,
		Penalty:   c.Penalty,
		Starts:    c.Starts,
		Tolerance: front.Tolerance(c.Tolerance),
		MaxSteps:  c.Steps,
		Seed:      env.Seed,
		Columns:   table.Columns,
		OnStep: func() {
			steps++
			bar.Set(steps)
		},
	}
}

func (c gmmCmd) saveSamples(m *estimate.Mixture, n int, seed uint64) error {
	if c.Samples == "" {
		return nil
	}
	rows, _, err := m.Sample(n, seed)
	if err != nil {
		return err
	}
	return writeArray(c.Samples, rows)
}

// read makes every check that the files allow before the fit.
func (c gmmCmd) read(env *cli.Env) (table, test dataset.Table, err error) {
	table, err = env.ReadTable(c.Table, c.LabelColumn)
	if err != nil || c.TestData == "" {
		return table, test, err
	}
	if test, err = env.ReadTable(c.TestData, c.LabelColumn); err != nil {
		return table, test, err
	}
	test, err = cli.MatchColumns(test, table)
	return table, test, cli.About(c.TestData, err)
}

func (c gmmCmd) result(m *estimate.Mixture, rows int, bic []float64) gmmResult {
	r := gmmResult{
		Components:    len(m.Weights()),
		LogLikelihood: cli.Number(m.LogLikelihood),
		BIC:           cli.Number(m.BIC(rows)),
		Solver:        c.Solver,
		Steps:         m.Steps,
		Kept:          m.Kept(),
		Weights:       m.Weights(),
		Means:         slices.Collect(slices.Chunk(m.Means().RawMatrix().Data, len(m.Kept()))),
	}
	for i, k := range c.Components.list {
		r.Candidates = append(r.Candidates, gmmCandidate{k, cli.Number(bic[i])})
	}

	switch {
	case m.Converged:
		r.Stop = "converged"
	case m.Steps >= c.Steps:
		r.Stop = "step limit"
	default:
		r.Stop = "stalled"
	}
	return r
}

func (r gmmResult) String() string {
	var b strings.Builder
	if len(r.Candidates) > 1 {
		fmt.Fprintf(&b, "components      %d, of the least BIC among", r.Components)
		for _, c := range r.Candidates {
			fmt.Fprintf(&b, "\n%17d: %.1f", c.Components, c.BIC)
		}
		b.WriteString("\n")
	}
	fmt.Fprintf(&b, "log-likelihood  %.6f a row\n", r.LogLikelihood)
	if r.TestLogLikelihood != nil {
		fmt.Fprintf(&b, "held out        %.6f a row\n", *r.TestLogLikelihood)
	}
	fmt.Fprintf(&b, "BIC             %.1f\n", r.BIC)
	fmt.Fprintf(&b, "weights         %s\n", joinNumbers(r.Weights, "%.4f", " "))
	fmt.Fprintf(&b, "solver          %s, %s after %d steps\n", r.Solver, r.Stop, r.Steps)
	return b.String()
}
