// Command suite measures the general optimizer, untuned, against tuned stochastic solvers on problems that
// played no part in its training. It prints the table of docs/general.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

const (
	steps, longSteps = 100, 5000
	seeds            = 5
	gapFloor         = 1e-14
)

type command struct {
	Data      string         `required:"" placeholder:"DIR" help:"Folder of the data sets, with open and restricted in it; problems.go names the files."`
	MNIST     string         `name:"mnist" placeholder:"DIR" help:"Folder of MNIST's four IDX files."`
	Optimizer string         `placeholder:"WEIGHTS" help:"Measure these weights in place of the shipped ones."`
	Only      *regexp.Regexp `placeholder:"REGEXP" help:"Run the problems whose names match."`
	Long      bool           `help:"Also run 5,000 steps, and ten steps on the loss times 1e-12 and 1e12."`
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
	header := []string{"Problem", "d", "Best tuned", "Its gap", "`general`", "Ratio"}
	if c.Long {
		header = append(header, "Gap at 5,000", "Change by scale")
	}
	printRow(env, header)
	printRow(env, slices.Repeat([]string{"---"}, len(header)))
	for _, p := range c.problems() {
		if c.Only != nil && !c.Only.MatchString(p.name) {
			continue
		}
		data, err := p.task.Load(env, cli.TaskOptions{Members: p.members})
		if errors.Is(err, fs.ErrNotExist) {
			env.Warnf("skipping %s: %v", p.name, err)
			continue
		} else if err != nil {
			return err
		}
		row, err := c.measure(env.Context, p.name, data.Family.Problem(), general)
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		printRow(env, row)
	}
	return nil
}

func printRow(env *cli.Env, cells []string) {
	fmt.Fprintf(env.Stdout, "| %s |\n", strings.Join(cells, " | "))
}

func (c *command) measure(ctx context.Context, name string, p tasks.Problem, general model.Optimizer) ([]string, error) {
	comparison, err := train.Compare(ctx, p, train.CompareOptions{
		Solvers: []model.Optimizer{model.RSGD{}, model.RSGDM{}, model.RAdam{}}, Steps: steps, Seeds: seeds, Seed: c.Seed,
		Trials: filepath.Join(c.Out, strings.Map(fileSafe, name)+".jsonl"),
	})
	if err != nil {
		return nil, err
	}
	gap := func(loss float64) float64 { return max(loss-comparison.Optimum, gapFloor) }
	best := slices.MinFunc(comparison.Solvers, func(a, b train.Curve) int { return cmp.Compare(a.LossAt(steps), b.LossAt(steps)) })
	losses := make([]float64, seeds)
	for k := range losses {
		r, err := train.Minimize(ctx, p, train.Options{Optimizer: general, NoRemaining: true, Steps: steps, Seed: c.Seed + uint64(k)})
		if err != nil {
			return nil, err
		}
		losses[k] = r.Loss
	}
	slices.Sort(losses)
	theirs, ours := gap(best.LossAt(steps)), gap(losses[seeds/2])
	row := []string{name, fmt.Sprint(p.Dim), best.Name, fmt.Sprintf("%.2e", theirs), fmt.Sprintf("%.2e", ours), fmt.Sprintf("%.3g", ours/theirs)}
	if !c.Long {
		return row, ctx.Err()
	}
	long, err := train.Minimize(ctx, p, train.Options{Optimizer: general, NoRemaining: true, Steps: longSteps, Seed: c.Seed})
	if err != nil {
		return nil, err
	}
	change, err := changeByScale(ctx, p, general)
	return append(row, fmt.Sprintf("%.2e", gap(long.Loss)), fmt.Sprintf("%.0e", change)), cmp.Or(err, ctx.Err())
}

// changeByScale returns the largest relative change in the first ten iterates when the loss is rescaled.
func changeByScale(ctx context.Context, p tasks.Problem, general model.Optimizer) (change float64, err error) {
	var plain [][]float64
	for _, scale := range []float64{1, 1e-12, 1e12} {
		scaled := func(f tasks.Loss) tasks.Loss {
			return func(x, grad tasks.Point) float64 {
				defer floats.Scale(scale, grad.Matrices.Data)
				return scale * f(x, grad)
			}
		}
		q := p
		q.Full, q.Draw = scaled(p.Full), func(key uint64) tasks.Loss { return scaled(p.Draw(key)) }
		_, err = train.Minimize(ctx, q, train.Options{Optimizer: general, NoRemaining: true, Steps: 10, OnStep: func(it *model.Iterate) {
			m := it.Point().Matrices.Data
			if scale == 1 {
				plain = append(plain, slices.Clone(m))
			}
			want := plain[it.Steps()-1]
			change = max(change, floats.Distance(m, want, math.Inf(1))/floats.Norm(want, math.Inf(1)))
		}})
		if err != nil {
			break
		}
	}
	return change, err
}

func fileSafe(r rune) rune {
	if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
		return r
	}
	return -1
}
