package main

import (
	"fmt"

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
	Calls        int                   `json:"calls"`
	Singular     bool                  `json:"singular"`
	Remaining    cli.Number            `json:"remaining"`
	Seconds      float64               `json:"seconds"`
	Classes      []string              `json:"classes,omitempty"`
}

func (c solveCmd) report(env *cli.Env, data cli.TaskData, start startFlag, r train.Result) error {
	result, text := describeRun(data, r)
	if r.Stop != model.Diverged { // whose note is the error
		env.Tell("", r.Notes...)
	}
	if start != "data" && r.Stop != model.Converged {
		data.WarnOfUnits(env, "try --start data")
	}
	if err := env.Result(result, text); err != nil {
		return err
	}

	switch r.Stop {
	case model.Diverged:
		return fmt.Errorf("the run diverged: %w", r.Notes[0])
	case model.Cancelled:
		return fmt.Errorf("%w; the result is the point reached so far", cli.ErrInterrupted)
	}
	return nil
}

func describeRun(data cli.TaskData, r train.Result) (solveResult, string) {
	result := solveResult{
		Loss:         cli.Number(r.Loss),
		Steps:        r.Steps,
		Stop:         r.Stop,
		Solver:       r.Optimizer.Name(),
		Settings:     map[string]cli.Number{},
		StartLoss:    cli.Number(r.StartLoss),
		GradientNorm: cli.Number(r.GradientNorm),
		Evaluations:  r.Evaluations,
		Calls:        r.Calls,
		Singular:     r.Singular,
		Remaining:    cli.Number(r.Remaining),
		Seconds:      r.Elapsed.Seconds(),
		Classes:      data.Classes,
	}

	text := data.Description + "\nsolver     " + result.Solver
	if t, ok := r.Optimizer.(model.Tunable); ok {
		for name, value := range t.Settings() {
			result.Settings[name] = cli.Number(value)
		}
		text += " (" + t.Settings().String() + ")"
	}
	text += fmt.Sprintf("\nstop       %s, at step %d, in %.3g s and %d calls", r.Stop, r.Steps, result.Seconds, r.Calls)
	text += fmt.Sprintf("\nloss       %.8g, from %.8g", r.Loss, r.StartLoss)
	text += fmt.Sprintf("\ngradient   %.3g", r.GradientNorm)

	if data.HeldOut != nil && data.HeldOut.Members == data.Family.Members {
		result.TestLoss = new(cli.Number(data.HeldOut.Problem().Full(r.Point, tasks.Point{})))
		text += fmt.Sprintf("\ntest loss  %.8g", *result.TestLoss)
	}
	return result, text
}
