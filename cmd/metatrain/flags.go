package main

import (
	"cmp"
	"math"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/device"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/rules"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/train"
)

type command struct {
	Task cli.Task `embed:""`

	Arch            string   `enum:",specialist,frame,paper,general" default:"" placeholder:"NAME" help:"specialist (the default), frame, paper or general."`
	From            string   `placeholder:"WEIGHTS" help:"Go on from a saved optimizer, in its architecture."`
	Iters           *int     `placeholder:"N" help:"Meta-steps; 0 saves the untrained optimizer. This default and the next four suit the task and architecture."`
	Unroll          *int     `placeholder:"T" help:"Steps that a meta-step differentiates through."`
	Horizon         *int     `placeholder:"TAU" help:"Steps after which a problem starts again from I."`
	Problems        *int     `placeholder:"M" help:"Problems in a meta-step."`
	LR              *float64 `name:"lr" placeholder:"X" help:"Adam's first learning rate."`
	SecondOrder     *bool    `negatable:"" help:"Train frame, with or without passing the meta-gradient through the inner gradient."`
	Retraction      string   `enum:"frame,spectral,eigen," default:"" placeholder:"NAME" help:"The same map by products (frame), by the paper's Eq. 17 as printed (spectral), or by that from SymEig alone (eigen). Default: spectral for paper, else frame."`
	Precision       string   `enum:",float32,float64" default:"" placeholder:"NAME" help:"Of the matrix cells in training: float32 or float64. Default: the faster."`
	Device          string   `default:"cpu" placeholder:"NAME" help:"cpu (the default), or an NVIDIA GPU as cuda or cuda:N. A run may resume on either."`
	NoEval          bool     `help:"Leave out validation and the closing comparison."`
	CheckpointEvery int      `placeholder:"N" help:"Save every N meta-steps. Default: every few seconds."`
	Out             string   `placeholder:"DIR" help:"Folder of the results. Default: runs/TASK."`

	ConventionalLSTM bool `group:"The paper's ablations:" name:"conventional-lstm" help:"Use an LSTM on the vectorised matrix, in frame or paper."`
	NoPool           bool `group:"The paper's ablations:" help:"Train without the experience pool."`
	NoSkip           bool `group:"The paper's ablations:" help:"Give the gradient no path past the cell, in frame or paper."`

	cli.Common

	flags      *kong.Context
	hasTask    bool              // a task flag was given
	saved      *train.Checkpoint // that the run resumes, if there is one
	from       *model.Learned    // that it starts from, if that is not untrained
	checkpoint string
	cluster    train.Cluster // nil for one process
	trained    bool          // every rank has left the training loop
}

func (*command) Help() string {
	return `Learn an optimizer for a task on SPD matrices, and set it beside the built-in one, general, and the best
tuned classical solver, on held-out data. The folder gets optimizer.safetensors, a checkpoint, report.json and a plot.
Run again, the command resumes, and a flag that is left out keeps its value; a larger --iters continues.

With --arch general and no task flag, it pretrains the general optimizer on synthetic problems. With a task, it
fine-tunes the shipped one.

Example:

	metatrain --task clustering --data covariances.npy --labels labels.csv --out runs/eeg
	spdopt solve --task clustering --data new.npy --labels new.csv \
	    --solver runs/eeg/optimizer.safetensors --out centres.npy`
}

// AfterApply is called by kong.
func (c *command) AfterApply(parsed *kong.Context) error { //nolint:unparam // kong fixes the signature
	c.flags = parsed
	c.hasTask = slices.ContainsFunc(parsed.Path, func(p *kong.Path) bool { return isTaskFlag(p.Flag) })
	return nil
}

func isTaskFlag(f *kong.Flag) bool {
	return f != nil && f.Group != nil && (f.Group.Key == "Task flags:" || f.Group.Key == "Table flags:")
}

func (c *command) given(flag string) bool {
	return slices.ContainsFunc(c.flags.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == flag })
}

// openFrom reads --from, which implies --arch and the ablations.
func (c *command) openFrom() (err error) {
	if c.From == "" {
		return nil
	}
	if c.from, err = model.Load(c.From); err != nil {
		return err
	}

	a := c.from.Architecture()
	if cmp.Or(c.Arch, a.Name) != a.Name || c.ConventionalLSTM && !a.Conventional || c.NoSkip && !a.NoSkip {
		return fault.Inputf("%s holds another kind of optimizer, a %s; leave out --arch and the ablation flags",
			c.From, a.Name)
	}
	c.Arch = a.Name
	c.ConventionalLSTM, c.NoSkip = a.Conventional, a.NoSkip
	return nil
}

