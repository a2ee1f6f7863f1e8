package meta

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spdopt/spdopt/internal/device"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

// A Cluster is train.Cluster.
type Cluster interface {
	Rank() int
	Size() int
	Share(data []float64, lengths []int)
}

// alone is the cluster of one process.
type alone struct{}

func (alone) Rank() int              { return 0 }
func (alone) Size() int              { return 1 }
func (alone) Share([]float64, []int) {}

// own returns the range of this rank's share of n jobs.
func (m *run) own(n int) (from, to int) {
	return part(m.options.Cluster.Rank(), m.options.Cluster.Size(), n)
}

// share gives every rank the results of n jobs, which lie in data one after another.
func (m *run) share(data []float64, n int, length func(i int) int) {
	lengths := make([]int, m.options.Cluster.Size())
	for rank := range lengths {
		from, to := part(rank, len(lengths), n)
		for i := from; i < to; i++ {
			lengths[rank] += length(i)
		}
	}
	m.options.Cluster.Share(data, lengths)
}

// shareEqually is share for results of one length.
func (m *run) shareEqually(data []float64, n int) {
	m.share(data, n, func(int) int { return len(data) / n })
}

// poll returns the numbers that each rank gives, rank after rank.
func (m *run) poll(mine ...float64) []float64 {
	c := m.options.Cluster
	all := make([]float64, c.Size()*len(mine))
	copy(all[c.Rank()*len(mine):], mine)
	m.shareEqually(all, c.Size())
	return all
}

// agree makes all ranks stop, or save, if any wants to. Signals and clocks differ between them.
func (m *run) agree(stop, save bool) (allStop, allSave bool) {
	const saving, stopping = 1, 2
	vote := 0.0
	if stop {
		vote = stopping
	} else if save {
		vote = saving
	}

	strongest := slices.Max(m.poll(vote))
	return strongest == stopping, strongest == saving
}

// digest is a number that stands for a text.
func digest(text string) float64 {
	sum := sha256.Sum256([]byte(text))
	return float64(binary.LittleEndian.Uint64(sum[:]) >> 11)
}

// placeOnMachine counts the ranks before this one on its machine, so that each can take a GPU of its own.
func (m *run) placeOnMachine(name device.Name) (place int) {
	if !name.GPU {
		return 0
	}

	host, _ := os.Hostname() // without one, all ranks count as on one machine
	for _, other := range m.poll(digest(host))[:m.options.Cluster.Rank()] {
		if other == digest(host) {
			place++
		}
	}
	return place
}

// compareRanks refuses a cluster whose processes would not compute the same thing.
func (m *run) compareRanks() error {
	o := &m.options
	if o.Cluster.Size() == 1 {
		return nil
	}

	name, _ := device.Parse(o.Device) // a wrong one is refused next
	facts := maps.Clone(m.settings)
	facts["kernel path (set SPDOPT_KERNEL to one that all run)"] = batch.Kernel()
	facts["kind of device"] = fmt.Sprint(name.GPU)
	facts["meta-steps"] = fmt.Sprint(o.Iters)
	facts["validation"] = fmt.Sprint(o.NoValidation, len(o.Validation))
	facts["checkpoint (every rank must see its folder)"] = fmt.Sprint(o.Checkpoint != "", m.Step)

	names := slices.Sorted(maps.Keys(facts))
	mine := make([]float64, len(names))
	for i, name := range names {
		mine[i] = digest(facts[name])
	}

	all := m.poll(mine...)
	for i, theirs := range all {
		if theirs != all[i%len(names)] {
			return fault.Inputf("rank %d and rank 0 differ in their %s", i/len(names), names[i%len(names)])
		}
	}
	return nil
}
