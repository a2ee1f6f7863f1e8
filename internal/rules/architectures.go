// Package rules defines the learned optimizers that come with package model, each as a graph.Rule.
package rules

import (
	"cmp"
	"slices"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
)

// Settings are the fields of a model.Architecture.
type Settings struct {
	Name                            string
	Dim                             int
	Rate, Scale, Bound, Memory      float64
	Conventional, NoSkip, FrameOnly bool
}

// Traits are all that the module knows of an architecture.
type Traits struct {
	Name string // empty for a composed optimizer
	// Rule checks the settings, and returns the definition without data in its weights.
	Rule func(Settings) (graph.Rule, error)
	// Weights are the untrained ones. It is nil if they begin as the pretrained general's: see [SpecialistWeights].
	Weights func(s Settings, seed uint64) []float64

	Cells    bool    // it has the paper's matrix LSTMs, and so fits one size
	Adaptive bool    // it has general's cell, and so no rate or ablation to set
	Gain     float64 // Scale over the best step size of RSGD, unless it is Adaptive

	Recipes     map[string]Recipe // by task; that of "" serves all others
	Retraction  string            // the command's default
	EitherOrder bool              // its meta-gradient may be of the first or the second order
	// Pace, if there is one, gives a weight's share of the learning rate. With anyStart the result must suit starts
	// that training has not seen.
	Pace      func(d, weight int, anyStart bool) float64
	Footprint Footprint
}

// A Recipe has the fields of train.MetaOptions, and of the architecture, with which training goes well.
type Recipe struct {
	Iters, Unroll, Horizon, Problems      int
	Rate, Memory, Bound                   float64
	SecondOrder, GainsOnly, FullLoss, Gap bool
}

// A Footprint counts the matrices that meta-training holds.
type Footprint struct {
	Weights float64
	Step    float64 // that the backward pass keeps of one step of one problem
	Pool    float64 // of one problem: its pool entries, and two copies while they are saved
}

// All has a line for each architecture, the command's default first.
var All = []Traits{
	{
		Name: "specialist", Rule: specialistRule, Cells: true, Adaptive: true,
		Pace: specialistPace, Footprint: Footprint{19, 80, 190},
		Recipes: map[string]Recipe{
			"": {Iters: 400, Unroll: 10, Horizon: 100, Problems: 6, Rate: 2e-3, Gap: true},
			// General is near the floor by step 100, so the gain lies before.
			"similarity": {Iters: 400, Unroll: 10, Horizon: 40, Problems: 6, Rate: 2e-3, Gap: true},
			// What averaging gains shows only over many steps.
			"clustering": {Iters: 400, Unroll: 25, Horizon: 100, Problems: 10, Rate: 2e-3, Gap: true},
		},
	},
	{
		Name: "frame", Cells: true, EitherOrder: true, Footprint: Footprint{17, 48, 60},
		Gain:    8, // its gates start with small gains
		Rule:    func(s Settings) (graph.Rule, error) { return cells{s, false}.rule() },
		Weights: func(s Settings, seed uint64) []float64 { return cells{s, false}.weights(seed) },
		Recipes: frameRecipes,
	},
	{
		Name: "paper", Cells: true, Gain: 1, Retraction: "spectral", Footprint: Footprint{17, 48, 60},
		Rule:    func(s Settings) (graph.Rule, error) { return cells{s, true}.rule() },
		Weights: func(s Settings, seed uint64) []float64 { return cells{s, true}.weights(seed) },
		Recipes: map[string]Recipe{
			"":           {Iters: 1500, Unroll: 5, Horizon: 100, Problems: 12, Rate: 3e-3},
			"nearness":   {Iters: 1500, Unroll: 5, Horizon: 100, Problems: 32, Rate: 3e-3},
			"clustering": {Iters: 1500, Unroll: 5, Horizon: 100, Problems: 20, Rate: 3e-3},
		},
	},
	{
		Name:      "general",
		Rule:      checkedGeneralRule,
		Weights:   generalWeights,
		Adaptive:  true,
		Footprint: Footprint{0, 48, 145},
		Recipes: map[string]Recipe{
			"": {Iters: 200, Unroll: 20, Horizon: 100, Problems: 8, Rate: 3e-4},
		}, // of fine-tuning
	},
}

// On noisy tasks the optimum is far from I, and the gain from a step size that falls shows only over more steps.
// Nearness is well conditioned, so momentum should be short; and it is turned at random, so no direction is special.
var frameRecipes = map[string]Recipe{
	"":           {Iters: 600, Unroll: 10, Horizon: 100, Problems: 6, Rate: 3e-3, SecondOrder: true, Bound: 3},
	"clustering": {Iters: 800, Unroll: 10, Horizon: 100, Problems: 10, Rate: 3e-3, SecondOrder: true, Bound: 3},
	"nearness": {
		Iters: 1500, Unroll: 5, Horizon: 100, Problems: 8, Rate: 1e-2, SecondOrder: true,
		GainsOnly: true, FullLoss: true, Memory: 0.3,
	},
}

// Of returns the traits of an architecture. Any other name is that of a composed optimizer.
func Of(name string) Traits {
	if i := slices.IndexFunc(All, func(t Traits) bool { return t.Name == name }); i >= 0 {
		return All[i]
	}
	return Traits{Cells: true, Recipes: frameRecipes, Footprint: Footprint{17, 48, 60}}
}

// Recipe returns that of a task.
func (t Traits) Recipe(task string) Recipe { return cmp.Or(t.Recipes[task], t.Recipes[""]) }

// Specialises reports whether the architecture is general with cells in front, which is always trained on the gap.
func (t Traits) Specialises() bool { return t.Cells && t.Adaptive }

func checkedGeneralRule(s Settings) (graph.Rule, error) {
	if s != (Settings{Name: s.Name, FrameOnly: s.FrameOnly}) {
		return graph.Rule{}, fault.Inputf("the general optimizer has no size, rate or ablation to set")
	}
	return generalRule(s.FrameOnly), nil
}