// defaultArch is specialist, unless a flag is given that only frame has.
func (c *command) defaultArch() string {
	if c.SecondOrder != nil || c.ConventionalLSTM || c.NoSkip {
		return model.Frame
	}
	return model.Specialist
}

func (c *command) pretrains() bool {
	return c.Arch != "" && !rules.Of(c.Arch).Cells && !c.hasTask
}

func (c *command) architecture() model.Architecture {
	asked := model.Architecture{Name: c.Arch, Conventional: c.ConventionalLSTM, NoSkip: c.NoSkip}
	return train.Suited(c.Task.Name, asked)
}

// options lays the flags over the recipe.
func (c *command) options() (train.MetaOptions, error) {
	o := c.recipe()
	if err := cmp.Or(c.checkFlags(), c.overrideCounts(&o)); err != nil {
		return o, err
	}
	if c.LR != nil {
		o.Rate = *c.LR
	}
	if c.SecondOrder != nil {
		o.SecondOrder = *c.SecondOrder
	}

	if c.saved == nil {
		c.Retraction = cmp.Or(c.Retraction, rules.Of(c.Arch).Retraction)
	}
	c.Retraction = cmp.Or(c.Retraction, "frame")
	o.Retraction = graph.Retraction(c.Retraction)

	o.Seed = c.Seed
	o.NoPool, o.NoValidation = c.NoPool, c.NoEval
	o.Device, o.Cluster = c.Device, c.cluster

	note, err := c.note()
	o.Checkpoint, o.Note = c.checkpoint, note
	return o, err
}

// recipe has the options of a run with no flags: those of its checkpoint, or else the defaults.
func (c *command) recipe() train.MetaOptions {
	defaults := train.Recipe(c.Task.Name, c.Arch)
	if c.pretrains() {
		defaults = train.PretrainingRecipe()
	}
	if c.saved == nil || c.saved.Architecture.Name != c.Arch {
		return defaults
	}

	saved := c.saved.Options
	saved.Iters = cmp.Or(saved.Iters, defaults.Iters)
	return saved
}

// checkFlags refuses a wrong rate, and the flags that the architecture has no use for.
func (c *command) checkFlags() error {
	traits := rules.Of(c.Arch)
	switch {
	case c.LR != nil && !(*c.LR > 0 && num.Finite(*c.LR)):
		return fault.Inputf("--lr is %g; it must be positive and finite", *c.LR)
	case traits.Adaptive && (c.ConventionalLSTM || c.NoSkip):
		return fault.Inputf(
			"--conventional-lstm and --no-skip are ablations, and %s has none; use --arch frame or paper", c.Arch)
	case c.SecondOrder != nil && !traits.EitherOrder:
		return fault.Inputf("--second-order is a choice for frame alone: paper never is, and the others always")
	case c.Precision == "float32" && (!traits.Cells || c.ConventionalLSTM):
		return fault.Inputf("--precision float32 is for the matrix LSTMs, and this optimizer has none; leave it out")
	}
	return nil
}

// overrideCounts sets the whole numbers. Of the unroll and the horizon, one that is left out makes way for the other.
func (c *command) overrideCounts(o *train.MetaOptions) error {
	if c.Unroll == nil && c.Horizon != nil {
		o.Unroll = min(o.Unroll, max(*c.Horizon, 1))
	}
	if c.Horizon == nil && c.Unroll != nil {
		o.Horizon = max(o.Horizon, *c.Unroll)
	}

	err := cmp.Or(
		override(&o.Iters, c.Iters, "--iters", 0, math.MaxInt32),
		override(&o.Unroll, c.Unroll, "--unroll", 1, 200),
		override(&o.Horizon, c.Horizon, "--horizon", 1, 100_000),
		override(&o.Problems, c.Problems, "--problems", 1, 1_000_000),
		override(&o.CheckpointEvery, &c.CheckpointEvery, "--checkpoint-every", 0, math.MaxInt32))
	if err == nil && o.Unroll > o.Horizon {
		return fault.Inputf("--unroll is %d, more than the --horizon of %d", o.Unroll, o.Horizon)
	}
	return err
}

// single reports whether an optimizer is trained in single precision.
func (c *command) single(a model.Architecture) bool {
	switch {
	case c.Precision != "":
		return c.Precision == "float32"
	case c.onGPU():
		return false
	case c.saved != nil:
		return c.saved.Options.Float32
	}
	return train.SuitsFloat32(a)
}

func (c *command) onGPU() bool {
	name, _ := device.Parse(c.Device) // training refuses a wrong one
	return name.GPU
}

func override(setting, flag *int, name string, least, most int) error {
	if flag == nil {
		return nil
	}
	if *flag < least || *flag > most {
		return fault.Inputf("%s is %d; it must be from %d to %d", name, *flag, least, most)
	}
	*setting = *flag
	return nil
}
