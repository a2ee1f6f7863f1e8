package tune

import (
	"fmt"
	"sync"
	"sync/atomic"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// BuresWasserstein names the geometry that a solver is offered beside the problem's own.
const BuresWasserstein = "bures-wasserstein"

// An arena is the problem in one geometry.
type arena struct {
	problem  tasks.Problem
	geometry string // empty for the problem's own
	identity string // of the problem and the start, in the keys of trials
}

// arenasOf returns p, and then p in the Bures-Wasserstein geometry if the choice is open.
func arenasOf(p tasks.Problem, o Options) ([]*arena, error) {
	it, err := loop.Begin(p, o.Start, o.Seed)
	if err != nil {
		return nil, err
	}
	if p.Full == nil {
		return nil, fault.Inputf("a comparison needs the full loss, and the problem has only mini-batches; set Full")
	}

	own := &arena{problem: it.Problem(), identity: identify(it)}
	if p.Geometry != nil || o.RateOnly {
		return []*arena{own}, nil
	}

	other := &arena{problem: own.problem.BuresWasserstein(0), geometry: BuresWasserstein}
	if it, err = model.NewIterate(other.problem, o.Start, o.Seed); err != nil {
		return nil, fmt.Errorf("about the problem's own start: %w", err)
	}
	other.identity = fmt.Sprintf("%s %s %.10g", own.identity, BuresWasserstein, it.GradientNorm())
	return []*arena{own, other}, nil
}

// identify describes a problem and a start by the losses over two steps, which also serves for a user's function. It
// moves the Iterate. Saved trials are found by this text, so it must not change.
func identify(it *model.Iterate) string {
	p := it.Problem()
	id := fmt.Sprintf("%s %d %d %d %d %d %.10g",
		p.Name, p.Dim, p.Matrices, p.Vector, p.Samples, p.Batch, it.GradientNorm())

	step, err := model.RSGD{Rate: guessRate(model.RSGD{}, it) / 2}.Start(it)
	for err == nil && it.Steps() < 3 {
		id += fmt.Sprintf(" %.10g %.10g", p.Full(it.Point(), tasks.Point{}), floats.Sum(it.Point().Matrices.Data))
		err = it.Advance(step)
	}
	return id
}

// withKeptBatches makes each mini-batch only once, as far as memory allows. Every trial draws the same ones.
func withKeptBatches(p tasks.Problem) tasks.Problem {
	const room, smallestBatch = 1 << 22, 1024 // in numbers, so 32 MiB in all

	draw := p.Draw
	if draw == nil || p.Dim == 0 {
		return p
	}
	most := int64(room / max(smallestBatch, (p.Batch+p.Dim)*p.Dim))

	var kept sync.Map
	var count atomic.Int64
	p.Draw = func(key uint64) tasks.Loss {
		if loss, ok := kept.Load(key); ok {
			return loss.(tasks.Loss)
		}
		loss := draw(key)
		if count.Add(1) <= most {
			kept.Store(key, loss)
		}
		return loss
	}
	return p
}
