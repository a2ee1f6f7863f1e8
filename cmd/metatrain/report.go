package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/atomicfile"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// report is report.json, and the result under --json.
type report struct {
	Task         string             `json:"task"`
	Description  string             `json:"description"`
	Folder       string             `json:"folder"`
	Architecture model.Architecture `json:"architecture"`
	Iters        int                `json:"iters"`
	Unroll       int                `json:"unroll"`
	Horizon      int                `json:"horizon"`
	Problems     int                `json:"problems"`
	LR           float64            `json:"lr"`
	Seed         uint64             `json:"seed"`
	Kernel       string             `json:"kernel"`
	Device       string             `json:"device"`
	Precision    string             `json:"precision"`

	ResumedFrom int                `json:"resumed_from"`
	Steps       int                `json:"steps"`
	BestStep    int                `json:"best_step"`
	Skipped     int                `json:"skipped"`
	Seconds     float64            `json:"seconds"`
	Validations []train.Validation `json:"validations,omitempty"`
	Comparison  *train.Comparison  `json:"comparison,omitempty"`
}

func (r *report) fill(o train.MetaOptions, result train.MetaResult, elapsed time.Duration) {
	r.Architecture = result.Optimizer.Architecture()
	r.Iters, r.Problems = o.Iters, o.Problems
	r.Unroll, r.Horizon = o.Unroll, o.Horizon
	r.LR, r.Seed = o.Rate, o.Seed

	r.Kernel, r.Device = batch.Kernel(), result.Device
	r.Precision = "float64"
	if o.Float32 {
		r.Precision = "float32"
	}

	r.ResumedFrom, r.Steps = result.ResumedFrom, result.Steps
	r.BestStep, r.Validations = result.BestStep, result.Validations
	r.Skipped = result.Skipped
	r.Seconds = elapsed.Seconds()
}

// write saves the report and the plot. If the weights have moved on with no comparison, it removes their old plot.
func (r *report) write() error {
	text, err := cli.MarshalJSON(r)
	if err != nil {
		return err
	}

	plot := filepath.Join(r.Folder, plotFile)
	if r.Comparison != nil {
		err = atomicfile.Write(plot, []byte(r.showcase().SVG()))
	} else if r.Steps > r.ResumedFrom {
		if err = os.Remove(plot); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	return errors.Join(err, atomicfile.Write(filepath.Join(r.Folder, reportFile), text))
}

// measures are the steps for which the classical solvers are tuned.
var measures = []train.Measure{{Step: 10}, {Step: 100}}

// compare runs the optimizer beside the built-in one, and beside each classical solver that reads one mini-batch
// a step.
func (r *report) compare(env *cli.Env, optimizer model.Optimizer, heldOut tasks.Family) error {
	const scale = 1000
	general, err := model.Pretrained()
	if err != nil {
		return err
	}

	bar := env.Progress("tuning the classical solvers on the held-out data", scale)
	r.Comparison, err = train.Compare(env.Context, heldOut.Problem(), train.CompareOptions{
		Solvers: []model.Optimizer{
			optimizer, model.RSGD{}, model.RSGDM{}, model.RAdam{}, model.RSubgradient{}, general,
		},
		Measures: measures,
		Seed:     r.Seed,
		Trials:   filepath.Join(r.Folder, trialsFile),
		Progress: func(done, total int) { bar.Set(scale * done / total) },
	})
	if errors.Is(err, context.Canceled) {
		err = cli.ErrInterrupted
	}
	if err != nil {
		return fmt.Errorf("the optimizer is saved, but its comparison was not finished: %w", err)
	}

	if optimizer.Name() == general.Name() {
		r.Comparison.Solvers[len(r.Comparison.Solvers)-1].Name += " (built in)"
	}
	return r.write()
}

// showcase is the comparison with only the two learned optimizers and the best classical solver for each measure.
func (r *report) showcase() *train.Comparison {
	c, all := *r.Comparison, r.Comparison.Solvers
	c.Solvers = []train.Curve{all[0], all[len(all)-1]}
	for _, m := range measures {
		tuned := slices.DeleteFunc(slices.Clone(all), func(s train.Curve) bool { return s.TunedFor != m.String() })
		byLoss := func(a, b train.Curve) int { return cmp.Compare(a.LossAt(m.Step), b.LossAt(m.Step)) }
		c.Solvers = append(c.Solvers, slices.MinFunc(tuned, byLoss))
	}
	return &c
}

func (r *report) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Trained %s for %s.\n", r.Architecture.Name, r.Description)
	fmt.Fprintf(&text, "%d meta-steps in %.1f s", r.Steps-r.ResumedFrom, r.Seconds)
	if r.ResumedFrom > 0 {
		fmt.Fprintf(&text, ", after %d before", r.ResumedFrom)
	}
	fmt.Fprintf(&text, "; kept the weights of meta-step %d.\n\n", r.BestStep)

	if r.Comparison != nil {
		fmt.Fprintf(&text, "On held-out %s problems, from I:\n%s\n\nPlot:      %s\n",
			r.Comparison.Problem, strings.TrimSpace(r.showcase().String()), filepath.Join(r.Folder, plotFile))
	}
	fmt.Fprintf(&text, "Optimizer: %s\n", filepath.Join(r.Folder, optimizerFile))
	return text.String()
}
