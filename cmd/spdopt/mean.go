package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/ops/batch"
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
		if err := checkStackOutput(c.Out); err != nil {
			return err
		}
	}
	if err := checkIteration(c.Steps, c.Tolerance); err != nil {
		return err
	}
	x, err := c.Geometry.read(env, c.Matrices, func(n, d int) float64 {
		return 8*float64(n)*float64(d*d) + spd.MeanMemory(n, d) // the classes are copied out
	})
	if err == nil {
		x.Matrices, err = spd.Shrink(x.Matrices, c.Geometry.Shrinkage)
	}
	if err != nil {
		return err
	}
	names, errLabels := readNames(env, c.Labels, x.N)
	weights, errWeights := c.weights(env, x.N)
	if err := cmp.Or(errLabels, errWeights, x.checkOutput(c.Out)); err != nil {
		return err
	}
	if err := c.check(env, x, weights); err != nil {
		return err
	}
	labels, r := dataset.NewLabels(names), meanResult{Metric: c.Geometry.Metric, Converged: true}
	if r.Classes = labels.Names; names == nil {
		labels = dataset.NewLabels(slices.Repeat([]string{"all"}, x.N))
	}
	data, shares := make([][]float64, len(labels.Names)), make([][]float64, len(labels.Names))
	for i, k := range labels.Class {
		data[k], shares[k] = append(data[k], x.At(i)...), append(shares[k], weights[i])
	}
	means, centre, what := batch.New(len(data), x.Rows, x.Cols), spd.Mean, "mean"
	if c.Median {
		centre, what = spd.Median, "median"
	}
	for k, name := range labels.Names {
		m, err := centre(env.Context, batch.Of(data[k], len(shares[k]), x.Rows, x.Cols),
			spd.MeanOptions{Metric: r.Metric, Weights: shares[k], Tolerance: c.Tolerance, MaxSteps: c.Steps})
		if err != nil {
			return fmt.Errorf("%s: the %s of %.40q: %w", c.Matrices, what, name, err)
		}
		copy(means.At(k), m.Matrix.RawSymmetric().Data)
		r.Means = append(r.Means, meanEntry{len(shares[k]), cli.Number(x.share() * m.Variance), m.Steps, cli.Number(m.Residual), m.Converged})
		r.Converged = r.Converged && m.Converged
	}
	if err := x.write(c.Out, means, names == nil); err != nil {
		return err
	}
	return reportIteration(env, r, r.text(what, labels.Names), r.Converged)
}

func (c meanCmd) weights(env *cli.Env, n int) ([]float64, error) {
	if c.Weights == "" {
		return slices.Repeat([]float64{1}, n), nil
	}
	r := env.Reader(nil)
	r.Note = nil // their number shows whether they were read rightly
	a, err := r.Array(c.Weights)
	if err != nil {
		return nil, err
	}
	if len(a.Data) == n+1 && c.Layout.Header == nil && cli.Describe(c.Weights).Format == "text" {
		return nil, spd.Inputf("%s: has %d weights for %d matrices; if the first is a header, try --header", c.Weights, n+1, n)
	}
	if len(a.Data) != n {
		return nil, spd.Inputf("%s: has %d weights for %d matrices; give one for each", c.Weights, len(a.Data), n)
	}
	if i := slices.IndexFunc(a.Data, func(w float64) bool { return w < 0 || w-w != 0 }); i >= 0 {
		return nil, spd.Inputf("%s: weight %d is %g; weights must be finite and not negative", c.Weights, i+1, a.Data[i])
	}
	return a.Data, nil
}

func (r meanResult) text(what string, names []string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%v %s of\tmatrices\tvariance\tsteps\tresidual\n", r.Metric, what)
	for k, m := range r.Means {
		fmt.Fprintf(w, "%s\t%d\t%.6g\t%d\t%.1e\n", printable(names[k]), m.Matrices, m.Variance, m.Steps, m.Residual)
	}
	_ = w.Flush() // a Builder never fails
	return text.String()
}

// check looks at all the matrices that have a weight at once, so that an error counts them as the file does.
func (c meanCmd) check(env *cli.Env, x stack, weights []float64) error {
	var places []int
	for i, w := range weights {
		if w > 0 {
			places = append(places, i)
		}
	}
	if places == nil {
		return spd.Inputf("%s: all the weights are zero", c.Weights)
	}
	if len(places) < x.N {
		x.Matrices = x.Take(places)
	}
	_, space, err := spd.Reduce(env.Context, x.Matrices)
	env.NoteRemoved(c.Matrices, x.own(space.Removed()))
	return cli.About(c.Matrices, spd.Renumber(err, func(i int) int { return places[i] }))
}

func checkIteration(steps int, tolerance float64) error {
	if steps < 1 || !(tolerance > 0) {
		return spd.Inputf("--steps (%d) and --tolerance (%g) must be positive", steps, tolerance)
	}
	return nil
}

// reportIteration prints a result, and fails if it is not the one asked for.
func reportIteration(env *cli.Env, result any, text string, converged bool) error {
	if err := env.Result(result, text); err != nil || converged {
		return err
	}
	return errors.New("the iteration did not converge, and the result is its last point; try more --steps")
}
