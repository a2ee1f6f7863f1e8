// Package meta trains a learned optimizer, by Algorithm 1 of Gao, Wu, Jia and Harandi (CVPR 2020).
//
// A pool holds runs in progress. Each meta-step draws m of them, takes T steps of the optimizer on each, and moves the
// weights by Adam along the gradient of the sum of their scores. The runs go back to the pool, or start again.
//
// The m problems are cut into shards, whose gradients are added in order, and every random choice is keyed by the seed
// and its place in the run. So the result does not depend on the threads, the ranks or any interruption.
package meta

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/unroll"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

// A Result has the fields of train.MetaResult, which explains them.
type Result struct {
	Optimizer                             *model.Learned
	BestStep, Steps, ResumedFrom, Skipped int
	Interrupted                           bool
	Validations                           []Validation
	Device                                string
	Gain                                  *Gain
}

// A run is the state of a call of [Train].
type run struct {
	progress
	options  Options
	start    *model.Learned
	families []tasks.Family

	training, validation []*family

	rule         graph.Rule
	weights      []float64 // the memory of the rule's weights
	mean, square []float64 // Adam's
	best         []float64 // the weights that have validated best; nil until a validation

	shards  []*shard
	pool    []float64 // every shard's runs in progress
	reports reports
	cpu     *cpu
	engine  engine

	settings  map[string]string // of the checkpoint
	savedStep int
	nextSave  time.Time
}

// progress is the part of the state that is not arrays.
type progress struct {
	Step        int          `json:"step"`
	Skipped     int          `json:"skipped"`
	BestStep    int          `json:"best_step"`
	Validations []Validation `json:"validations"`
}

// An engine takes the meta-steps. That of a GPU has its own copy of the weights, Adam's state and the pool.
type engine interface {
	// name says what it runs on.
	name() string

	// unroll advances the chosen entry of each lane of this rank's shards, and fills in their reports. The gradients
	// may stay on the device if there is no other rank.
	unroll() error

	// update moves the weights along the sum of the shards' gradients times their shares.
	update(shares []float64, rate float64) error

	// upload copies all the run's arrays to the engine. download copies the weights back, and the rest too if that is
	// asked.
	upload() error
	download(all bool) error

	close() error
}

// Train is train.Meta.
func Train(ctx context.Context, start *model.Learned, families []tasks.Family, o Options) (_ Result, err error) {
	o, err = o.complete(start, families)
	if err != nil {
		return Result{}, err
	}

	smallest := slices.MinFunc(families, func(a, b tasks.Family) int { return a.Dim - b.Dim }).Dim
	if err := memory.Check(ctx, Memory(start.Architecture(), smallest, runtime.GOMAXPROCS(0), o), 0); err != nil {
		return Result{}, err
	}

	m, err := resume(start, families, o)
	if err != nil {
		return Result{}, err
	}
	defer func() { err = cmp.Or(err, m.engine.close()) }()

	// Where ctx has ended the work beforehand, the loop still saves and stops.
	if err := m.prepare(ctx); err != nil && ctx.Err() == nil {
		return Result{}, err
	}

	resumedFrom := m.Step
	if err := m.loop(ctx); err != nil {
		return Result{}, err
	}
	return m.result(resumedFrom)
}

func newRun(start *model.Learned, families []tasks.Family, o Options) *run {
	m := &run{options: o, start: start, families: families}
	m.savedStep, m.nextSave = -1, time.Now().Add(checkpointPeriod)

	m.rule, m.weights = start.Rule()
	m.rule.SecondOrder = m.rule.SecondOrder || o.SecondOrder
	m.mean, m.square = make([]float64, len(m.weights)), make([]float64, len(m.weights))

	if families[0].Lifted {
		m.rule = unroll.InFrame(m.rule)
	}

	m.cutShards()
	m.cpu = &cpu{run: m}
	m.engine = m.cpu
	return m
}

// prepare works out the families and opens the device, unless no meta-step is left to take.
func (m *run) prepare(ctx context.Context) error {
	name, err := m.deviceName()
	if err != nil || m.Step == m.options.Iters {
		return err
	}

	// This is the ranks' last exchange before the loop, so one that is interrupted later keeps in step.
	place := m.placeOnMachine(name)
	if err := m.prepareFamilies(ctx); err != nil || !name.GPU {
		return err
	}

	g, err := newGPU(m, name, place)
	if err != nil {
		return err
	}
	m.engine = g
	return g.load()
}

func (m *run) loop(ctx context.Context) error {
	for {
		stop, save := m.agree(ctx.Err() != nil, m.saveDue())
		stop = stop || m.Step == m.options.Iters
		if stop || save {
			if err := m.save(); err != nil {
				return err
			}
		}
		if stop {
			return m.engine.download(false)
		}

		step := m.Step + 1
		if err := m.advance(); err != nil {
			return fmt.Errorf("meta-step %d: %w", step, err)
		}
	}
}

func (m *run) result(resumedFrom int) (r Result, err error) {
	r = Result{
		BestStep:    m.Step,
		Steps:       m.Step,
		ResumedFrom: resumedFrom,
		Skipped:     m.Skipped,
		Interrupted: m.Step < m.options.Iters,
		Validations: m.Validations,
		Device:      m.engine.name(),
	}

	weights := m.weights
	if m.best != nil && (!m.options.NoValidation || m.Step == resumedFrom) {
		weights, r.BestStep = m.best, m.BestStep
	}
	r.Optimizer, err = m.start.WithWeights(weights)
	if err != nil || m.options.Rival == nil || r.Interrupted || len(m.validation) == 0 {
		return r, err
	}

	r.Gain, err = m.gainOf(r.Optimizer)
	if err == nil && !r.Gain.Kept {
		r.Optimizer = m.options.Rival
	}
	return r, err
}

// advance takes one meta-step.
func (m *run) advance() error {
	if m.Step == 0 {
		if err := cmp.Or(m.observe(), m.engine.upload(), m.validate()); err != nil {
			return err
		}
	}

	objective, err := m.learn()
	if err != nil {
		return err
	}
	m.Step++

	every := max(25, m.options.Iters/20)
	if m.Step%every == 0 || m.Step == m.options.Iters {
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
func (m *run) learn() (float64, error) {
	if err := m.engine.unroll(); err != nil {
		return 0, err
	}
	m.shareEqually(m.reports.summaries, len(m.shards))
	m.shareEqually(m.reports.gradients, len(m.shards))

	shares, objective := m.weigh()
	if math.IsNaN(objective) {
		m.Skipped++
		return objective, nil
	}
	return objective / float64(m.options.Unroll), m.engine.update(shares, m.rate())
}
