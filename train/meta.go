package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

// MetaOptions are the settings of [Meta]. For a [model.Specialist] every zero selects the setting of [Recipe]. The
// other architectures need Iters, and have the defaults below.
type MetaOptions struct {
	Iters    int     // the number of meta-steps; with 0, or for a specialist −1, the optimizer comes back untrained
	Unroll   int     // T, the steps that a meta-step differentiates through: 5
	Horizon  int     // τ, the steps after which a problem starts again from I: 100
	Problems int     // m, the problems in a meta-step: 12, and at least one for each family
	Rate     float64 // of Adam, which decays along a cosine: 0.003
	Seed     uint64

	// Longest lets some problems outlive the horizon: one in three that reach it go on to twice the
	// age, and so on while that is at most Longest.
	Longest int

	// NoPool leaves out the experience pool, an ablation of the paper: the problems then start
	// together, and each meta-step goes on from the last.
	NoPool bool

	// FullLoss scores each step by the full loss in place of the next mini-batch's. It suits families
	// whose full loss is cheap.
	FullLoss bool

	// Gap scores each step by its gap to where a long run of the general optimizer ends, and not by its loss,
	// which hardly tells a precise end from a rough one. A [model.Specialist] is always trained so.
	Gap bool

	// FromStart begins every problem at its family's Start, in place of I.
	FromStart bool

	// Nearer begins a third of the runs part of the way to their optimum, or next to it, so that the optimizer also suits a good
	// start. It needs Gap.
	Nearer bool
	// SecondOrder lets the meta-gradient pass through the gradient in the frame, which it otherwise takes
	// for a constant. That costs two more gradients a step, and shows training what overshooting costs.
	SecondOrder bool

	// GainsOnly trains one factor for each weight matrix, and not its entries. It suits families in which
	// no direction is special, where the entries could learn only noise.
	GainsOnly bool

	// Float32 trains with the matrix cells in single precision. All else stays in double, as does the optimizer
	// that results. [SuitsFloat32] says where that is faster.
	Float32 bool

	// Retraction is [graph.Frame] if nil.
	Retraction graph.Retraction

	// Validation has the problems on which whole runs from I choose the weights to keep. If it is nil
	// they are the training families, on other mini-batches. NoValidation keeps the last weights.
	Validation   []tasks.Family
	NoValidation bool

	// Checkpoint names a file from which the run resumes, if it exists, and to which it saves every few
	// seconds, or every CheckpointEvery meta-steps, and when it ends. A checkpoint of other settings or
	// data is refused, but Iters may change.
	Checkpoint      string
	CheckpointEvery int

	// Note is kept in the checkpoint, for [ReadCheckpoint] to give back.
	Note string

	// Cluster shares the work among processes, which all call Meta alike. It changes no result.
	Cluster Cluster

	// OnStep, if it is not nil, is called after each meta-step, counted from 1, with the objective's mean
	// over problems and steps. That is NaN for a meta-step that was skipped.
	OnStep func(step int, objective float64)
}

// A MetaResult is the end of meta-training.
type MetaResult struct {
	Optimizer   *model.Learned // with the weights that validated best, or else the last
	BestStep    int            // the meta-step at which it had them
	Steps       int            // the meta-steps done, those before a resumption included
	ResumedFrom int            // the meta-step at which this call began
	Skipped     int            // the meta-steps that changed nothing, as no gradient was finite
	Interrupted bool           // the context ended before the last meta-step
	Validations []Validation
}

// A Validation is the score of the weights after a meta-step: the mean, over whole runs and their steps,
// of the logarithm of the full loss, or of its gap to a known optimum. Less is better.
type Validation struct {
	Step  int     `json:"step"`
	Score float64 `json:"score"`
}

