package meta

import (
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/tasks"
)

// widenPool brings the pool of a checkpoint of format 1 or 2 to today's layout. What those lack begins at zero, as a
// new entry's state does. It leaves a pool of any other size to be refused.
func (m *run) widenPool(f *archive.File) {
	old := f.Arrays["pool"].Data

	var pool []float64
	for _, s := range m.shards {
		parts := m.oldParts(m.families[s.family])
		for range s.size * m.options.depth() {
			for _, p := range parts {
				switch {
				case !p.saved:
					pool = append(pool, make([]float64, p.size)...)
				case len(old) < p.size:
					return
				default:
					pool, old = append(pool, old[:p.size]...), old[p.size:]
				}
			}
		}
	}

	if len(old) == 0 {
		f.Put("pool", pool)
	}
}

type oldPart struct {
	size  int
	saved bool
}

// oldParts lists the parts of an entry. Old files have no guard, which comes last, and a frame-only rule had no result.
func (m *run) oldParts(f tasks.Family) []oldPart {
	bare := m.rule
	bare.Guarded = false
	if bare.Vector != nil {
		vector := *bare.Vector
		vector.Guarded, bare.Vector = false, &vector
	}
	saved := len(shapeOf(f).Sizes(bare))

	result := -1
	if m.start.Architecture().FrameOnly {
		result = 1 + min(f.Vector, 1) + len(bare.State(f.Dim))
	}

	parts := []oldPart{{entryHeader, true}}
	for i, size := range shapeOf(f).Sizes(m.rule) {
		parts = append(parts, oldPart{size, i < saved && i != result})
	}
	return parts
}
