package model

import (
	"cmp"
	"math"
	"slices"

	"github.com/spdopt/spdopt/internal/learned"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// Auto is the solver to use unless you have a reason. It finds the optimum by taking turns of:
//
//   - L-BFGS in the problem's geometry, after a turn on the means of its Gaussians;
//   - L-BFGS on the Euclidean parts alone, and then on all again, as a matrix swells to make up for a location
//     that is far off;
//   - L-BFGS with [geometry.AffineInvariant] and [geometry.BuresWasserstein] swapped, the latter about the
//     problem's start;
//   - Newton's method, which also frees a direction that has collapsed, and says when the run is done.
//
// Where a pass over the data is not [Affordable] it begins on mini-batches, and with no full loss it stays on them.
// That is by the [General] optimizer or, where that cannot run, averaged [RAdam].
type Auto struct{}

// Name returns "auto".
func (Auto) Name() string { return "auto" }

// affordableBatches is the most that an affordable pass over the data costs. The turns take tens of passes, and beyond
// this the first few of them would do less than mini-batches do in one.
const affordableBatches = 500

// Affordable reports whether [Auto] takes the full loss of p from the start: whether it costs 500 mini-batches at most.
func Affordable(p tasks.Problem) bool {
	return p.Draw == nil || p.Full != nil && float64(p.Samples) <= affordableBatches*float64(max(1, p.Batch))
}

// Start implements [Optimizer].
func (Auto) Start(it *Iterate) (Step, error) {
	if !it.sampled && Affordable(it.problem) {
		return newTurns(it, firstTurn).advance, nil
	}

	step, err := OnBatches(it.space).Start(it)
	if it.sampled {
		return step, err
	}

	// A quarter of the steps is kept for the full loss, and mini-batches that have cost a pass gain less than one
	// would.
	onBatches := min(cmp.Or(it.Limit, math.MaxInt/4)*3/4, it.stepsPerPass())
	return func() error {
		if it.steps == onBatches {
			it.Settle()
			step = newTurns(it, firstTurn).advance
		}
		return step()
	}, err
}

// OnBatches returns what [Auto] runs on mini-batches.
func OnBatches(g geometry.Geometry) Optimizer {
	const longestVector = 1 << 14 // for the general optimizer, whose work grows faster than the length

	tooLong := func(p geometry.Part) bool { return p.Kind == geometry.Free && p.Size() > longestVector }
	if general, err := Pretrained(); err == nil && learned.Suits(g) && !slices.ContainsFunc(g.Parts(), tooLong) {
		return general
	}
	return Averaged(RAdam{Rate: 0.3, Decay: 0.02})
}

// Remaining estimates how far the loss at the current point is above the least: it is the decrease that [Auto]
// finds from there in about that many passes over the data, and so a lower bound. It counts as no evaluation.
func (it *Iterate) Remaining(passes int) float64 {
	side, ok := it.fork(it.space)
	if !ok {
		return 0
	}
	side.Interrupted = func() bool { return side.evaluations/side.problem.Samples >= passes || it.interrupted() }

	t := newTurns(side, max(2, passes/4)) // short enough for each geometry to have its turn
	for t.advance() == nil {
		side.steps++
	}
	return max(0, t.runBegan-t.loss)
}
