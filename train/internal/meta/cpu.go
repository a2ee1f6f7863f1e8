package meta

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/unroll"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
)

// cpu is the engine that runs the graphs on TapeMachines, in the run's own memory.
type cpu struct {
	*run
	workers []*worker

	adam    *update
	program *graph.Program
}

func (*cpu) name() string        { return "cpu" }
func (*cpu) upload() error       { return nil }
func (*cpu) download(bool) error { return nil }
func (*cpu) close() error        { return nil }

// spread does this rank's share of n jobs, on all its threads.
func (c *cpu) spread(n int, job func(w *worker, i int) error) error {
	from, to := c.own(n)
	threads := work.Threads(to - from)
	for len(c.workers) < threads {
		c.workers = append(c.workers, &worker{feed: feed{run: c.run}, unrolls: map[unrollShape]*unroll.Unroll{}})
	}

	// A meta-step is never cut short, so that a checkpoint always holds whole ones.
	return work.EachOn(context.Background(), threads, to-from, func(t, i int) error {
		return job(c.workers[t], from+i)
	})
}

func (c *cpu) unroll() error {
	batches := c.draw(learning, c.Step)
	return c.spread(len(c.shards), func(w *worker, i int) error { return w.learn(c.shards[i], batches) })
}

func (c *cpu) update(shares []float64, rate float64) (err error) {
	if c.program == nil {
		c.program, err = graph.Compile(func(g *G.ExprGraph) []*G.Node {
			c.adam = c.buildUpdate(g)
			return slices.Concat(c.adam.after[:]...)
		})
		if err != nil {
			return err
		}
	}

	copy(c.adam.control, append(shares, rate))
	out, err := c.program.Run()
	if err != nil {
		return err
	}

	each := len(c.rule.Weights)
	for k, array := range c.arraysOfAdam() {
		join(array, out[k*each:][:each])
	}
	return nil
}

// join copies the parts into dst, one after another.
func join(dst []float64, parts [][]float64) {
	for _, part := range parts {
		dst = dst[copy(dst, part):]
	}
}

// A worker runs shards on one thread, with a graph for each shape of shard that it has met.
type worker struct {
	feed
	unrolls map[unrollShape]*unroll.Unroll
}

type unrollShape struct {
	size, dim, matrices, vector int
	forwardOnly                 bool
	built                       *family // the one whose losses are in the graph, if any are
}

// learn unrolls one entry of each of the shard's lanes, and fills in its report.
func (w *worker) learn(s *shard, batches [][]*miniBatch) error {
	chosen := make([]entry, s.size)
	for lane := range chosen {
		chosen[lane], _ = w.run.choose(s, lane)
	}

	outcome, err := w.advance(s, chosen, batches, false, uint64(w.run.Step))
	if err != nil {
		return err
	}

	join(s.gradient, outcome.Gradients)
	s.summary[reportObjective] = outcome.Objective
	s.summary[reportNorm] = math.Sqrt(batch.Dot(s.gradient, s.gradient))
	if !s.finite() {
		clear(s.gradient)
	}
	return nil
}

// advance takes the steps from the entries, and leaves their ends in them.
func (w *worker) advance(
	s *shard,
	entries []entry,
	batches [][]*miniBatch,
	forwardOnly bool,
	key uint64,
) (unroll.Outcome, error) {
	w.family, w.batches = w.run.training[s.family], batches[s.family]
	u, err := w.compiled(s.size, forwardOnly)
	if err != nil {
		return unroll.Outcome{}, err
	}

	w.ages = w.ages[:0]
	for lane, e := range entries {
		u.Members[lane], w.ages = e[entryMember], append(w.ages, int(e[entryAge]))
		e.pair(u, lane, func(own, unrolled []float64) { copy(unrolled, own) })
	}

	outcome, err := u.Run()
	if errors.Is(err, fault.ErrInput) {
		// An op refuses a point that is not finite, or not definite, where others would pass NaN on.
		outcome = unroll.Outcome{Objective: math.NaN(), Losses: make([]float64, s.size)}
	} else if err != nil {
		return outcome, err
	}

	for lane, e := range entries {
		e.pair(u, lane, func(own, unrolled []float64) { copy(own, unrolled) })
		if _, err := w.run.age(s, lane, e, arrival{outcome.Losses[lane], floats.Sum(e)}, key); err != nil {
			return outcome, err
		}
	}
	return outcome, nil
}

// pair visits each part of the entry with the same of one of the unroll's lanes.
func (e entry) pair(u *unroll.Unroll, lane int, visit func(own, unrolled []float64)) {
	rest := e.body()
	for _, all := range u.Parts {
		n := len(all) / len(u.Members)
		visit(rest[:n], all[lane*n:][:n])
		rest = rest[n:]
	}
}

// compiled returns the graph for that many problems of the present family.
func (w *worker) compiled(size int, forwardOnly bool) (*unroll.Unroll, error) {
	f := w.family
	shape := unrollShape{size: size, dim: f.Dim, matrices: f.Matrices, vector: f.Vector, forwardOnly: forwardOnly}
	if f.inGraph {
		shape.built = f
	}
	if u := w.unrolls[shape]; u != nil {
		return u, nil
	}

	o := w.unrollOptions(size)
	o.ForwardOnly = forwardOnly
	u, err := unroll.New(w.run.rule, o)
	w.unrolls[shape] = u
	return u, err
}