// Meta trains an optimizer on families of problems by Algorithm 1 of Gao et al.: it draws problems from a
// pool of runs in progress, unrolls the optimizer on them, and follows the gradient of their losses. The
// families share the problems of a meta-step equally. The result does not depend on the number of threads
// or on interruptions. If ctx ends, Meta saves its checkpoint and returns what it has, without an error.
func Meta(ctx context.Context, start *model.Learned, families []tasks.Family, o MetaOptions) (MetaResult, error) {
	o, err := o.complete(start, families)
	if err != nil {
		return MetaResult{}, err
	}
	smallest := slices.MinFunc(families, func(a, b tasks.Family) int { return a.Dim - b.Dim }).Dim
	if err := memory.Check(ctx, MetaMemory(start.Architecture(), smallest, runtime.GOMAXPROCS(0), o), 0); err != nil {
		return MetaResult{}, err
	}
	saved, start, err := openCheckpoint(o.Checkpoint, start)
	if err != nil {
		return MetaResult{}, err
	}
	m := newMetaRun(start, families, o)
	if err := m.resume(saved); err != nil {
		return MetaResult{}, err
	}
	if err := m.prepare(ctx); err != nil && ctx.Err() == nil {
		return MetaResult{}, err
	}
	result := MetaResult{ResumedFrom: m.Step}
	for {
		stop, save := m.agree(ctx.Err() != nil, m.saveDue())
		if stop = stop || m.Step == o.Iters; stop || save {
			if err := m.save(); err != nil {
				return MetaResult{}, err
			}
		}
		if stop {
			break
		}
		if err := m.advance(); err != nil {
			return MetaResult{}, fmt.Errorf("meta-step %d: %w", m.Step+1, err)
		}
	}
	weights := m.weights
	if result.BestStep = m.Step; m.best != nil && (!o.NoValidation || m.Step == result.ResumedFrom) {
		weights, result.BestStep = m.best, m.BestStep
	}
	result.Steps, result.Skipped, result.Validations = m.Step, m.Skipped, m.Validations
	result.Interrupted = m.Step < o.Iters
	result.Optimizer, err = start.WithWeights(weights)
	return result, err
}

// complete checks the options and fills in the defaults.
func (o MetaOptions) complete(start *model.Learned, families []tasks.Family) (MetaOptions, error) {
	if start == nil || len(families) == 0 {
		return o, fault.Inputf("meta-training needs an optimizer and at least one family of problems")
	}
	if start.Architecture().Traits().Specialises() {
		recipe := Recipe(families[0].Name, start.Name())
		if o.Iters = cmp.Or(o.Iters, recipe.Iters); o.Iters == -1 {
			o.Iters = 0
		}
		o.Unroll = cmp.Or(o.Unroll, min(recipe.Unroll, cmp.Or(o.Horizon, recipe.Horizon)))
		o.Problems, o.Rate, o.Gap = cmp.Or(o.Problems, max(recipe.Problems, len(families))), cmp.Or(o.Rate, recipe.Rate), true
	}
	o.Unroll, o.Horizon, o.Rate = cmp.Or(o.Unroll, 5), cmp.Or(o.Horizon, 100), cmp.Or(o.Rate, 0.003)
	o.Problems, o.Cluster = cmp.Or(o.Problems, max(12, len(families))), cmp.Or[Cluster](o.Cluster, alone{})
	switch {
	case o.Iters < 0 || o.CheckpointEvery < 0:
		return o, fault.Inputf("the meta-steps (%d) and those between checkpoints (%d) must not be negative", o.Iters, o.CheckpointEvery)
	case o.Unroll < 1 || o.Unroll > min(o.Horizon, maxUnroll):
		return o, fault.Inputf("the unroll is %d steps; it must be from 1 to %d, and at most the horizon, %d", o.Unroll, maxUnroll, o.Horizon)
	case o.Problems < len(families):
		return o, fault.Inputf("a meta-step has %d problems; it needs at least %d, one for each family", o.Problems, len(families))
	case !(o.Rate > 0) || math.IsInf(o.Rate, 0):
		return o, fault.Inputf("the learning rate is %g; it must be positive and finite", o.Rate)
	}
	for _, list := range [][]tasks.Family{families, o.Validation} {
		for _, f := range list {
			if err := o.admit(start, f); err != nil {
				return o, err
			} else if f.Lifted != families[0].Lifted {
				return o, fault.Inputf("either all of the families are of Gaussians, or none")
			}
		}
	}
	return o, nil
}

