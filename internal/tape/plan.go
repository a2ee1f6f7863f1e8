package tape

import "slices"

// A Plan is a program cut into tasks for a team, with a place for each buffer.
type Plan struct {
	Team    Team
	Scratch int // the float64s that each team needs
	Levels  int
	Work    float64 // of one problem, in entries touched or the like

	// Words has the tasks of each warp in turn, and Starts the number of each warp's first task.
	Words, Starts []int32

	// When is the place of the program's condition in the Own space, or −1.
	When int

	buffers []Buffer
}

// alignment is the float64s in one sector of a GPU's cache.
const alignment = 4

// Aligned rounds a size up, so that what follows it begins on a sector.
func Aligned(size int) int { return (size + alignment - 1) / alignment * alignment }

// NewPlan validates a program and lays it out.
func NewPlan(p Program, team Team) (*Plan, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}

	levels := p.levels()
	plan := &Plan{Team: team, Levels: len(levels), When: -1, buffers: slices.Clone(p.Buffers)}
	if p.When != nil {
		plan.When = p.Buffers[p.When.Buffer].At + p.When.At
	}

	if err := plan.placeScratch(levels); err != nil {
		return nil, err
	}
	plan.deal(levels)
	return plan, nil
}

// levels puts each instruction in the first level after those that write what it reads, or read what it writes.
// The instructions of one level can then run in any order.
func (p Program) levels() (levels [][]Instruction) {
	readable := make([]int, len(p.Buffers))
	writable := make([]int, len(p.Buffers))

	for _, in := range p.Instructions {
		out, reads := in.Out.Buffer, in.Reads()
		level := writable[out]
		for _, r := range reads {
			level = max(level, readable[r.Buffer])
		}

		readable[out] = max(readable[out], level+1)
		for _, r := range reads {
			writable[r.Buffer] = max(writable[r.Buffer], level+1)
		}

		if level == len(levels) {
			levels = append(levels, nil)
		}
		levels[level] = append(levels[level], in)
	}
	return levels
}

// placeScratch gives each scratch buffer the place of a spent one of its size, which is still in cache, or else a new
// one.
func (p *Plan) placeScratch(levels [][]Instruction) error {
	born, spent := lifetimes(p.buffers, levels)
	free := map[int][]int{}

	for level := range levels {
		for _, i := range born[level] {
			b := &p.buffers[i]
			size := Aligned(b.Size)
			if last := len(free[size]) - 1; last >= 0 {
				b.At = free[size][last]
				free[size] = free[size][:last]
				continue
			}

			if size > maxPlace-p.Scratch {
				return ErrTooLarge
			}
			b.At = p.Scratch
			p.Scratch += size
		}

		for _, i := range spent[level] {
			size := Aligned(p.buffers[i].Size)
			free[size] = append(free[size], p.buffers[i].At)
		}
	}
	return nil
}

// lifetimes lists for each level the scratch buffers that it is the first to touch, and the last.
func lifetimes(buffers []Buffer, levels [][]Instruction) (born, spent [][]int) {
	born = make([][]int, len(levels))
	spent = make([][]int, len(levels))
	last := slices.Repeat([]int{-1}, len(buffers))

	for level, instructions := range levels {
		for _, in := range instructions {
			for _, r := range append(in.Reads(), in.Writes()) {
				if buffers[r.Buffer].Space != Scratch {
					continue
				}
				if last[r.Buffer] < 0 {
					born[level] = append(born[level], r.Buffer)
				}
				last[r.Buffer] = level
			}
		}
	}

	for buffer, level := range last {
		if level >= 0 {
			spent[level] = append(spent[level], buffer)
		}
	}
	return born, spent
}
