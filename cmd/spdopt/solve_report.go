package main

import (
	"errors"
	"fmt"
	"math"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

type solveResult struct {
	Loss         cli.Number            `json:"loss"`
	Steps        int                   `json:"steps"`
	Stop         model.Stop            `json:"stop"`
	Solver       string                `json:"solver"`
	Settings     map[string]cli.Number `json:"settings,omitempty"`
	StartLoss    cli.Number            `json:"start_loss"`
	TestLoss     *cli.Number           `json:"test_loss,omitempty"`
	GradientNorm cli.Number            `json:"gradient_norm"`
	Evaluations  int                   `json:"gradient_evals"`
	Singular     bool                  `json:"singular"`
	Remaining    cli.Number            `json:"remaining"`
	Seconds      float64               `json:"seconds"`
	Classes      []string              `json:"classes,omitempty"`
}

func (c solveCmd) report(env *cli.Env, data cli.TaskData, start startFlag, r train.Result) error {
	result := solveResult{
		Loss: cli.Number(r.Loss), Steps: r.Steps, Stop: r.Stop, Solver: r.Optimizer.Name(), StartLoss: cli.Number(r.StartLoss),
		GradientNorm: cli.Number(r.GradientNorm), Evaluations: r.Evaluations, Seconds: r.Elapsed.Seconds(), Classes: data.Classes,
		Singular: r.Singular, Remaining: cli.Number(r.Remaining), Settings: map[string]cli.Number{},
	}
	solver := result.Solver
	if t, ok := r.Optimizer.(model.Tunable); ok {
		for name, value := range t.Settings() {
			result.Settings[name] = cli.Number(value)
		}
		solver += " (" + t.Settings().String() + ")"
	}
	text := fmt.Sprintf("%s\nsolver     %s\nstop       %s, at step %d, in %.3g s\nloss       %.8g, from %.8g\ngradient   %.3g",
		data.Description, solver, r.Stop, r.Steps, result.Seconds, r.Loss, r.StartLoss, r.GradientNorm)
	if r.Remaining > 0 {
		text += fmt.Sprintf("\nremaining  %.2g or more", r.Remaining)
	}
	if data.HeldOut != nil && data.HeldOut.Members == data.Family.Members {
		result.TestLoss = new(cli.Number(data.HeldOut.Problem().Full(r.Point, tasks.Point{})))
		text += fmt.Sprintf("\ntest loss  %.8g", *result.TestLoss)
	}
	c.warn(env, data, start, r)
	if err := env.Result(result, text); err != nil {
		return err
	}
	switch r.Stop {
	case model.Diverged:
		return errors.New("the run diverged, and the result is its last finite point; " + c.advice(start, r))
	case model.Cancelled:
		return fmt.Errorf("the result is the point reached so far: %w", env.Context.Err())
	}
	return nil
}

func (c solveCmd) warn(env *cli.Env, data cli.TaskData, start startFlag, r train.Result) {
	switch {
	case r.Singular:
		env.Notef("the least loss lies at a singular matrix; the result is just inside the positive definite ones")
	case r.Stop == model.Converged || r.Stop == model.Diverged || r.Stop == model.Cancelled:
	case r.Loss > r.StartLoss:
		env.Warnf("the loss rose; %s", c.advice(start, r))
	case r.Remaining > 1e-3*math.Abs(r.Loss)+1e-12: // the tasks' losses have no units
		env.Warnf("this is not the optimum: the loss can still fall by %.2g or more; %s", r.Remaining, c.advice(start, r))
	case r.Stop == model.Stalled:
		env.Warnf("the solver finds no lower loss, but the point is not known to be a minimum; %s", c.advice(start, r))
	}
	if start != "data" && r.Stop != model.Converged {
		data.WarnOfUnits(env, "try --start data")
	}
}

// advice says how to get nearer the optimum than a run did.
func (c solveCmd) advice(start startFlag, r train.Result) string {
	switch {
	case r.Optimizer != model.Auto{}:
		return "try the default solver, by leaving out --solver and its settings"
	case r.Stop == model.TimeLimit:
		return "try a longer --time-limit"
	case r.Stop == model.StepLimit:
		return fmt.Sprintf("try --steps %d", max(1000, 10*c.Steps))
	case start != "data":
		return "try --start data"
	}
	return "the data may be too ill-conditioned for float64"
}
