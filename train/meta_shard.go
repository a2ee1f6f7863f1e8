package train

import (
	"math"
	"sync"

	"github.com/spdopt/spdopt/tasks"
)

// A shard is a few of a meta-step's problems, of one family, that are unrolled together. It has its own
// part of the experience pool, so nothing but its report leaves the process that runs it.
type shard struct {
	family      int
	first, size int       // its lanes: the places of its problems among the m of a meta-step
	pool        []float64 // some entries for each lane
	report      report
}

// A report is a shard's objective, the norm of its gradient, and the gradient.
type report []float64

func (r report) objective() float64  { return r[0] }
func (r report) norm() float64       { return r[1] }
func (r report) gradient() []float64 { return r[2:] }
func (r report) finite() bool        { return math.Abs(r[0])+r[1] < math.MaxFloat64 }

// shardSize is the most problems in a shard: as many as keep an op's operands in cache, while leaving work
// for several threads. It must not depend on the machine, because it fixes the order of the sums.
func shardSize(d, m int) int {
	least := 4
	if d < 12 { // the machine's cost for each node outweighs the arithmetic of a smaller shard
		least = 2
	}
	return max(1, min(8192/(d*d), 64, m/least))
}

// cutShards divides the problems among the families, and each family's into shards of nearly equal size.
func (m *metaRun) cutShards() {
	o, poolSize := m.options, 0
	for k, f := range m.families {
		from, to := part(k, len(m.families), o.Problems)
		most := shardSize(f.Dim, o.Problems)
		count := (to - from + most - 1) / most
		for i := range count {
			first, end := part(i, count, to-from)
			m.shards = append(m.shards, &shard{family: k, first: from + first, size: end - first})
		}
		poolSize += (to - from) * o.depth() * entrySize(m.rule, f)
	}
	m.pool, m.reports = make([]float64, poolSize), make([]float64, len(m.shards)*(2+len(m.weights)))
	pool, reports := m.pool, m.reports
	for _, s := range m.shards {
		n := s.size * o.depth() * entrySize(m.rule, m.families[s.family])
		s.pool, pool = pool[:n], pool[n:]
		s.report, reports = reports[:2+len(m.weights)], reports[2+len(m.weights):]
	}
}

// part returns the range of the i-th of n nearly equal parts of a total.
func part(i, n, total int) (from, to int) { return i * total / n, (i + 1) * total / n }

// Every random choice is keyed by the seed, one of these, and its place in the run; never by its worker.
const (
	observing uint64 = iota + 1
	learning
	choosing
	restarting
	validating
)

// miniBatches has, for each family, the losses of each inner step of one unroll. They are drawn by the
// first shard to need them.
type miniBatches [][]func() drawn

// drawn is a family's losses on some of its data: the sample if it has those, or else the function.
type drawn struct {
	losses pointLosses
	sample tasks.Sample

	atGoals *sync.Map // of the sample, by member
}

// draw gives the mini-batch of a key, or with no key all the data.
func (c *trainingFamily) draw(key *uint64) drawn {
	if c.inGraph {
		return drawn{sample: c.Sample(key), atGoals: new(sync.Map)}
	}
	return drawn{losses: lossesOf(c.Family, key)}
}

func (m *metaRun) draw(stage uint64, step int) miniBatches {
	batches := make(miniBatches, len(m.families))
	for k := range batches {
		batches[k] = make([]func() drawn, m.options.Unroll+1)
		for t := range batches[k] {
			batches[k][t] = sync.OnceValue(func() drawn {
				return m.training[k].draw(new(tasks.Key(m.options.Seed, stage, uint64(step), uint64(t))))
			})
		}
	}
	return batches
}
