// Command suite measures the general optimizer, untuned, against tuned stochastic solvers on problems that
// played no part in its training. It prints the table of docs/general.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/cmd/internal/experiments"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

const (
	steps    = 100
	seeds    = 5
	gapFloor = 1e-14
)

type command struct {
	Data      string         `required:"" placeholder:"DIR" help:"Folder of the data sets; see problems.go."`
	MNIST     string         `name:"mnist" placeholder:"DIR" help:"Folder of MNIST's four IDX files."`
	Optimizer string         `placeholder:"WEIGHTS" help:"Measure these weights in place of the shipped ones."`
	Only      *regexp.Regexp `placeholder:"REGEXP" help:"Run the problems whose names match."`
	Long      bool           `help:"Also run 1,000 and 10,000 steps."`
	Out       string         `default:"runs/suite" placeholder:"DIR" help:"Folder that keeps the baselines' trials."`
	cli.Common
}

func (*command) Help() string {
	return "Example:\n\n\tgo run ./cmd/internal/suite --data data --mnist mnist --long"
}

func main() { cli.Main("suite", &command{}) }

func (c *command) Run(env *cli.Env) error {
	general, err := model.Pretrained()
	if c.Optimizer != "" {
		general, err = model.Load(c.Optimizer)
	}
	if err := cmp.Or(err, os.MkdirAll(c.Out, 0o777)); err != nil {
		return err
	}
	header := []string{"Problem", "d", "Best tuned", "Its gap", "`general`", "Ratio", "Untrained", "Floor"}
	if c.Long {
		header = append(header, "At 1,000", "At 10,000")
	}
	printRow(env, header)
	printRow(env, slices.Repeat([]string{"---"}, len(header)))
	ratios := map[int][]float64{} // of the trained weights' gaps to the untrained ones', by step
	for _, p := range c.problems() {
		if c.Only != nil && !c.Only.MatchString(p.name) {
			continue
		}
		posed, err := p.pose(env)
		if errors.Is(err, fs.ErrNotExist) {
			env.Warnf("skipping %s: %v", p.name, err)
			continue
		} else if err != nil {
			return err
		}
		row, err := c.measure(env.Context, p.name, posed, general, ratios)
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		printRow(env, row)
	}
	for _, look := range slices.Sorted(maps.Keys(ratios)) {
		fmt.Fprintf(env.Stdout,
			"\nAt step %d the trained gaps are %.2g of the untrained ones, "+
				"as a geometric mean over the noisy problems.",
			look, stat.GeometricMean(ratios[look], nil))
	}
	fmt.Fprintln(env.Stdout)
	return nil
}

func printRow(env *cli.Env, cells []string) {
	fmt.Fprintf(env.Stdout, "| %s |\n", strings.Join(cells, " | "))
}

func (c *command) measure(
	ctx context.Context,
	name string,
	p tasks.Problem,
	general model.Optimizer,
	ratios map[int][]float64,
) ([]string, error) {
	comparison, err := train.Compare(ctx, p, train.CompareOptions{
		Solvers: []model.Optimizer{
			model.RSGD{},
			model.RSGDM{},
			model.RAdam{},
		},
		Steps:  steps,
		Seeds:  seeds,
		Seed:   c.Seed,
		Trials: filepath.Join(c.Out, strings.Map(fileSafe, name)+".jsonl"),
	})
	if err != nil {
		return nil, err
	}
	gap := func(loss float64) float64 { return max(loss-comparison.Optimum, gapFloor) }
	best := slices.MinFunc(
		comparison.Solvers,
		func(a, b train.Curve) int { return cmp.Compare(a.LossAt(steps), b.LossAt(steps)) },
	)
	looks := []int{10, 30, steps}
	if c.Long {
		looks = append(looks, 1000, 10_000)
	}
	losses, err := medianLosses(ctx, p, general, looks, c.Seed)
	untrained, _ := model.NewLearned(model.Architecture{Name: model.General}, c.Seed) // it has no settings to refuse
	before, failed := medianLosses(ctx, p, untrained, looks[:min(4, len(looks))], c.Seed)
	if err = cmp.Or(err, failed); err != nil {
		return nil, err
	}
	floor, err := experiments.NoiseFloor(ctx, p, comparison.Optimum, steps, c.Seed)
	for i := 0; i < len(before) && floor > 0; i++ { // without noise the ratios reach 1e-14, and would swamp the mean
		ratios[looks[i]] = append(ratios[looks[i]], gap(losses[i])/gap(before[i]))
	}
	theirs, ours := gap(best.LossAt(steps)), gap(losses[2])
	row := []string{
		name,
		fmt.Sprint(p.Dim),
		best.Name,
		fmt.Sprintf("%.2e", theirs),
		fmt.Sprintf("%.2e", ours),
		fmt.Sprintf("%.3g", ours/theirs),
		fmt.Sprintf("%.2e", gap(before[2])),
		fmt.Sprintf("%.1e", floor),
	}
	for _, loss := range losses[3:] {
		row = append(row, fmt.Sprintf("%.1e", gap(loss)))
	}
	return row, err
}

// medianLosses returns the median over the seeds of the loss after each number of steps. With large matrices only
// the first seed runs on past step 100.
func medianLosses(
	ctx context.Context,
	p tasks.Problem,
	o model.Optimizer,
	looks []int,
	seed uint64,
) ([]float64, error) {
	runs := make([][]float64, seeds)
	err := work.Each(ctx, seeds, func(k int) error {
		last := slices.Max(looks)
		if p.Dim > 64 && k > 0 {
			last = steps
		}
		r, err := train.Minimize(
			ctx,
			p,
			train.Options{
				Optimizer:   o,
				Steps:       last,
				Seed:        seed + uint64(k),
				NoRemaining: true,
				OnStep: func(it *model.Iterate) {
					if slices.Contains(looks, it.Steps()) {
						runs[k] = append(runs[k], it.Loss())
					}
				},
			},
		)
		for len(runs[k]) <= slices.Index(looks, last) { // it converged before
			runs[k] = append(runs[k], r.Loss)
		}
		return err
	})
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	medians := make([]float64, len(looks))
	for i := range looks {
		var losses []float64
		for _, run := range runs {
			losses = append(losses, run[min(i, len(run)):min(i+1, len(run))]...)
		}
		slices.Sort(losses)
		medians[i] = losses[len(losses)/2]
	}
	return medians, nil
}

func fileSafe(r rune) rune {
	if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
		return r
	}
	return -1
}
