package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/atomicfile"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/train"
)

type compareCmd struct {
	Task      cli.Task   `embed:""`
	Optimizer []string   `sep:"none" placeholder:"WEIGHTS" help:"A file of weights from metatrain to include; may be repeated."`
	Solvers   []string   `placeholder:"NAME" help:"The solvers to include. Default: all."`
	Steps     int        `default:"100" help:"The length of a run."`
	Seeds     int        `default:"5" help:"Runs of each solver, on different mini-batches."`
	Measure   string     `enum:"gap,mean-log-gap" default:"gap" help:"Tune for the gap at the last step, or for the mean-log-gap over the run."`
	EveryStep bool       `help:"Record the full loss at every step, also where it is costly."`
	Start     startFlag  `enum:"identity,data" default:"identity" help:"Start at the identity, or at a point taken from the data."`
	Space     spaceFlags `embed:""`
	Out       string     `placeholder:"DIR" help:"The folder for the plots, the figures and the finished trials. Default: runs/compare-TASK."`
}

func (compareCmd) Help() string {
	return `Tunes every solver that has a step size, runs all on the same mini-batches, and prints each one's gap to
the optimum. With --test-data, the problem solved is the test data's.
Run again after an interruption, it reuses the finished trials.

Examples:

	spdopt compare --task clustering --data covariances.npy --labels labels.npy
	spdopt compare --optimizer runs/similarity/optimizer.safetensors --solvers rsgd,radam`
}

func (c compareCmd) Run(env *cli.Env) error {
	if c.Steps < 1 || c.Seeds < 1 {
		return fault.Inputf("--steps is %d and --seeds is %d; both must be 1 or more", c.Steps, c.Seeds)
	}
	solvers, err := c.solvers()
	if err != nil {
		return err
	}

	data, err := c.Task.Load(env, cli.TaskOptions{})
	if err != nil {
		return err
	}
	if data.HeldOut != nil {
		data.Family, data.Description = *data.HeldOut, data.Description+"; compared on the test data"
	}
	if c.Start != "data" {
		data.WarnOfUnits(env, "try --start data")
	}
	p, err := c.Space.apply(data.Family.Problem())
	if err != nil {
		return err
	}

	figures, plots, trials := c.files()
	if err := cmp.Or(atomicfile.CheckWritable(figures), atomicfile.CheckWritable(plots)); err != nil {
		return err
	}

	result, err := train.Compare(env.Context, p, train.CompareOptions{
		Solvers: solvers, Measures: []train.Measure{{MeanLogGap: c.Measure == "mean-log-gap"}},
		Steps: c.Steps, EveryStep: c.EveryStep, Seeds: c.Seeds, Seed: env.Seed, Start: c.Start.point(p),
		Trials: trials, Progress: env.Reporter("tuning and comparing"),
	})
	if env.Context.Err() != nil {
		env.Notef("the finished trials are kept in %s; the same command goes on from them", trials)
	}
	if err != nil {
		return err
	}

	encoded, err := cli.MarshalJSON(result)
	if err != nil {
		return err
	}
	err = errors.Join(atomicfile.Write(figures, encoded), atomicfile.Write(plots, []byte(result.SVG())))
	if err != nil {
		return err
	}
	return env.Result(result, fmt.Sprintf("%s\n\n%s\nPlots: %s", data.Description, result, plots))
}

func (c compareCmd) files() (figures, plots, trials string) {
	dir := cmp.Or(c.Out, filepath.Join("runs", "compare-"+c.Task.Name))
	return filepath.Join(dir, "compare.json"), filepath.Join(dir, "compare.svg"), filepath.Join(dir, "trials.jsonl")
}

// Outputs makes the command a [cli.FolderWriter].
func (c compareCmd) Outputs() []string {
	figures, plots, trials := c.files()
	return []string{figures, plots, trials}
}

// solvers returns the saved optimizers, and then the named ones.
func (c compareCmd) solvers() ([]model.Optimizer, error) {
	if len(c.Solvers) == 0 {
		c.Solvers = model.Names()
		if c.Space.factored() { // which the learned optimizer cannot move in
			c.Solvers = slices.DeleteFunc(c.Solvers, func(name string) bool { return name == model.General })
		}
	}

	var named, saved []model.Optimizer
	for i, name := range c.Solvers {
		solver, err := model.New(name)
		if err != nil {
			return nil, err
		}
		if slices.Index(c.Solvers, name) == i {
			named = append(named, solver)
		}
	}

	count := map[string]int{}
	for _, name := range c.Solvers {
		count[name]++
	}
	for _, path := range c.Optimizer {
		solver, err := model.Load(path)
		if err != nil {
			return nil, err
		}
		saved = append(saved, solver)
		count[solver.Name()]++
	}

	for i, solver := range saved {
		if count[solver.Name()] > 1 {
			saved[i] = renamed{solver, solver.Name() + " (" + c.Optimizer[i] + ")"}
		}
	}
	return append(saved, named...), nil
}

// renamed tells an optimizer apart from others of its kind.
type renamed struct {
	model.Optimizer
	name string
}

func (r renamed) Name() string { return r.name }
