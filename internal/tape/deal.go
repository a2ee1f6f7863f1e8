package tape

import (
	"cmp"
	"math"
	"slices"
)

// A task is 32 words, one for each lane of the warp that fetches it. These are their places.
const (
	wordOp    = 0
	wordWaits = 1 // the barriers to pass before it
	wordRows  = 2
	wordCols  = 3
	wordInner = 4
	wordAlpha = 5 // two words, the low one first
	wordBeta  = 7
	wordOut   = 9 // four words: the space, the place in it, and the two strides
	wordA     = 13
	wordB     = 17
	wordC     = 21

	taskWords = 32
)

// The sides of a product's tiles, and the entries in a task of any other op.
const (
	smallTile, largeTile     = 16, 32
	leastEntries, maxEntries = 128, 4096
)

// deal hands out each level's tasks, the dearest first, to and fro among the warps.
func (p *Plan) deal(levels [][]Instruction) {
	warps := p.Team.Blocks * p.Team.Warps
	lists := make([][]int32, warps)
	reached := make([]int, warps) // the level of each warp's last task

	for level, instructions := range levels {
		tasks := cut(instructions, warps)
		slices.SortStableFunc(tasks, func(a, b Instruction) int { return cmp.Compare(b.work(), a.work()) })

		for i, task := range tasks {
			w := i % warps
			if i/warps%2 == 1 {
				w = warps - 1 - w
			}
			lists[w] = append(lists[w], p.encode(task, level-reached[w])...)
			reached[w] = level
			p.Work += task.work()
		}
	}

	for w, list := range lists {
		end := [taskWords]int32{wordOp: int32(done), wordWaits: int32(len(levels) - reached[w])}
		p.Starts = append(p.Starts, int32(len(p.Words)/taskWords))
		p.Words = append(append(p.Words, list...), end[:]...)
	}
	p.Words = append(p.Words, make([]int32, taskWords)...) // the last warp fetches one task ahead
}

// cut makes a level's tasks as large as still gives most warps one.
func cut(level []Instruction, warps int) (tasks []Instruction) {
	largeTiles, entries := 0, 0
	for _, in := range level {
		if in.Op == Product {
			largeTiles += ceiling(in.Rows, largeTile) * ceiling(in.Cols, largeTile)
		} else {
			entries += in.Rows * in.Cols
		}
	}

	side := smallTile
	if largeTiles >= warps {
		side = largeTile
	}
	share := min(max(ceiling(entries/warps, leastEntries), 1)*leastEntries, maxEntries)

	for _, in := range level {
		rows, cols := in.Rows, in.Cols
		switch {
		case in.Op == Product:
			rows, cols = side, side
		case in.Op == Norm:
			rows = 32 // one for each lane
		case in.Op >= Gather:
			rows, cols = ceiling(share, in.Cols), 2*share
		}

		for i := 0; i < in.Rows; i += rows {
			for j := 0; j < in.Cols; j += cols {
				tasks = append(tasks, in.tile(i, j, rows, cols))
			}
		}
	}
	return tasks
}

func ceiling(a, b int) int { return (a + b - 1) / b }

// tile is the part of an instruction that begins at entry (i, j), and is at most rows × cols.
func (in Instruction) tile(i, j, rows, cols int) Instruction {
	t := in
	t.Rows, t.Cols = min(rows, in.Rows-i), min(cols, in.Cols-j)
	t.Out, t.C = in.Out.From(i, j), in.C.From(i, j)
	t.A, t.B = in.A.From(i, j), in.B.From(i, j)

	switch in.Op {
	case Product:
		t.A, t.B = in.A.From(i, 0), in.B.From(0, j)
	case Gather:
		t.A, t.B = in.A.From(0, j), in.B.From(i, 0)
	case Scatter:
		t.Out, t.B = in.Out.From(0, j), in.B.From(i, 0)
	}
	return t
}

func (p *Plan) encode(in Instruction, waits int) []int32 {
	words := [taskWords]int32{
		wordOp:    int32(in.Op),
		wordWaits: int32(waits),
		wordRows:  int32(in.Rows),
		wordCols:  int32(in.Cols),
		wordInner: int32(in.Inner),
	}
	number := func(at int, x float64) {
		bits := math.Float64bits(x)
		words[at], words[at+1] = int32(bits), int32(bits>>32)
	}
	view := func(at int, v View) {
		b := p.buffers[v.Buffer]
		copy(words[at:], []int32{int32(b.Space), int32(b.At + v.At), int32(v.Row), int32(v.Col)})
	}

	number(wordAlpha, in.Alpha)
	number(wordBeta, in.Beta)
	view(wordOut, in.Out)
	view(wordA, in.A)
	view(wordB, in.B)
	view(wordC, in.C)
	return words[:]
}
