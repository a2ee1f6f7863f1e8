package emit

import (
	"maps"
	"slices"

	"github.com/spdopt/spdopt/internal/tape"
)

// A Program is a finished tape, with its part of the Shared space: the constants, and then what is fed.
type Program struct {
	tape.Program

	Constants        []float64
	ConstantsAt      int
	FeedAt, FeedSize int

	feeds []feed
}

type feed struct {
	from, size int
	fill       func([]float64)
}

// End is the first place in the Shared space after the program's part.
func (p *Program) End() int { return p.FeedAt + p.FeedSize }

// Feed fills in the FeedSize numbers that go to FeedAt before a run.
func (p *Program) Feed(dst []float64) {
	for _, f := range p.feeds {
		f.fill(dst[f.from:][:f.size])
	}
}

// Finish returns what the stores need. Its part of the Shared space begins at the given place.
func (b *Builder) Finish(at int) *Program {
	p := &Program{Program: b.program, ConstantsAt: at}
	p.Instructions = needed(p.Program, append(p.Instructions, b.stores...))
	p.Instructions = needed(p.Program, fold(p.Program))

	read := readers(p.Program)
	for _, i := range slices.Sorted(maps.Keys(b.tables)) {
		if read[i] > 0 {
			p.Buffers[i].At = at + len(p.Constants)
			p.Constants = append(p.Constants, b.tables[i]...)
		}
	}

	p.FeedAt = tape.Aligned(at + len(p.Constants))
	for _, i := range slices.Sorted(maps.Keys(b.feeds)) {
		if read[i] > 0 {
			p.Buffers[i].At = p.End()
			p.feeds = append(p.feeds, feed{p.FeedSize, p.Buffers[i].Size, b.feeds[i]})
			p.FeedSize += tape.Aligned(p.Buffers[i].Size)
		}
	}
	return p
}

// needed drops the instructions whose results reach no store.
func needed(p tape.Program, all []tape.Instruction) (kept []tape.Instruction) {
	live := make([]bool, len(p.Buffers))
	for _, in := range slices.Backward(all) {
		if p.Buffers[in.Out.Buffer].Space == tape.Scratch && !live[in.Out.Buffer] {
			continue
		}
		for _, r := range in.Reads() {
			live[r.Buffer] = true
		}
		kept = append(kept, in)
	}
	slices.Reverse(kept)
	return kept
}

// readers counts the reads of each buffer.
func readers(p tape.Program) []int {
	count := make([]int, len(p.Buffers))
	for _, in := range p.Instructions {
		for _, r := range in.Reads() {
			count[r.Buffer]++
		}
	}
	return count
}

// fold lets each copy αx + βy do the work of the instruction that makes x or y for it alone. That saves a level and a
// pass over memory. Stores are left alone, since an earlier store may change what that instruction reads.
func fold(p tape.Program) []tape.Instruction {
	all := slices.Clone(p.Instructions)
	read := readers(p)
	makers := make([][]tape.Instruction, len(p.Buffers))
	ready := make([]int, len(p.Buffers))

	for i, in := range all {
		if in.Op == tape.Copy && p.Buffers[in.Out.Buffer].Space == tape.Scratch {
			for _, form := range laterFirst(in, ready) {
				from := form.A.Buffer
				if read[from] != 1 || len(makers[from]) != 1 {
					continue
				}
				if merged, ok := merge(makers[from][0], form); ok {
					all[i] = merged
					break
				}
			}
		}

		out := all[i].Out.Buffer
		makers[out] = append(makers[out], all[i])
		for _, r := range all[i].Reads() {
			ready[out] = max(ready[out], ready[r.Buffer]+1)
		}
	}
	return all
}

// laterFirst lists the ways to write a copy, with each of its terms as A.
func laterFirst(in tape.Instruction, ready []int) []tape.Instruction {
	if in.Beta == 0 {
		return []tape.Instruction{in}
	}

	swapped := in
	swapped.A, swapped.C = in.C, in.A
	swapped.Alpha, swapped.Beta = in.Beta, in.Alpha
	if ready[in.C.Buffer] > ready[in.A.Buffer] {
		return []tape.Instruction{swapped, in}
	}
	return []tape.Instruction{in, swapped}
}

// merge returns the one instruction that does the work of a copy and of the maker of its A, if there is one.
func merge(maker, copying tape.Instruction) (tape.Instruction, bool) {
	wanted := tape.Region{View: copying.A, Rows: copying.Rows, Cols: copying.Cols}
	if maker.Writes() != wanted {
		maker = transposed(maker)
	}
	if maker.Writes() != wanted || !maker.Op.Scales() || maker.Beta != 0 && copying.Beta != 0 {
		return copying, false
	}

	maker.Out = copying.Out
	maker.Alpha *= copying.Alpha
	maker.Beta *= copying.Alpha
	if copying.Beta != 0 {
		maker.C, maker.Beta = copying.C, copying.Beta
	}
	return maker, true
}

// transposed is an instruction that scales, written for the transpose of its result.
func transposed(in tape.Instruction) tape.Instruction {
	in.Rows, in.Cols = in.Cols, in.Rows
	in.Out, in.C = in.Out.T(), in.C.T()
	in.A, in.B = in.A.T(), in.B.T()
	if in.Op == tape.Product {
		in.A, in.B = in.B, in.A
	}
	return in
}
