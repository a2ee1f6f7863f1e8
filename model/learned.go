package model

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/learned"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/rules"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// The architectures of learned optimizer that come with this package.
const (
	// Paper is the optimizer of Gao et al.: two matrix LSTMs that read the Euclidean gradient.
	Paper = "paper"
	// Frame is the same two cells in the moving frame, each with its own state. It learns faster.
	Frame = "frame"
	// General serves every matrix size and scale of loss. [New] returns it pretrained.
	General = "general"
	// Specialist is General with the paper's two cells in front of it, for one task and matrix size.
	Specialist = "specialist"
)

// An Architecture is everything about a learned optimizer but its weights.
// [General] takes the name alone, and [Specialist] also Dim.
type Architecture struct {
	Name string `json:"name"`

	// Dim is the one matrix size that the weights fit, or 0 if they fit any.
	Dim int `json:"dim,omitempty"`

	// Rate is η₀: the untrained optimizer is close to RSGD with this step size.
	Rate float64 `json:"rate,omitempty"`

	// Scale multiplies the gradient on its way into the cells, whose gates respond to entries of about 1.
	// Zero means 1.
	Scale float64 `json:"scale,omitempty"`

	// Bound is the radius of the step bound, as in [RSGD]. Zero means 2.
	Bound float64 `json:"bound,omitempty"`

	// Memory, up to 1, multiplies the direction cell's memory at each step. The gates have no bias, so near
	// an optimum they stand at 1/2, and without this no momentum can fade faster. Zero means 1.
	Memory float64 `json:"memory,omitempty"`

	// Two of the paper's ablations: an LSTM on the vectorised matrix, and no path for the gradient past the cell.
	Conventional bool `json:"conventional,omitempty"`
	NoSkip       bool `json:"no_skip,omitempty"`

	// FrameOnly is a [General] optimizer with neither the left step nor averaging, whose cell keeps the step
	// size to the end. Files of format 1 hold such.
	FrameOnly bool `json:"frame_only,omitempty"`
}

// rule returns the definition of a built-in architecture, without data in its weights.
func (a Architecture) rule() (graph.Rule, error) {
	if define := rules.Of(a.Name).Rule; define != nil {
		return define(rules.Settings(a))
	}
	var names []string
	for _, t := range rules.All {
		names = append(names, t.Name)
	}
	return graph.Rule{}, fault.Inputf("there is no architecture %q; choose one of %s", a.Name,
		strings.Join(names, ", "))
}

// Learned is an optimizer defined by a [graph.Rule] and its weights. It never changes, so one value may
// serve many runs at once.
type Learned struct {
	architecture Architecture
	rule         graph.Rule
	compiled     *learned.Rule
	weights      []float64 // the memory of all the rule's weights, in order
}

// NewLearned returns an untrained optimizer, for train.Meta to train.
func NewLearned(a Architecture, seed uint64) (*Learned, error) {
	rule, err := a.rule()
	if err != nil {
		return nil, err
	}
	if rules.Of(a.Name).Specialises() {
		return NewSpecialist(batch.Identity(1, a.Dim))
	}
	return (&Learned{architecture: a, rule: rule}).WithWeights(rules.Of(a.Name).Weights(rules.Settings(a), seed))
}

// Compose makes an optimizer of a rule of your own, with a copy of its weights. The weights fit matrices
// of size dim, or of any size if dim is 0.
func Compose(name string, dim int, r graph.Rule) (*Learned, error) {
	if name == "" || isBuiltIn(name) || dim < 0 || r.Update == nil && r.Move == nil {
		return nil, fault.Inputf(
			"a composed optimizer needs a name of its own, a size of 0 or more and an Update; got %q and %d", name, dim)
	}
	var weights []float64
	for _, w := range r.Weights {
		if len(w.Data) == 0 || len(w.Data) != num.Count(w.Shape) {
			return nil, fault.Inputf("the weight %q has %d numbers for the shape %v", w.Name, len(w.Data), w.Shape)
		}
		weights = append(weights, w.Data...)
	}
	if _, err := (&learned.Rule{Rule: r}).NewStack(geometry.AffineInvariant{Dim: cmp.Or(dim, 2)}); err != nil {
		return nil, fault.Inputf(
			"the rule's Update fails (%v); "+
				"it may read only the Weights and State that the rule declares, in their shapes",
			err)
	}
	return (&Learned{architecture: Architecture{Name: name, Dim: dim}, rule: r}).WithWeights(weights)
}

func isBuiltIn(name string) bool { return rules.Of(name).Rule != nil }

// Name returns the name of the architecture.
func (o *Learned) Name() string { return o.architecture.Name }

// Architecture returns what the optimizer was built from.
func (o *Learned) Architecture() Architecture { return o.architecture }

// Weights returns a copy of all the weights, in the order of the rule's.
func (o *Learned) Weights() []float64 { return slices.Clone(o.weights) }

// WithWeights returns the same optimizer with a copy of other weights.
func (o *Learned) WithWeights(weights []float64) (*Learned, error) {
	want := 0
	for _, w := range o.rule.Weights {
		want += num.Count(w.Shape)
	}
	if len(weights) != want || !num.AllFinite(weights) {
		return nil, fault.Inputf("the %s optimizer needs %d finite weights", o.Name(), want)
	}
	next := &Learned{architecture: o.architecture, rule: o.rule, weights: slices.Clone(weights)}
	next.rule = next.over(next.weights)
	next.compiled = &learned.Rule{Rule: next.rule}
	return next, nil
}

// Rule returns the optimizer's definition on a new copy of the weights, and that copy, of which the data of
// the rule's weights are consecutive parts. Changing it changes the rule, and not the optimizer.
func (o *Learned) Rule() (rule graph.Rule, weights []float64) {
	weights = o.Weights()
	return o.over(weights), weights
}

func (o *Learned) over(weights []float64) graph.Rule {
	r := o.rule
	r.Weights = slices.Clone(r.Weights)
	for i, w := range r.Weights {
		n := num.Count(w.Shape)
		r.Weights[i].Data, weights = weights[:n:n], weights[n:]
	}
	return r
}

// Fits reports, as an input error, that the weights are for another matrix size than dim.
func (o *Learned) Fits(dim int) error {
	if o.isEmpty() {
		return fault.Inputf("the learned optimizer is empty; get one from model.Load, model.Compose or train.Untrained")
	}
	if d := o.architecture.Dim; d != 0 && d != dim {
		return fault.Inputf("this %s optimizer was trained on %d×%d matrices, and the problem's are %d×%d; "+
			"train one at that size, or use the solver %s, which fits any", o.Name(), d, d, dim, dim, General)
	}
	return nil
}

func (o *Learned) isEmpty() bool { return o == nil || o.rule.Update == nil && o.rule.Move == nil }
