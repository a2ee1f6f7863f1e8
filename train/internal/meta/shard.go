package meta

import (
	"math"

	"github.com/spdopt/spdopt/internal/num"
)

// A shard is a few of a meta-step's problems, of one family, that are unrolled together. It has its own part of the
// experience pool, so nothing but its report leaves the process that runs it.
type shard struct {
	family      int
	first, size int       // its lanes: the places of its problems among the m of a meta-step
	pool        []float64 // some entries for each lane

	// Its report of the last meta-step. The gradient is zero if the summary is not finite.
	summary, gradient []float64
}

// reports has those of all the shards.
type reports struct{ summaries, gradients []float64 }

// The entries of a summary.
const (
	reportObjective = iota
	reportNorm      // of the gradient
	summarySize
)

func (s *shard) finite() bool {
	return num.Finite(math.Abs(s.summary[reportObjective]) + s.summary[reportNorm])
}

// shardEntries is the size of a shard's stack of small matrices, such that an op's operands stay in cache.
const shardEntries = 8192

// shardSize is the most problems in a shard, which leaves work for several threads. It must not depend on the machine,
// because it fixes the order of the sums.
func shardSize(d, m int) int {
	leastShards := 4
	if d < 12 { // the machine's cost for each node outweighs the arithmetic of a smaller shard
		leastShards = 2
	}
	return max(1, min(shardEntries/(d*d), 64, m/leastShards))
}

// cutShards divides the problems among the families, and each family's into shards of nearly equal size.
func (m *run) cutShards() {
	o := m.options
	for k, f := range m.families {
		from, to := part(k, len(m.families), o.Problems)
		most := shardSize(f.Dim, o.Problems)
		count := (to - from + most - 1) / most
		for i := range count {
			first, end := part(i, count, to-from)
			m.shards = append(m.shards, &shard{family: k, first: from + first, size: end - first})
		}
	}

	ends := []int{0}
	for i, s := range m.shards {
		ends = append(ends, ends[i]+s.size*o.depth()*entrySize(m.rule, m.families[s.family]))
	}

	n, weights := len(m.shards), len(m.weights)
	m.pool = make([]float64, ends[n])
	m.reports = reports{make([]float64, n*summarySize), make([]float64, n*weights)}
	for i, s := range m.shards {
		s.pool = m.pool[ends[i]:ends[i+1]]
		s.summary = m.reports.summaries[i*summarySize:][:summarySize]
		s.gradient = m.reports.gradients[i*weights:][:weights]
	}
}

// part returns the range of the i-th of n nearly equal parts of a total.
func part(i, n, total int) (from, to int) { return i * total / n, (i + 1) * total / n }
