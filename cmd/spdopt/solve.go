package main

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train"
)

type solveCmd struct {
	Task      cli.Task      `embed:""`
	Solver    string        `placeholder:"NAME|WEIGHTS" help:"A solver's name, or a file of weights from metatrain."`
	Steps     int           `default:"1000" help:"The most steps to take."`
	Start     *startFlag    `enum:"identity,data" placeholder:"identity|data" help:"Start at the identity, or at a point taken from the data. Default: data for auto and for bures-wasserstein, and else identity."`
	Space     spaceFlags    `embed:""`
	Average   bool          `help:"Make the result of a solver on mini-batches the mean of its later iterates."`
	TimeLimit time.Duration `placeholder:"TIME" help:"Stop after this long, such as 30s."`
	Tolerance float64       `placeholder:"X" help:"Stop at this gradient norm. Default: a test that does not depend on the loss's scale."`
	Out       string        `output:"array" placeholder:"FILE" help:"Save the matrix as .npy or .csv; for clustering, the centres in label order, as .npy."`

	LR       *float64 `group:"Fixed-step solvers:" name:"lr" placeholder:"X" help:"The step size. Default: found by a short probe."`
	Decay    *float64 `group:"Fixed-step solvers:" placeholder:"X" help:"Divide the step size by 1 + X·step. Default: 0."`
	Bound    *float64 `group:"Fixed-step solvers:" placeholder:"X" help:"The radius of the step bound, or inf for none. Default: 2."`
	Momentum *float64 `group:"Fixed-step solvers:" placeholder:"X" help:"Of rsgdm and radam. Default: 0.9."`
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
	solver, err := c.solver()
	if err != nil {
		return err
	}
	if c.Steps < 1 {
		return spd.Inputf("--steps is %d; it must be 1 or more", c.Steps)
	}
	if err := checkStackOutput(c.Out); err != nil && c.Task.Name == "clustering" {
		return err
	}
	data, err := c.Task.Load(env, cli.TaskOptions{})
	if err != nil {
		return err
	}
	p, err := c.Space.apply(data.Family.Problem())
	if err != nil {
		return err
	}
	start := startFlag("identity")
	if c.Start != nil {
		start = *c.Start
	} else if solver == (model.Auto{}) || c.Space.factored() {
		start = "data"
	}
	if err := env.CheckMemory(train.RunMemory(p)); err != nil {
		return err
	}
	env.SavesWhenInterrupted()
	bar := env.Progress(solver.Name(), c.Steps)
	r, err := train.Minimize(env.Context, p, train.Options{
		Optimizer: solver, Steps: c.Steps, TimeLimit: c.TimeLimit, Tolerance: c.Tolerance, Seed: env.Seed,
		Start: start.point(p), OnStep: func(it *model.Iterate) { bar.Set(it.Steps()) },
	})
	if err != nil {
		return err
	}
	if err := c.save(data.Space.Lift(r.Point.Matrices)); err != nil {
		return err
	}
	return c.report(env, data, start, r)
}

// solver returns the solver that the flags name and set.
func (c solveCmd) solver() (model.Optimizer, error) {
	solver, err := model.Find(c.Solver)
	if err != nil {
		return nil, err
	}
	flags := map[string]*float64{"lr": c.LR, "decay": c.Decay, "bound": c.Bound, "momentum": c.Momentum, "epoch": c.Epoch, "restart": c.Restart}
	for _, flag := range slices.Sorted(maps.Keys(flags)) {
		if flags[flag] == nil {
			continue
		}
		value, name := *flags[flag], strings.Replace(flag, "lr", "rate", 1)
		var settings model.Settings
		tunable, ok := solver.(model.Tunable)
		if ok {
			settings = tunable.Settings()
		}
		switch _, has := settings[name]; {
		case !has:
			return nil, spd.Inputf("%s has no setting --%s; remove it, or choose another --solver", solver.Name(), flag)
		case value == 0 && flag != "decay" && flag != "restart": // the library would read it as the default
			return nil, spd.Inputf("--%s is 0; it must be positive", flag)
		case flag == "epoch" && value != float64(int(value)):
			return nil, spd.Inputf("--epoch is %g; it must be a whole number of steps", value)
		}
		settings[name] = value
		solver = tunable.With(settings)
	}
	if !c.Average {
		return solver, nil
	}
	switch solver.(type) {
	case model.Auto, model.RGD, model.RCG, model.RLBFGS, model.RTR:
		return nil, spd.Inputf("--average is for solvers on mini-batches; remove it, or try --solver rsgd")
	case model.RSubgradient: // it always averages
		return solver, nil
	}
	return model.Averaged(solver), nil
}

func (c solveCmd) save(x batch.Matrices) error {
	return stack{Matrices: x}.write(c.Out, x, c.Task.Name != "clustering")
}
