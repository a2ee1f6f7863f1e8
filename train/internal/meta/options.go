package meta

import (
	"cmp"
	"slices"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/rules"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

// Options has the fields of train.MetaOptions, which explains them.
type Options struct {
	Iters, Unroll, Horizon, Problems int
	Rate                             float64
	Seed                             uint64
	Longest                          int

	NoPool, FullLoss, Gap, FromStart, Nearer bool
	SecondOrder, GainsOnly, Float32          bool

	Device     string
	Retraction graph.Retraction

	Validation   []tasks.Family
	NoValidation bool

	Rival *model.Learned

	Checkpoint      string
	CheckpointEvery int
	Note            string

	Cluster Cluster
	OnStep  func(step int, objective float64)
}

// NoSteps is train.NoSteps.
const NoSteps = -1

// maxUnroll keeps a graph within the size that Gorgonia, whose compiler is quadratic, builds in seconds.
const maxUnroll = 200

// complete fills in the defaults, and checks the options.
func (o Options) complete(start *model.Learned, families []tasks.Family) (Options, error) {
	if start == nil || len(families) == 0 {
		return o, fault.Inputf("meta-training needs an optimizer and at least one family of problems")
	}

	traits := rules.Of(start.Name())
	recipe := traits.Recipe(families[0].Name)
	o.Iters = cmp.Or(o.Iters, recipe.Iters)
	if o.Iters == NoSteps {
		o.Iters = 0
	}
	if traits.Specialises() {
		o = o.withRecipe(recipe, len(families))
	}

	o.Unroll = cmp.Or(o.Unroll, 5)
	o.Horizon = cmp.Or(o.Horizon, 100)
	o.Problems = cmp.Or(o.Problems, max(12, len(families)))
	o.Rate = cmp.Or(o.Rate, 0.003)
	o.Retraction = cmp.Or(o.Retraction, graph.Frame)
	o.Cluster = cmp.Or[Cluster](o.Cluster, alone{})

	if err := o.check(len(families)); err != nil {
		return o, err
	}
	for _, f := range slices.Concat(families, o.Validation) {
		if err := o.admit(start, f); err != nil {
			return o, err
		}
		if f.Lifted != families[0].Lifted {
			return o, fault.Inputf("either all of the families are of Gaussians, or none")
		}
	}
	return o, nil
}

// withRecipe fills in what a specialist leaves at zero.
func (o Options) withRecipe(r rules.Recipe, families int) Options {
	o.Unroll = cmp.Or(o.Unroll, min(r.Unroll, cmp.Or(o.Horizon, r.Horizon)))
	o.Problems = cmp.Or(o.Problems, max(r.Problems, families))
	o.Rate = cmp.Or(o.Rate, r.Rate)
	o.Gap = true
	return o
}

func (o Options) check(families int) error {
	switch {
	case o.Iters < 0 || o.CheckpointEvery < 0:
		return fault.Inputf("the meta-steps (%d) and those between checkpoints (%d) must not be negative",
			o.Iters, o.CheckpointEvery)
	case o.Unroll < 1 || o.Unroll > min(o.Horizon, maxUnroll):
		return fault.Inputf("the unroll is %d steps; it must be from 1 to %d, and at most the horizon, %d",
			o.Unroll, maxUnroll, o.Horizon)
	case o.Problems < families:
		return fault.Inputf("a meta-step has %d problems; it needs at least %d, one for each family", o.Problems,
			families)
	case !(o.Rate > 0 && num.Finite(o.Rate)):
		return fault.Inputf("the learning rate is %g; it must be positive and finite", o.Rate)
	}
	return nil
}

// admit reports why the optimizer cannot be trained on f, if it cannot.
func (o Options) admit(start *model.Learned, f tasks.Family) error {
	if err := cmp.Or(f.Validate(), start.Fits(f.Dim)); err != nil {
		return err
	}
	if o.FromStart && f.Start == nil {
		return fault.Inputf("FromStart needs a Start in every family, and %q has none", f.Name)
	}

	rule, _ := start.Rule()
	weighted := !f.Separable() && len(f.Some([]int{0}).Weights) > 0
	if rule.Vector == nil && (f.Vector > 0 || weighted) {
		return fault.Inputf(
			"the %s optimizer cannot be trained on problems with a Euclidean part or Weights; train a %s", start.Name(),
			model.Specialist)
	}
	return nil
}

// Memory estimates the bytes that training needs at matrix size d, the data aside.
func Memory(a model.Architecture, d, threads int, o Options) float64 {
	const smallWeights = 1e4 // of general's cell
	holds := rules.Of(a.Name).Footprint
	matrix, problems := float64(d)*float64(d), float64(o.Problems)

	weights := holds.Weights*matrix + smallWeights
	if a.Conventional {
		weights = 16 * matrix * matrix
	}

	shard := max(matrix, shardEntries)
	worker := (float64(o.Unroll)+2)*holds.Step*shard + 4*weights
	workers := min(float64(threads), problems) * worker
	pool := problems * holds.Pool * matrix
	reports := (problems*matrix/shard + 16) * weights
	return 8 * (workers + pool + reports)
}
