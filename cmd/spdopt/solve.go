package main

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

type solveCmd struct {
	Task      cli.Task      `embed:""`
	Solver    string        `placeholder:"NAME|WEIGHTS" help:"A solver's name, or a file of weights from metatrain."`
	Steps     int           `default:"1000" help:"The most steps to take."`
	Start     startFlag     `enum:"identity,data" default:"identity" help:"Start at the identity, or at a point taken from the data."`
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
	return "The solvers are " + strings.Join(model.Names(), ", ") + "; the default is " + model.Default + `.

Examples:

	spdopt solve --task clustering --data covariances.npy --labels labels.npy --out centres.npy
	spdopt solve --task similarity --data table.csv --solver rsgd --lr 0.5 --steps 100 --out M.npy`
}

type solveResult struct {
	Loss         float64        `json:"loss"`
	Steps        int            `json:"steps"`
	Stop         model.Stop     `json:"stop"`
	Solver       string         `json:"solver"`
	Settings     model.Settings `json:"settings,omitempty"`
	StartLoss    float64        `json:"start_loss"`
	TestLoss     *float64       `json:"test_loss,omitempty"`
	GradientNorm float64        `json:"gradient_norm"`
	Evaluations  int            `json:"gradient_evals"`
	Seconds      float64        `json:"seconds"`
	Classes      []string       `json:"classes,omitempty"`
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
	p := data.Family.Problem()
	if err := env.CheckMemory(runMemory(p)); err != nil {
		return err
	}
	env.SavesWhenInterrupted()
	bar := env.Progress(solver.Name(), c.Steps)
	r, err := train.Minimize(env.Context, p, train.Options{
		Optimizer: solver, Steps: c.Steps, TimeLimit: c.TimeLimit, Tolerance: c.Tolerance, Seed: env.Seed,
		Start: c.Start.point(p), OnStep: func(it *model.Iterate) { bar.Set(it.Steps()) },
	})
	if err != nil {
		return err
	}
	if err := c.save(r.Point); err != nil {
		return err
	}
	return c.report(env, data, r)
}

// solver returns the solver that the flags name and set.
func (c solveCmd) solver() (model.Optimizer, error) {
	solver, err := findSolver(c.Solver)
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
	return solver, nil
}

// findSolver returns the solver of a name, of a file of weights, or by default.
func findSolver(name string) (model.Optimizer, error) {
	if name == "" {
		name = model.Default
	}
	solver, unknown := model.New(name)
	if _, err := os.Stat(name); unknown == nil || err != nil && filepath.Base(name) == name && filepath.Ext(name) == "" {
		return solver, unknown
	}
	return model.Load(name)
}

type startFlag string

func (s startFlag) point(p tasks.Problem) tasks.Point {
	if s == "data" {
		return p.Start()
	}
	return tasks.Point{}
}

// runMemory estimates the bytes of one run: RLBFGS, which needs the most, holds about 64 points.
func runMemory(p tasks.Problem) float64 {
	return 64 * 8 * float64(p.Matrices) * math.Pow(float64(p.Dim), 2)
}

func (c solveCmd) save(x tasks.Point) error {
	if c.Task.Name == "clustering" {
		return writeStack(c.Out, x.Matrices)
	}
	return writeArray(c.Out, x.Matrices.Sym(0))
}

func (c solveCmd) report(env *cli.Env, data cli.TaskData, r train.Result) error {
	result := solveResult{
		Loss: r.Loss, Steps: r.Steps, Stop: r.Stop, Solver: r.Optimizer.Name(), StartLoss: r.StartLoss,
		GradientNorm: r.GradientNorm, Evaluations: r.Evaluations, Seconds: r.Elapsed.Seconds(), Classes: data.Classes,
	}
	solver := result.Solver
	if t, ok := r.Optimizer.(model.Tunable); ok {
		result.Settings = t.Settings()
		solver += " (" + result.Settings.String() + ")"
	}
	text := fmt.Sprintf("%s\nsolver     %s\nstop       %s, at step %d, in %.3g s\nloss       %.8g, from %.8g\ngradient   %.3g",
		data.Description, solver, r.Stop, r.Steps, result.Seconds, r.Loss, r.StartLoss, r.GradientNorm)
	if data.HeldOut != nil && data.HeldOut.Members == data.Family.Members {
		result.TestLoss = new(data.HeldOut.Problem().Full(r.Point, tasks.Point{}))
		text += fmt.Sprintf("\ntest loss  %.8g", *result.TestLoss)
	}
	switch {
	case r.Stop != model.Diverged && r.Loss > r.StartLoss:
		env.Warnf("the loss rose; try a smaller --lr, --start data or --solver rlbfgs")
	case r.Stop == model.Stalled:
		env.Warnf("the line search finds no lower loss, although the gradient does not vanish")
	}
	far := c.Start != "data" && data.WarnOfUnits(env, "try --start data")
	if r.Guarded && !far {
		env.Warnf("the least loss lies at a singular matrix; the result was held just positive definite")
	}
	if err := env.Result(result, text); err != nil {
		return err
	}
	switch r.Stop {
	case model.Diverged:
		return errors.New("the run diverged, and the result is its last finite point; try a smaller --lr, --start data or --solver rlbfgs")
	case model.Cancelled:
		return fmt.Errorf("the result is the point reached so far: %w", env.Context.Err())
	}
	return nil
}
