package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/cmd/internal/front"
	"github.com/spdopt/spdopt/internal/export"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/chart"
)

type sqrtCmd struct {
	Matrix    string  `arg:"" help:"An SPD matrix, or a stack of them."`
	Method    string  `enum:"eigen,fixed-point,gradient" default:"eigen" help:"eigen, fixed-point (of the S-divergence) or gradient (Euclidean descent)."`
	Shrinkage float64 `placeholder:"X" help:"First move the matrix this far, from 0 to 1, towards a multiple of the identity."`
	Steps     int     `default:"10000" help:"The most steps of an iteration."`
	Tolerance float64 `default:"1e-12" help:"Stop an iteration at this residual, which has no units."`
	Out       string  `output:"array" placeholder:"FILE" help:"Save the root, or the stack of roots."`
	Plot      string  `output:"" placeholder:"FILE" help:"Run both iterations on the first matrix and plot their errors, as .svg or .png."`

	Layout cli.TableFlags `embed:""`
}

func (sqrtCmd) Help() string {
	return `Examples:

	spdopt sqrt A.npy --out R.npy
	spdopt sqrt A.npy --method fixed-point --out R.npy --plot errors.svg`
}

// sqrtResult has the worst figures of a stack.
type sqrtResult struct {
	Method    string     `json:"method"`
	Steps     int        `json:"steps"`
	Residual  cli.Number `json:"residual"`
	Converged bool       `json:"converged"`
}

func (c sqrtCmd) Run(env *cli.Env) error {
	if err := cmp.Or(checkSteps(c.Steps), checkPlot(c.Plot)); err != nil {
		return err
	}
	x, err := env.ReadShrunk(c.Matrix, c.Shrinkage)
	if err != nil {
		return err
	}
	if x, err = x.Whole(env.Context); err != nil {
		return err
	}
	if x.Len() > 1 {
		if err := export.CheckStackName(c.Out); err != nil {
			return err
		}
	}

	roots, worst, notes, err := x.Sqrt(env.Context, c.options(spd.SqrtMethod(c.Method)))
	if err != nil {
		return cli.About(c.Matrix, err)
	}
	env.Tell(c.Matrix, notes...)

	if err := saveStack(c.Out, roots, x.Len() == 1); err != nil {
		return err
	}
	if c.Plot != "" {
		if err := c.plot(env, x.Forms().Sym(0)); err != nil {
			return err
		}
	}
	r := sqrtResult{c.Method, worst.Steps, cli.Number(worst.Residual), worst.Converged}
	text := fmt.Sprintf("method    %s\nsteps     %d\nresidual  %.1e", r.Method, r.Steps, r.Residual)
	return reportIteration(env, r, text, r.Converged)
}

func (c sqrtCmd) options(method spd.SqrtMethod) spd.SqrtOptions {
	return spd.SqrtOptions{Method: method, Tolerance: front.Tolerance(c.Tolerance), MaxSteps: c.Steps}
}

// plot draws each iteration's distance from the direct root, against steps and against time.
func (c sqrtCmd) plot(env *cli.Env, a *mat.SymDense) error {
	direct, err := spd.Sqrt(env.Context, a, spd.SqrtOptions{})
	if err != nil {
		return err
	}
	truth := direct.Matrix.RawSymmetric().Data
	row := chart.Row{
		{XLabel: "steps", YLabel: "relative error", LogY: true},
		{XLabel: "milliseconds", YLabel: "relative error", LogY: true},
	}

	for _, method := range []spd.SqrtMethod{spd.SqrtFixedPoint, spd.SqrtGradient} {
		times, errs, err := traceRoot(env.Context, a, truth, c.options(method))
		if err != nil {
			return cli.About(c.Matrix, err)
		}
		steps := make([]float64, len(errs))
		for i := range steps {
			steps[i] = float64(i)
		}
		row[0].Lines = append(row[0].Lines, chart.Line{Name: string(method), X: steps, Y: errs})
		row[1].Lines = append(row[1].Lines, chart.Line{Name: string(method), X: times, Y: errs})
	}
	return savePlot(c.Plot, row)
}

// traceRoot returns the milliseconds and the relative error at each step. A step counts for the least of its
// three timings, which leaves out what else the machine was doing.
func traceRoot(
	ctx context.Context, a *mat.SymDense, truth []float64, o spd.SqrtOptions,
) (times, errs []float64, err error) {
	var resumed time.Time
	o.Observe = func(step int, root *mat.SymDense) {
		took := 1000 * time.Since(resumed).Seconds()
		if step == len(times) {
			times = append(times, took)
			errs = append(errs, floats.Distance(root.RawSymmetric().Data, truth, 2)/floats.Norm(truth, 2))
		}
		times[step] = min(times[step], took)
		resumed = time.Now()
	}

	for range 3 {
		resumed = time.Now()
		if _, err := spd.Sqrt(ctx, a, o); err != nil {
			return nil, nil, err
		}
	}
	return floats.CumSum(times, times), errs, nil
}
