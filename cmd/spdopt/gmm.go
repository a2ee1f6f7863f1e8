package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

type gmmCmd struct {
	Table       string  `arg:"" help:"Rows of numbers: CSV, TSV, .npy, .npz or IDX."`
	Components  int     `required:"" short:"k" placeholder:"K" help:"Number of Gaussians."`
	Solver      string  `enum:"rlbfgs,rcg,em,rcg-plain,cg-cholesky" default:"rlbfgs" help:"rlbfgs or rcg on the geodesically convex form, or em. To compare with: rcg-plain (without that form) and cg-cholesky (CG on LL')."`
	Penalty     float64 `placeholder:"X" help:"Keep components from collapsing by giving each X more rows, spread like the whole table; 0.01 is usual (default: none)."`
	Starts      int     `default:"8" help:"Number of k-means++ starts."`
	Steps       int     `default:"2000" help:"Most steps of the solver."`
	Tolerance   float64 `default:"1e-6" help:"Stop when a step gains less than this in mean log-likelihood."`
	TestData    string  `placeholder:"FILE" help:"Held-out rows, whose log-likelihood is reported too."`
	LabelColumn string  `placeholder:"NAME" help:"The table's column of labels, which is not a feature. Default: label."`
	Out         string  `output:"" placeholder:"MODEL" help:"Save the mixture, for spdopt predict."`

	Layout cli.TableFlags `embed:""`
}

func (gmmCmd) Help() string {
	return `Fits a mixture of Gaussians with full covariances by maximum likelihood. Constant and linearly
dependent columns are left out, with a warning. If a component collapses from every start, the
command fails and says why.

Example:

	spdopt gmm iris.csv --components 3 --out mixture.safetensors`
}

type gmmResult struct {
	LogLikelihood     cli.Number  `json:"log_likelihood"`
	TestLogLikelihood *cli.Number `json:"test_log_likelihood,omitempty"`
	BIC               cli.Number  `json:"bic"`
	Solver            string      `json:"solver"`
	Steps             int         `json:"steps"`
	Stop              string      `json:"stop"`
	Kept              []int       `json:"kept_columns"`
	Weights           []float64   `json:"weights"`
	Means             [][]float64 `json:"means"`
}

func (c gmmCmd) Run(env *cli.Env) error {
	if c.Starts < 1 || c.Steps < 1 || !(c.Tolerance > 0) {
		return spd.Inputf("--starts (%d), --steps (%d) and --tolerance (%g) must be positive", c.Starts, c.Steps, c.Tolerance)
	}
	o := estimate.GaussianMixture{
		Components: c.Components, Solver: c.Solver, Penalty: c.Penalty, Starts: c.Starts,
		Tolerance: c.Tolerance, MaxSteps: c.Steps, Seed: env.Seed,
	}
	table, test, err := c.read(env, o.MemoryFor)
	if err != nil {
		return err
	}
	o.Columns = table.Columns
	bar, steps := env.Progress("fitting", 0), 0
	o.OnStep = func() {
		steps++
		bar.Set(steps)
	}
	m, err := o.Fit(env.Context, table.Rows)
	if err != nil {
		return cli.About(c.Table, err)
	}
	for _, note := range m.Notes {
		env.Warnf("%s", note)
	}
	if err := saveTo(c.Out, m.Save); err != nil {
		return err
	}
	r := c.result(env, m, table.Rows.RawMatrix().Rows)
	if test.Rows != nil {
		_, logDensity, err := m.Predict(env.Context, test.Rows)
		if err != nil {
			return cli.About(c.TestData, err)
		}
		warnOfStray(env, c.TestData, m, test.Rows)
		r.TestLogLikelihood = new(cli.Number(stat.Mean(logDensity, nil)))
	}
	return env.Result(r, r.String())
}

// read makes every check that the files allow before the fit.
func (c gmmCmd) read(env *cli.Env, need cli.Need) (table, test dataset.Table, err error) {
	if table, err = env.ReadTable(c.Table, c.LabelColumn, need); err != nil || c.TestData == "" {
		return table, test, err
	}
	if test, err = env.ReadTable(c.TestData, c.LabelColumn, nil); err != nil {
		return table, test, err
	}
	test, err = cli.MatchColumns(test, table)
	return table, test, cli.About(c.TestData, err)
}

func (c gmmCmd) result(env *cli.Env, m *estimate.Mixture, rows int) gmmResult {
	r := gmmResult{LogLikelihood: cli.Number(m.LogLikelihood), Solver: c.Solver, Steps: m.Steps, Stop: "converged", Kept: m.Kept(), Weights: m.Weights()}
	d := len(r.Kept)
	r.Means = slices.Collect(slices.Chunk(m.Means().RawMatrix().Data, d))
	parameters := c.Components*(d+1)*(d+2)/2 - 1
	r.BIC = cli.Number(float64(parameters)*math.Log(float64(rows)) - 2*float64(rows)*m.LogLikelihood)
	switch {
	case m.Converged:
	case m.Steps >= c.Steps:
		r.Stop = "step limit"
		env.Warnf("the fit had not converged after %d steps; raise --steps", m.Steps)
	default:
		r.Stop = "stalled"
		env.Warnf("the solver stalled before it converged; try --solver em")
	}
	return r
}

func (r gmmResult) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "log-likelihood  %.6f a row\n", r.LogLikelihood)
	if r.TestLogLikelihood != nil {
		fmt.Fprintf(&b, "held out        %.6f a row\n", *r.TestLogLikelihood)
	}
	fmt.Fprintf(&b, "BIC             %.1f\n", r.BIC)
	fmt.Fprintf(&b, "weights         %s\n", strings.Trim(fmt.Sprintf("%.4f", r.Weights), "[]"))
	fmt.Fprintf(&b, "solver          %s, %s after %d steps\n", r.Solver, r.Stop, r.Steps)
	return b.String()
}
