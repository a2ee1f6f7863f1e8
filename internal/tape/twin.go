package tape

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
)

// A Twin is a slow [Device] in plain Go, and the specification of the kernel. It reads the very words that a GPU gets.
// Within each level it takes the warps in a random order, so a plan with a race gives results that vary with the Seed.
type Twin struct {
	Seed uint64

	mutex  sync.Mutex
	blocks map[Address][]float64
	last   Address
}

// Name implements [Device].
func (*Twin) Name() string { return "the twin in Go" }

// Processors implements [Device].
func (*Twin) Processors() int { return 8 }

// Room implements [Device].
func (*Twin) Room() (float64, error) { return 4 << 30, nil }

// Allocate implements [Device]. It fills the memory with NaN, so that reading it too early shows.
func (t *Twin) Allocate(n int) (Address, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()

	if t.blocks == nil {
		t.blocks = map[Address][]float64{}
	}
	at := t.last.Plus(1)
	t.blocks[at] = slices.Repeat([]float64{math.NaN()}, n)
	t.last = at.Plus(n)
	return at, nil
}

// Free implements [Device].
func (t *Twin) Free(at Address) error {
	t.mutex.Lock()
	defer t.mutex.Unlock()

	if _, ok := t.blocks[at]; !ok {
		return errOutside
	}
	delete(t.blocks, at)
	return nil
}

var errOutside = errors.New("the address is outside the twin's memory")

// from returns the rest of the allocation that an address is in, or nothing.
func (t *Twin) from(at Address) []float64 {
	t.mutex.Lock()
	defer t.mutex.Unlock()

	for first, block := range t.blocks {
		if first <= at && at < first.Plus(len(block)) {
			return block[(at-first)/8:]
		}
	}
	return nil
}

// Write implements [Device].
func (t *Twin) Write(to Address, data []float64) error {
	if copy(t.from(to), data) < len(data) {
		return errOutside
	}
	return nil
}

// Read implements [Device].
func (t *Twin) Read(data []float64, from Address) error {
	if copy(data, t.from(from)) < len(data) {
		return errOutside
	}
	return nil
}

// Load implements [Device].
func (t *Twin) Load(p *Plan) (Loaded, error) { return twinPlan{t, p}, nil }

type twinPlan struct {
	twin *Twin
	plan *Plan
}

func (twinPlan) Teams() int   { return 1 }
func (twinPlan) Close() error { return nil }

func (l twinPlan) Run(at Launch) error {
	random := rand.New(rand.NewPCG(l.twin.Seed, 0))
	spaces := [][]float64{Shared: l.twin.from(at.Shared), Scratch: l.twin.from(at.Scratch)}

	for k := range at.Problems {
		spaces[Own] = l.twin.from(at.Own.Plus(k * at.Stride))
		if l.plan.When < 0 || spaces[Own][l.plan.When] != 0 {
			l.interpret(spaces, random)
		}
	}
	return nil
}

// interpret runs the plan on one problem.
func (l twinPlan) interpret(spaces [][]float64, random *rand.Rand) {
	next := slices.Clone(l.plan.Starts)
	reached := make([]int, len(next))

	for level := range l.plan.Levels {
		for _, w := range random.Perm(len(next)) {
			for {
				words := l.plan.Words[int(next[w])*taskWords:]
				if Op(words[wordOp]) == done || reached[w]+int(words[wordWaits]) > level {
					break
				}
				decode(words, spaces).perform()
				next[w]++
				reached[w] = level
			}
		}
	}
}
