package train

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spdopt/spdopt/graph"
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
	threads := min(runtime.GOMAXPROCS(0), to-from)
	for len(m.workers) < threads {
		m.workers = append(m.workers, &worker{run: m, unrolls: map[unrollShape]*graph.Unroll{}})
	}
	var taken atomic.Int64
	errs := make([]error, threads)
	work := func(t int) {
		for errs[t] == nil {
			i := from + int(taken.Add(1)) - 1
			if i >= to {
				return
			}
			errs[t] = job(m.workers[t], i)
		}
	}
	var others sync.WaitGroup
	for t := 1; t < threads; t++ {
		others.Go(func() { work(t) })
	}
	if threads > 0 {
		work(0)
	}
	others.Wait()
	return cmp.Or(errs...)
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
