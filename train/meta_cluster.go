package train

import (
	"context"
	"slices"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/work"
)

// A Cluster is a group of processes that meta-train together, such as the ranks of an MPI job.
// [Meta] calls its methods from the goroutine that called Meta, and only rank 0 writes files.
type Cluster interface {
	// Rank numbers this process, from 0 to Size()-1.
	Rank() int
	Size() int

	// Share completes data, which is one part for each rank, in order, of the given lengths. Every
	// rank calls it with its own part filled in, and has all the others when it returns.
	Share(data []float64, lengths []int)
}

// alone is the cluster of one process.
type alone struct{}

func (alone) Rank() int              { return 0 }
func (alone) Size() int              { return 1 }
func (alone) Share([]float64, []int) {}

// spread does this rank's share of n jobs, on all its threads.
func (m *metaRun) spread(n int, job func(w *worker, i int) error) error {
	from, to := part(m.options.Cluster.Rank(), m.options.Cluster.Size(), n)
	threads := work.Threads(to - from)
	for len(m.workers) < threads {
		m.workers = append(m.workers, &worker{run: m, unrolls: map[unrollShape]*graph.Unroll{}})
	}
	// A meta-step is never cut short, so that a checkpoint always holds whole ones.
	return work.EachOn(context.Background(), threads, to-from, func(t, i int) error { return job(m.workers[t], from+i) })
}

// share gives every rank the results of the n jobs that spread divided, which lie in data one after another.
func (m *metaRun) share(data []float64, n int, length func(i int) int) {
	lengths := make([]int, m.options.Cluster.Size())
	for rank := range lengths {
		from, to := part(rank, len(lengths), n)
		for i := from; i < to; i++ {
			lengths[rank] += length(i)
		}
	}
	m.options.Cluster.Share(data, lengths)
}

// agree makes all ranks stop, or save, if any wants to. Signals and clocks differ between them.
func (m *metaRun) agree(stop, save bool) (allStop, allSave bool) {
	const saving, stopping = 1, 2
	votes := make([]float64, m.options.Cluster.Size())
	if mine := &votes[m.options.Cluster.Rank()]; stop {
		*mine = stopping
	} else if save {
		*mine = saving
	}
	m.share(votes, len(votes), func(int) int { return 1 })
	strongest := slices.Max(votes)
	return strongest == stopping, strongest == saving
}
