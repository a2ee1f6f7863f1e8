package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/cmd/internal/front"
	"github.com/spdopt/spdopt/internal/export"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

type meanCmd struct {
	Matrices  string        `arg:"" help:"A stack of SPD matrices, of shape (n, d, d)."`
	Labels    string        `placeholder:"FILE" help:"A label for each matrix; each class then has its own mean."`
	Median    bool          `help:"Take the median, which a few wild matrices cannot carry off."`
	Weights   string        `placeholder:"FILE" help:"A weight for each matrix."`
	Geometry  geometryFlags `embed:""`
	Steps     int           `default:"1000" help:"The most steps to take."`
	Tolerance float64       `default:"1e-10" help:"Stop at this residual, which has no units."`
	Out       string        `output:"array" placeholder:"FILE" help:"Save the mean, of shape (d, d); with --labels, (classes, d, d) in label order."`

	Layout cli.TableFlags `embed:""`
}

func (meanCmd) Help() string {
	return `Examples:

	spdopt mean covariances.npy --out M.npy
	spdopt mean covariances.npy --labels labels.csv --metric log-euclidean --out means.npy`
}

type meanResult struct {
	Metric    spd.Metric  `json:"metric"`
	Converged bool        `json:"converged"`
	Classes   []string    `json:"classes,omitempty"`
	Means     []meanEntry `json:"means"`
}

type meanEntry struct {
	Matrices  int        `json:"matrices"`
	Variance  cli.Number `json:"variance"`
	Steps     int        `json:"steps"`
	Residual  cli.Number `json:"residual"`
	Converged bool       `json:"converged"`
}

func (c meanCmd) Run(env *cli.Env) error {
	if c.Labels != "" {
		if err := export.CheckStackName(c.Out); err != nil {
			return err
		}
	}
	if err := checkSteps(c.Steps); err != nil {
		return err
	}

	x, err := env.ReadShrunk(c.Matrices, c.Geometry.Shrinkage)
	if err != nil {
		return err
	}
	names, errLabels := readNames(env, c.Labels, x.Len())
	weights, errWeights := c.readWeights(env, x.Len())
	if err := cmp.Or(errLabels, errWeights, checkComplexOutput(c.Out, x)); err != nil {
		return err
	}

	labels := dataset.NewLabels(names)
	centres, err := x.Centres(env.Context, spd.CentreOptions{
		MeanOptions: spd.MeanOptions{
			Metric: c.Geometry.Metric, Weights: weights, Tolerance: front.Tolerance(c.Tolerance), MaxSteps: c.Steps,
		},
		Median: c.Median, Class: labels.Class, Names: labels.Names,
	})
	if err != nil {
		return cli.About(c.Matrices, err)
	}
	env.Tell(c.Matrices, centres.Notes...)

	if err := saveStack(c.Out, centres.Matrices, names == nil); err != nil {
		return err
	}
	return c.report(env, centres, labels.Names)
}

func (c meanCmd) report(env *cli.Env, centres spd.Centres, classes []string) error {
	r := meanResult{Metric: c.Geometry.Metric, Converged: true, Classes: classes}
	for k, m := range centres.Results {
		r.Means = append(r.Means, meanEntry{
			Matrices:  centres.Sizes[k],
			Variance:  cli.Number(m.Variance),
			Steps:     m.Steps,
			Residual:  cli.Number(m.Residual),
			Converged: m.Converged,
		})
		r.Converged = r.Converged && m.Converged
	}

	what := "mean"
	if c.Median {
		what = "median"
	}
	return reportIteration(env, r, r.text(what), r.Converged)
}

func (c meanCmd) readWeights(env *cli.Env, n int) ([]float64, error) {
	if c.Weights == "" {
		return nil, nil
	}
	return env.Reader().SampleWeights(c.Weights, n)
}

func (r meanResult) text(what string) string {
	names := append(r.Classes, "all")
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%v %s of\tmatrices\tvariance\tsteps\tresidual\n", r.Metric, what)
	for k, m := range r.Means {
		fmt.Fprintf(w, "%s\t%d\t%.6g\t%d\t%.1e\n", printable(names[k]), m.Matrices, m.Variance, m.Steps, m.Residual)
	}
	_ = w.Flush() // a Builder never fails
	return text.String()
}

// checkSteps refuses a number that the library would take for its default.
func checkSteps(steps int) error {
	if steps < 1 {
		return fault.Inputf("--steps is %d; it must be 1 or more", steps)
	}
	return nil
}

// reportIteration prints a result, and fails if it is not the one asked for.
func reportIteration(env *cli.Env, result any, text string, converged bool) error {
	if err := env.Result(result, text); err != nil || converged {
		return err
	}
	return errors.New("the result is not the one asked for")
}
