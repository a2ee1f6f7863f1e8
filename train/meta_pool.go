package train

import (
	"math"
	"slices"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/tasks"
)

// depth is the number of pool entries for each problem of a meta-step. A deeper pool holds states that
// older weights left there, and the optimizer then learns to handle runs that it no longer makes.
func (o MetaOptions) depth() int {
	if o.NoPool {
		return 1
	}
	return 4
}

// A poolEntry is one run in progress: three whole numbers, then its factors, its vector and the optimizer's state.
type poolEntry []float64

const (
	entryMember  = iota // of the family
	entryAge            // the steps taken
	entryHorizon        // the age at which it starts again
	entryFactor
)

func entrySize(rule graph.Rule, f tasks.Family) int {
	size, o := entryFactor, graph.UnrollOptions{Dim: f.Dim}
	o.Matrices, o.Vector = shapeOf(f)
	for _, n := range o.Sizes(rule) {
		size += n
	}
	return size
}

// entry returns one of a lane's entries.
func (s *shard) entry(lane, k, depth int) poolEntry {
	size := len(s.pool) / (s.size * depth)
	return s.pool[(lane*depth+k)*size:][:size]
}

// restart puts a random member of the family at its start, with a zero state.
func (e poolEntry) restart(c *trainingFamily, o *MetaOptions, key uint64) {
	clear(e)
	e[entryMember] = float64(tasks.Key(key) % uint64(c.Members))
	horizon := o.Horizon
	for 2*horizon <= o.Longest && tasks.Key(key, uint64(horizon))%3 == 0 {
		horizon *= 2
	}
	e[entryHorizon] = float64(horizon)
	start := c.shareOf(c.factor, int(e[entryMember]))
	copy(e[entryFactor+copy(e[entryFactor:], start.Matrices.Data):], start.Vector)
	if o.Nearer && c.goal != nil && tasks.Key(key, 1)%3 == 0 {
		c.approach(start, int(e[entryMember]), e[entryFactor:], math.Pow(0.01, float64(tasks.Key(key, 2)%100)/100))
	}
}

// each pairs the parts of the entry with those of one of the unroll's lanes.
func (e poolEntry) each(u *graph.Unroll, lane, lanes int, visit func(own, unrolled []float64)) {
	e = e[entryFactor:]
	for _, all := range append([][]float64{u.Factor.Data, u.Vector}, u.State...) {
		n := len(all) / lanes
		visit(e[:n], all[lane*n:][:n])
		e = e[n:]
	}
}

// observe is the observation stage. It runs the untrained optimizer over one horizon, and fills the pool
// with the runs as they stand at ages spread over it, so that every meta-step sees young and old ones.
func (m *metaRun) observe() error {
	o := &m.options
	depth, rounds := o.depth(), o.Horizon/o.Unroll
	if o.NoPool {
		rounds = 1
	}
	return m.spread(len(m.shards), func(w *worker, i int) error {
		s := m.shards[i]
		// A lane's last entry is the oldest. It is the one that runs, and the others are copies of it.
		running, due := make([]poolEntry, s.size), make([][]int, s.size)
		for lane := range running {
			key := tasks.Key(o.Seed, observing, uint64(s.first+lane))
			running[lane] = s.entry(lane, depth-1, depth)
			running[lane].restart(m.training[s.family], o, key)
			for k := range depth {
				due[lane] = append(due[lane], (k*rounds+int(key%uint64(rounds)))/depth)
			}
		}
		for round := range rounds {
			for lane, e := range running {
				for k, at := range due[lane] {
					if at == round {
						copy(s.entry(lane, k, depth), e)
					}
				}
				if due[lane][depth-1] == round {
					running[lane] = slices.Clone(e)
				}
			}
			if round < rounds-1 {
				if _, err := w.unroll(s, running, m.draw(observing, round), true, tasks.Key(observing, uint64(round))); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
