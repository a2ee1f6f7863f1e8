package train

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

// A worker runs shards on one thread, with a graph for each shape of shard that it has met.
type worker struct {
	run     *metaRun
	unrolls map[unrollShape]*graph.Unroll

	// What the graphs' losses evaluate at present.
	family  *trainingFamily
	batches []func() drawn
	full    drawn
	members []int

	chosen []poolEntry
}

type unrollShape struct {
	size, dim, matrices, vector int
	forwardOnly                 bool
	built                       *trainingFamily // the one whose losses are in the graph, if any are
}

// learn unrolls one entry of each of the shard's lanes, and fills in its report.
func (w *worker) learn(s *shard, batches miniBatches) error {
	o, step := &w.run.options, uint64(w.run.Step)
	w.chosen = w.chosen[:0]
	for lane := range s.size {
		k := tasks.Key(o.Seed, choosing, step, uint64(s.first+lane)) % uint64(o.depth())
		w.chosen = append(w.chosen, s.entry(lane, int(k), o.depth()))
	}
	outcome, err := w.unroll(s, w.chosen, batches, false, step)
	if err != nil {
		return err
	}
	gradient := s.report.gradient()[:0]
	for _, g := range outcome.Gradients {
		gradient = append(gradient, g...)
	}
	s.report[0], s.report[1] = outcome.Objective, math.Sqrt(floats.Dot(gradient, gradient))
	return nil
}

// unroll advances the entries, and restarts those that are too old, have failed or have nothing left to gain.
func (w *worker) unroll(s *shard, entries []poolEntry, batches miniBatches, forwardOnly bool, key uint64) (graph.Outcome, error) {
	o := &w.run.options
	w.family, w.batches, w.members = w.run.training[s.family], batches[s.family], w.members[:0]
	if o.FullLoss {
		w.full = w.family.draw(nil)
	}
	u, err := w.compiled(s.size, forwardOnly)
	if err != nil {
		return graph.Outcome{}, err
	}
	for lane, e := range entries {
		w.members = append(w.members, int(e[entryMember]))
		e.each(u, lane, s.size, func(own, unrolled []float64) { copy(unrolled, own) })
	}
	outcome, err := u.Run()
	if err != nil {
		// An op refuses a point that is not finite, or not definite, where others would pass NaN on.
		if !errors.Is(err, fault.ErrInput) {
			return outcome, err
		}
		outcome = graph.Outcome{Objective: math.NaN(), Losses: make([]float64, s.size)}
	}
	for lane, e := range entries {
		e.each(u, lane, s.size, func(own, unrolled []float64) { copy(own, unrolled) })
		e[entryAge] += float64(o.Unroll)
		loss := outcome.Losses[lane]
		if loss < -graph.LossFloor && !w.run.rule.PlainLoss {
			return outcome, fault.Inputf("%s has the loss %g, below its family's Floor of %g; set Floor to a lower bound of the losses",
				w.family.Name, loss+w.family.Floor, w.family.Floor)
		}
		if !(math.Abs(loss) > graph.LossFloor && math.Abs(loss+floats.Sum(e)) < math.MaxFloat64) ||
			e[entryAge]+float64(o.Unroll) > e[entryHorizon] {
			e.restart(w.family, o, tasks.Key(o.Seed, restarting, key, uint64(s.first+lane)))
		}
	}
	return outcome, nil
}

// compiled returns the graph for that many problems of the present family.
func (w *worker) compiled(size int, forwardOnly bool) (*graph.Unroll, error) {
	shape := unrollShape{size: size, dim: w.family.Dim, forwardOnly: forwardOnly}
	if shape.matrices, shape.vector = shapeOf(w.family.Family); w.family.inGraph {
		shape.built = w.family
	}
	if u := w.unrolls[shape]; u != nil {
		return u, nil
	}
	o := graph.UnrollOptions{
		Problems: size, Dim: shape.dim, Matrices: shape.matrices, Vector: shape.vector, Steps: w.run.options.Unroll,
		Retraction: w.run.options.Retraction, Float32: w.run.options.Float32, ForwardOnly: forwardOnly,
	}
	if shape.built != nil {
		w.buildLosses(&o, shape.built)
	} else {
		w.callLosses(&o)
	}
	u, err := graph.NewUnroll(w.run.rule, o)
	w.unrolls[shape] = u
	return u, err
}

// callLosses has the graph call the Go functions of whichever family is then current.
func (w *worker) callLosses(o *graph.UnrollOptions) {
	options := &w.run.options
	o.PointLoss = func(t int) alg.PointFunc {
		return w.onMembers(func() pointLosses { return w.family.aboveFloor(w.batches[t]().losses) })
	}
	if options.FullLoss || options.Gap {
		o.PointScore = func(t int) alg.PointFunc {
			return w.onMembers(func() pointLosses {
				if options.FullLoss {
					return w.family.score(w.full.losses)
				}
				return w.family.score(w.batches[t]().losses)
			})
		}
	}
}

// onMembers evaluates, whenever the graph runs, the losses and members that are then current.
func (w *worker) onMembers(losses func() pointLosses) alg.PointFunc {
	return func(loss []float64, grad, m batch.Matrices, vectorGrad, vector []float64) {
		losses()(loss, tasks.Point{Matrices: grad, Vector: vectorGrad}, tasks.Point{Matrices: m, Vector: vector}, w.members)
	}
}
