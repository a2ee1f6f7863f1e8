package meta

import (
	"math"
	"slices"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/unroll"
	"github.com/spdopt/spdopt/tasks"
)

// depth is the number of pool entries for each problem of a meta-step. A deeper pool holds states that
// older weights left there, and the optimizer then learns to handle runs that it no longer makes.
func (o Options) depth() int {
	if o.NoPool {
		return 1
	}
	return 4
}

// An entry is one run in progress: three whole numbers, and then its share of each of an unroll's Starts.
type entry []float64

const (
	entryMember  = iota // of the family
	entryAge            // the steps taken
	entryHorizon        // the age at which it starts again
	entryHeader
)

func (e entry) body() []float64 { return e[entryHeader:] }

func entrySize(rule graph.Rule, f tasks.Family) int {
	size := entryHeader
	for _, n := range shapeOf(f).Sizes(rule) {
		size += n
	}
	return size
}

// entry returns one of a lane's entries.
func (s *shard) entry(lane, k, depth int) entry {
	size := len(s.pool) / (s.size * depth)
	return s.pool[(lane*depth+k)*size:][:size]
}

// choose returns the entry that a lane of the shard takes in this meta-step, and its number.
func (m *run) choose(s *shard, lane int) (entry, int) {
	depth := m.options.depth()
	k := int(tasks.Key(m.options.Seed, choosing, uint64(m.Step), uint64(s.first+lane)) % uint64(depth))
	return s.entry(lane, k, depth), k
}

// restart puts a random member of the family at its start, with a zero state.
func (e entry) restart(f *family, o *Options, key uint64) {
	member := int(tasks.Key(key) % uint64(f.Members))
	horizon := o.Horizon
	for 2*horizon <= o.Longest && tasks.Key(key, uint64(horizon))%3 == 0 {
		horizon *= 2
	}

	clear(e)
	e[entryMember], e[entryHorizon] = float64(member), float64(horizon)
	start := f.shareOf(f.factor, member)
	copy(e.body(), start.Flat())

	if o.Nearer && f.goal != nil && tasks.Key(key, 1)%3 == 0 {
		left := math.Pow(0.01, float64(tasks.Key(key, 2)%100)/100)
		f.approach(start, member, e.body(), left)
	}
}

// An arrival is where an unroll has left one lane.
type arrival struct {
	loss  float64
	total float64 // of the entry's numbers, which shows if any is not finite
}

// age counts an unroll's steps, and restarts an entry that is too old, has failed or has nothing left to gain.
// It reports whether it has.
func (m *run) age(s *shard, lane int, e entry, a arrival, key uint64) (restarted bool, err error) {
	o, f := &m.options, m.training[s.family]
	if a.loss < -unroll.LossFloor && !m.rule.PlainLoss {
		return false, fault.Inputf(
			"%s has the loss %g, below its family's Floor of %g; set Floor to a lower bound of the losses", f.Name,
			a.loss+f.Floor, f.Floor)
	}

	e[entryAge] += float64(o.Unroll)
	goesOn := math.Abs(a.loss) > unroll.LossFloor && num.Finite(a.loss+a.total)
	if goesOn && e[entryAge]+float64(o.Unroll) <= e[entryHorizon] {
		return false, nil
	}

	e.restart(f, o, tasks.Key(o.Seed, restarting, key, uint64(s.first+lane)))
	return true, nil
}

// observe is the observation stage. It runs the untrained optimizer over one horizon, and fills the pool with the runs
// as they stand at ages spread over it, so that every meta-step sees young and old ones. It is always on the CPU.
func (m *run) observe() error {
	err := m.cpu.spread(len(m.shards), func(w *worker, i int) error { return w.observe(m.shards[i]) })
	for _, w := range m.cpu.workers {
		clear(w.unrolls) // no later stage has a use for these graphs
	}
	return err
}

func (w *worker) observe(s *shard) error {
	m, o := w.run, &w.run.options
	depth, rounds := o.depth(), o.Horizon/o.Unroll
	if o.NoPool {
		rounds = 1
	}

	running := make([]entry, s.size)
	offsets := make([]int, s.size) // so that the lanes' ages differ
	for lane := range running {
		key := tasks.Key(o.Seed, observing, uint64(s.first+lane))
		running[lane] = slices.Clone(s.entry(lane, 0, depth))
		running[lane].restart(m.training[s.family], o, key)
		offsets[lane] = int(key % uint64(rounds))
	}

	for round := range rounds {
		for lane, e := range running {
			for k := range depth {
				if round == (k*rounds+offsets[lane])/depth {
					copy(s.entry(lane, k, depth), e)
				}
			}
		}
		if round == rounds-1 {
			break
		}

		key := tasks.Key(observing, uint64(round))
		if _, err := w.advance(s, running, m.draw(observing, round), true, key); err != nil {
			return err
		}
	}
	return nil
}
