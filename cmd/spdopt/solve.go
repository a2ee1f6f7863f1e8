package main

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/export"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train"
)

type solveCmd struct {
	Task      cli.Task      `embed:""`
	Solver    string        `placeholder:"NAME|WEIGHTS" help:"A solver's name, or a file of weights from metatrain."`
	Steps     int           `default:"1000" help:"The most steps to take."`
	MaxCalls  int           `placeholder:"N" help:"The most calls of the loss, on a mini-batch or on all the data, for any purpose."`
	Start     *startFlag    `enum:"identity,data" placeholder:"identity|data" help:"Start at the identity, or at a point taken from the data. Default: data for auto and for bures-wasserstein, and else identity."`
	Space     spaceFlags    `embed:""`
	Average   bool          `help:"Make the result of a solver on mini-batches the mean of its later iterates."`
	TimeLimit time.Duration `placeholder:"TIME" help:"Stop after this long, such as 30s."`
	Tolerance float64       `placeholder:"X" help:"Stop at this gradient norm. Default: a test that does not depend on the loss's scale."`
	Out       string        `output:"array" placeholder:"FILE" help:"Save the matrix as .npy or .csv; for clustering, the centres in label order, as .npy."`

	LR       *float64 `group:"Fixed-step solvers:" name:"lr" placeholder:"X" help:"The step size. Default: found by a short probe."`
	Decay    *float64 `group:"Fixed-step solvers:" placeholder:"X" help:"Divide the step size by 1 + X·step. Default: 0."`
	Bound    *float64 `group:"Fixed-step solvers:" placeholder:"X" help:"The radius of the step bound, or inf for none. Default: 2."`
	Momentum *float64 `group:"Fixed-step solvers:" placeholder:"X" help:"Of rsgdm and radam; 0 is none. Default: 0.9."`
	Epoch    *float64 `group:"Fixed-step solvers:" placeholder:"N" help:"Steps between the full gradients of rsvrg and rsrg. Default: one pass over the data."`
	Restart  *float64 `group:"Fixed-step solvers:" placeholder:"X" help:"Make rsrg RSRG+: end an epoch once the gradient has fallen to this fraction."`
}

func (solveCmd) Help() string {
	return "The solvers are " + strings.Join(model.Names(), ", ") + `. The default, auto, needs no settings.

Examples:

	spdopt solve --task clustering --data covariances.npy --labels labels.npy --out centres.npy
	spdopt solve --task similarity --data table.csv --solver rsgd --lr 0.5 --steps 100 --out M.npy`
}

func (c solveCmd) Run(env *cli.Env) error {
	solver, err := c.solver(env)
	if err = cmp.Or(err, checkSteps(c.Steps)); err != nil {
		return err
	}
	single := c.Task.Name != "clustering" // which has a matrix for each class
	if !single {
		if err := export.CheckStackName(c.Out); err != nil {
			return err
		}
	}

	data, err := c.Task.Load(env, cli.TaskOptions{})
	if err != nil {
		return err
	}
	p, err := c.Space.apply(data.Family.Problem())
	if err != nil {
		return err
	}
	start := c.start(solver)

	env.SavesWhenInterrupted()
	bar := env.Progress(solver.Name(), c.Steps)
	r, err := train.Minimize(env.Context, p, train.Options{
		Optimizer: solver,
		Steps:     c.Steps,
		Calls:     c.MaxCalls,
		TimeLimit: c.TimeLimit,
		Tolerance: c.Tolerance,
		Seed:      env.Seed,
		Start:     start.point(p),
		OnStep:    func(it *model.Iterate) { bar.Set(it.Steps()) },
	})
	if err != nil {
		return err
	}

	if err := saveStack(c.Out, spd.Of(data.Space.Lift(r.Point.Matrices), false), single); err != nil {
		return err
	}
	return c.report(env, data, start, r)
}

func (c solveCmd) start(solver model.Optimizer) startFlag {
	switch {
	case c.Start != nil:
		return *c.Start
	case solver == (model.Auto{}) || c.Space.factored():
		return "data"
	}
	return "identity"
}

// solver returns the solver that the flags name and set.
func (c solveCmd) solver(env *cli.Env) (model.Optimizer, error) {
	solver, err := model.Find(c.Solver)
	if err != nil {
		return nil, err
	}
	solver, notes, err := model.Configure(solver, c.settings())
	if unknown, ok := errors.AsType[fault.UnknownSetting](err); ok {
		return nil, fault.Inputf("%s", unknown.Spell(flagOf))
	}
	env.Tell("", notes...)
	return solver, err
}

// settings has those that were given.
func (c solveCmd) settings() model.Settings {
	flags := map[string]*float64{
		"rate": c.LR, "decay": c.Decay, "bound": c.Bound,
		"momentum": c.Momentum, "epoch": c.Epoch, "restart": c.Restart,
	}
	given := model.Settings{}
	for name, flag := range flags {
		if flag != nil {
			given[name] = *flag
		}
	}
	if c.Average {
		given["average"] = 1
	}
	return given
}

// flagOf names the flag of a solver's setting.
func flagOf(setting string) string {
	if setting == "rate" {
		return "--lr"
	}
	return "--" + setting
}