// admit reports why the optimizer cannot be trained on f, if it cannot.
func (o MetaOptions) admit(start *model.Learned, f tasks.Family) error {
	if err := cmp.Or(f.Validate(), start.Fits(f.Dim)); err != nil {
		return err
	}
	rule, _ := start.Rule()
	switch _, vector := shapeOf(f); {
	case o.FromStart && f.Start == nil:
		return fault.Inputf("FromStart needs a Start in every family, and %q has none", f.Name)
	case rule.Vector == nil && (vector > 0 || f.Problems != nil && len(f.Problems[0].Weights) > 0):
		return fault.Inputf("the %s optimizer cannot be trained on problems with a Euclidean part or Weights; train a %s", start.Name(), model.Specialist)
	}
	return nil
}

// maxUnroll keeps a graph within the size that Gorgonia, whose compiler is quadratic, builds in seconds.
const maxUnroll = 200

// metaRun is the state of a call of Meta.
type metaRun struct {
	metaProgress
	options  MetaOptions
	start    *model.Learned
	families []tasks.Family

	training, validation []*trainingFamily // of the families, and of those that validate

	rule    graph.Rule
	weights []float64 // the memory of the rule's weights
	best    []float64 // nil until a validation
	adam    adam

	shards  []*shard
	workers []*worker
	pool    []float64 // every shard's runs in progress
	reports []float64 // every shard's report of the last meta-step

	settings  map[string]string // of the checkpoint
	savedStep int
	nextSave  time.Time
}

// metaProgress is the part of the state that is not arrays.
type metaProgress struct {
	Step        int          `json:"step"`
	Skipped     int          `json:"skipped"`
	BestStep    int          `json:"best_step"`
	Validations []Validation `json:"validations"`
}

func newMetaRun(start *model.Learned, families []tasks.Family, o MetaOptions) *metaRun {
	m := &metaRun{options: o, start: start, families: families, savedStep: -1, nextSave: time.Now().Add(checkpointPeriod)}
	m.rule, m.weights = m.stepping().Rule()
	m.rule.SecondOrder = m.rule.SecondOrder || o.SecondOrder
	m.adam = newAdam(start)
	m.cutShards()
	return m
}

// stepping returns the optimizer as it steps the families' matrices.
func (m *metaRun) stepping() *model.Learned {
	if m.families[0].Lifted {
		return m.start.InFrame()
	}
	return m.start
}

// advance takes one meta-step.
func (m *metaRun) advance() error {
	if m.Step == 0 {
		if err := cmp.Or(m.observe(), m.validate()); err != nil {
			return err
		}
	}
	objective, err := m.learn()
	if err != nil {
		return err
	}
	m.Step++
	if every := max(25, m.options.Iters/20); m.Step%every == 0 || m.Step == m.options.Iters {
		if err := m.validate(); err != nil {
			return err
		}
	}
	if m.options.OnStep != nil {
		m.options.OnStep(m.Step, objective)
	}
	return nil
}

// learn unrolls every shard and updates the weights. It returns the mean objective.
func (m *metaRun) learn() (float64, error) {
	for _, c := range m.training { // a program may have wrapped the losses in something that changes
		c.inGraph = c.SampleAgrees(new(tasks.Key(uint64(m.Step))))
	}
	batches := m.draw(learning, m.Step)
	err := m.spread(len(m.shards), func(w *worker, i int) error { return w.learn(m.shards[i], batches) })
	if err != nil {
		return 0, err
	}
	m.share(m.reports, len(m.shards), func(int) int { return len(m.reports) / len(m.shards) })

	objective := m.adam.gather(m.shards) / float64(m.options.Unroll)
	if math.IsNaN(objective) {
		m.Skipped++
		return objective, nil
	}
	if m.options.GainsOnly {
		m.keepGains(m.adam.gradient)
	}
	const floor = 0.02
	decay := floor + (1-floor)*(1+math.Cos(math.Pi*float64(m.Step)/float64(m.options.Iters)))/2
	m.adam.update(m.weights, m.options.Rate*decay, m.Step+1-m.Skipped)
	return objective, nil
}
