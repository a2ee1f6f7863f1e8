package meta

import (
	"sync"

	"github.com/spdopt/spdopt/tasks"
)

// Every random choice is keyed by the seed, one of these, and its place in the run; never by its worker.
const (
	observing uint64 = iota + 1
	learning
	choosing
	restarting
	validating
	rivalling
)

// A miniBatch is drawn by the first shard to need it.
type miniBatch struct {
	sample  func() tasks.Sample
	atGoals sync.Map // of *atGoal, by member
}

// draw returns, for each family, the mini-batch of each step of one unroll.
func (m *run) draw(stage uint64, step int) [][]*miniBatch {
	batches := make([][]*miniBatch, len(m.families))
	for k, f := range m.families {
		for t := range m.options.Unroll + 1 {
			key := tasks.Key(m.options.Seed, stage, uint64(step), uint64(t))
			sample := sync.OnceValue(func() tasks.Sample { return f.Sample(key) })
			batches[k] = append(batches[k], &miniBatch{sample: sample})
		}
	}
	return batches
}
