package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/cmd/internal/synthetic"
	"github.com/spdopt/spdopt/internal/device"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/rules"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// The numbers of synthetic problems in each family.
const (
	pretrainingMembers = 1000
	validationMembers  = 20
)

func (c *command) Run(env *cli.Env) error {
	j, err := c.prepare(env)
	if err != nil {
		return err
	}

	writes := c.cluster == nil || c.cluster.Rank() == 0
	if writes {
		unlock, err := claim(j.report.Folder)
		if err != nil {
			return err
		}
		defer unlock()
	}

	env.SavesWhenInterrupted()
	began := time.Now()
	result, err := c.train(env, j)
	c.trained = err == nil
	if err != nil || !writes {
		return err
	}

	j.report.fill(j.options, result, time.Since(began))
	return c.finish(env, j, result)
}

// A job is a run that is ready to train.
type job struct {
	start    *model.Learned
	families []tasks.Family
	heldOut  *tasks.Family
	options  train.MetaOptions
	report   *report
}

// prepare settles the flags and loads the data. It writes nothing.
func (c *command) prepare(env *cli.Env) (j job, err error) {
	if err := c.openFrom(); err != nil {
		return j, err
	}
	j.report = &report{Folder: c.folder()}
	if err := c.resume(env); err != nil {
		return j, err
	}
	c.Arch = cmp.Or(c.Arch, c.defaultArch())
	if j.options, err = c.options(); err != nil {
		return j, err
	}

	data, err := c.load(env, j.options)
	if err != nil {
		return j, err
	}
	data.WarnOfUnits(env, "standardise the columns first")
	j.report.Task, j.report.Description = c.Task.Name, data.Description
	j.families, j.heldOut = []tasks.Family{data.Family}, data.HeldOut

	if c.pretrains() {
		j.report.Task, j.report.Description = model.General, "synthetic problems"
		j.families = c.synthetic(pretrainingMembers, j.options.Seed)
		for k := range uint64(2) {
			others := c.synthetic(validationMembers, tasks.Key(j.options.Seed, k))
			j.options.Validation = append(j.options.Validation, others...)
		}
	}

	if j.start, err = c.start(env.Context, data.Family); err != nil {
		return j, err
	}
	j.options.Float32 = c.single(j.start.Architecture())
	return j, train.CheckDevice(j.start, j.families, j.options)
}

// finish saves the optimizer, compares it with others, and prints the report.
func (c *command) finish(env *cli.Env, j job, result train.MetaResult) error {
	r := j.report
	if err := cmp.Or(result.Optimizer.Save(filepath.Join(r.Folder, optimizerFile)), r.write()); err != nil {
		return err
	}

	switch {
	case result.Interrupted:
		return fmt.Errorf("%w after meta-step %d of %d, which is saved; run the same command to go on",
			cli.ErrInterrupted, result.Steps, j.options.Iters)
	case result.Skipped > 0 && result.Skipped == result.Steps:
		return fmt.Errorf("no meta-step had a finite gradient, so nothing was learned; rescale the data")
	case result.Skipped > 0:
		env.Warnf("%d of %d meta-steps had no finite gradient and were skipped", result.Skipped, result.Steps)
	}

	if !c.NoEval {
		if err := r.compare(env, result.Optimizer, *j.heldOut); err != nil {
			return err
		}
	}
	return env.Result(r, r.String())
}

// synthetic returns the problems that general is trained on. A run that began on fewer families goes on with those.
func (c *command) synthetic(members int, seed uint64) []tasks.Family {
	families := synthetic.Families(members, seed)
	if c.saved != nil && c.saved.Families <= synthetic.Steady {
		return families[:synthetic.Steady]
	}
	return families
}

// load poses the task, unless training on it would not fit in memory. Where a flag gives the matrix size,
// that is known before any data is made or read.
func (c *command) load(env *cli.Env, o train.MetaOptions) (data cli.TaskData, err error) {
	fits := func(dim int) error {
		return env.CheckMemory(train.MetaMemory(c.architecture(), dim, runtime.GOMAXPROCS(0), o))
	}

	dim := 1
	if c.Task.Dim != nil && *c.Task.Dim <= memory.MaxDim {
		dim = max(dim, *c.Task.Dim)
	}
	if err := fits(dim); err != nil {
		return data, err
	}

	// Large random problems are slow to make, and differ little from each other.
	members := min(cli.NearnessMembers, max(16, 1<<19/(dim*dim)))
	if data, err = c.Task.Load(env, cli.TaskOptions{HoldOut: true, Members: members}); err != nil {
		return data, err
	}
	return data, fits(data.Family.Dim)
}

// start returns the optimizer before training.
func (c *command) start(ctx context.Context, f tasks.Family) (*model.Learned, error) {
	switch {
	case c.saved != nil && c.From == "" && c.saved.Optimizer.Fits(f.Dim) == nil:
		return c.saved.Optimizer, nil
	case c.from != nil && c.pretrains():
		return c.from.Widened(), nil
	case c.from != nil:
		return c.from, c.from.Fits(f.Dim)
	case !rules.Of(c.Arch).Cells && c.hasTask:
		return model.Pretrained()
	}
	return train.Untrained(ctx, c.architecture(), f, c.Seed)
}

// longRun is the time after which a run on the CPU says that there is a GPU.
var longRun = 30 * time.Second

// mentionGPU is for a run that could use one.
func (c *command) mentionGPU(env *cli.Env) {
	if c.onGPU() || c.pretrains() {
		return
	}
	if _, err := device.Count(); err == nil {
		env.Notef("this machine has a GPU; to go on there, press Ctrl-C and add --device cuda")
	}
}

// train trains under a progress bar.
func (c *command) train(env *cli.Env, j job) (train.MetaResult, error) {
	o := j.options
	bar := env.Progress("filling the pool", o.Iters)
	defer bar.Done()
	o.Iters = cmp.Or(o.Iters, train.NoSteps)

	began, mention := time.Now(), sync.OnceFunc(func() { c.mentionGPU(env) })
	var smooth float64
	var shown time.Time
	o.OnStep = func(step int, objective float64) {
		if time.Since(began) > longRun {
			mention()
		}
		if math.IsNaN(objective) {
			return
		}

		smooth += (objective - smooth) / 50
		if shown.IsZero() {
			smooth = objective
		}
		if time.Since(shown) > 100*time.Millisecond {
			shown = time.Now()
			bar.Describe(fmt.Sprintf("training %s, objective %.4g", j.start.Name(), smooth))
			bar.Set(step)
		}
	}
	return train.Meta(env.Context, j.start, j.families, o)
}
