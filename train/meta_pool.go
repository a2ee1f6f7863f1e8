package train

import (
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

// A poolEntry is one run in progress: three whole numbers, then its factor and the optimizer's state.
type poolEntry []float64

const (
	entryMember  = iota // of the family
	entryAge            // the steps taken
	entryHorizon        // the age at which it starts again
	entryFactor
)

func entrySize(rule graph.Rule, d int) int {
	size := entryFactor + d*d
	for _, n := range rule.StateSizes(d) {
		size += n
	}
	return size
}

// entry returns one of a lane's entries.
func (s *shard) entry(lane, k, depth int) poolEntry {
	size := len(s.pool) / (s.size * depth)
	return s.pool[(lane*depth+k)*size:][:size]
}

// restart puts a random member of the family at I, with a zero state.
func (e poolEntry) restart(f tasks.Family, o *MetaOptions, key uint64) {
	clear(e)
	e[entryMember] = float64(tasks.Key(key) % uint64(f.Members))
	horizon := o.Horizon
	for 2*horizon <= o.Longest && tasks.Key(key, uint64(horizon))%3 == 0 {
		horizon *= 2
	}
	e[entryHorizon] = float64(horizon)
	for i := range f.Dim {
		e[entryFactor+i*f.Dim+i] = 1
	}
}

// each pairs the parts of the entry with those of a lane of the unroll.
func (e poolEntry) each(u *graph.Unroll, lane int, visit func(own, unrolled []float64)) {
	e = e[entryFactor:]
	for i := -1; i < len(u.State); i++ {
		all := u.Factor.Data
		if i >= 0 {
			all = u.State[i]
		}
		n := len(all) / u.Factor.N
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
			running[lane].restart(m.families[s.family], o, key)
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
