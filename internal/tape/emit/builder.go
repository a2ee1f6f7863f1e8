// Package emit writes the instructions of a tape from formulas on matrices.
//
// A [Matrix] is a strided view times a number, so transposes, blocks and scales cost no instruction. The same formula
// on the same operands is written once, so a backward pass may simply ask again for what the forward pass found. A
// tape's time goes by its levels, so sums are trees, and are folded into the instructions that make their terms.
//
// The functions panic with an error when shapes do not fit, as those of package alg do.
package emit

import (
	"fmt"
	"math"
	"slices"

	"github.com/spdopt/spdopt/internal/tape"
)

// A Builder collects the instructions for one problem.
type Builder struct {
	program tape.Program
	ready   []int // for each buffer, the level from which it can be read
	known   map[tape.Instruction]tape.View
	once    map[any][]Matrix
	stores  []tape.Instruction

	one     tape.View
	numbers map[uint64]tape.View // by their bits
	tables  map[int][]float64    // by buffer
	feeds   map[int]func([]float64)
}

// New returns a builder with no instructions.
func New() *Builder {
	b := &Builder{
		known:   map[tape.Instruction]tape.View{},
		once:    map[any][]Matrix{},
		numbers: map[uint64]tape.View{},
		tables:  map[int][]float64{},
		feeds:   map[int]func([]float64){},
	}
	b.one = b.number(1)
	return b
}

func (b *Builder) buffer(buffer tape.Buffer, rows, cols int) Matrix {
	buffer.Size = rows * cols
	b.program.Buffers = append(b.program.Buffers, buffer)
	b.ready = append(b.ready, 0)

	whole := tape.View{Buffer: len(b.ready) - 1, Row: cols, Col: 1}
	return Matrix{b: b, scale: 1}.viewing(whole, rows, cols)
}

// In is a matrix at a place in the Shared or Own space. Ask for each part of that memory once, as the order of reads
// and writes is kept only within one such matrix.
func (b *Builder) In(space tape.Space, at, rows, cols int) Matrix {
	return b.buffer(tape.Buffer{Space: space, At: at}, rows, cols)
}

// Table is a constant matrix. The same memory is held once, however often it is asked for.
func (b *Builder) Table(data []float64, rows, cols int) Matrix {
	type place struct {
		first *float64
		size  int
	}
	return b.Once(place{&data[0], rows * cols}, func() []Matrix {
		m := b.In(tape.Shared, 0, rows, cols)
		b.tables[m.view.Buffer] = data[:rows*cols]
		return []Matrix{m}
	})[0].Reshape(rows, cols)
}

// Feed is a matrix that the host fills in before each run, the same for all the problems.
func (b *Builder) Feed(rows, cols int, fill func(dst []float64)) Matrix {
	m := b.In(tape.Shared, 0, rows, cols)
	b.feeds[m.view.Buffer] = fill
	return m
}

// Number is a constant of one entry.
func (b *Builder) Number(x float64) Matrix {
	return Matrix{b: b, view: b.one, Rows: 1, Cols: 1, scale: x}
}

func (b *Builder) number(x float64) tape.View {
	bits := math.Float64bits(x)
	if _, ok := b.numbers[bits]; !ok {
		b.numbers[bits] = b.Table([]float64{x}, 1, 1).view
	}
	return b.numbers[bits]
}

// Count is the column 0, 1, …, n−1.
func (b *Builder) Count(n int) Matrix {
	type count int
	return b.Once(count(n), func() []Matrix {
		data := make([]float64, n)
		for i := range data {
			data[i] = float64(i)
		}
		return []Matrix{b.Table(data, n, 1)}
	})[0]
}

// Identity is I.
func (b *Builder) Identity(d int) Matrix { return Equal(b.Count(d), b.Count(d).T()) }

// Once returns what build returned when it was first called for this key.
func (b *Builder) Once(key any, build func() []Matrix) []Matrix {
	if _, ok := b.once[key]; !ok {
		b.once[key] = build()
	}
	return b.once[key]
}

// emit gives an instruction a new buffer for its result, unless the same has been written before.
func (b *Builder) emit(in tape.Instruction) Matrix {
	out := in.Writes()
	if view, ok := b.known[in]; ok {
		return Matrix{b: b, scale: 1}.viewing(view, out.Rows, out.Cols)
	}

	result := b.buffer(tape.Buffer{Space: tape.Scratch}, out.Rows, out.Cols)
	b.known[in] = result.view
	in.Out = result.view
	b.add(in)
	return result
}

func (b *Builder) add(in tape.Instruction) {
	for _, r := range in.Reads() {
		b.ready[in.Out.Buffer] = max(b.ready[in.Out.Buffer], b.ready[r.Buffer]+1)
	}
	b.program.Instructions = append(b.program.Instructions, in)
}

// Store writes the sum of one or two terms to dst, a part of a matrix in the Own space. All the stores of a program
// take effect at its end, so every formula reads what was there before.
func (b *Builder) Store(dst Matrix, terms ...Matrix) {
	terms = slices.Clone(terms)
	for i, x := range terms {
		terms[i] = b.settled(x).Repeat(dst.Rows, dst.Cols)
	}

	in := combination(terms...)
	in.Out = dst.view
	b.stores = append(b.stores, in)
}

// StoreRow is Store into the row of dst that has the given number.
func (b *Builder) StoreRow(dst, number, row Matrix) {
	mustFit(row.Rows == 1 && row.Cols == dst.Cols && number.Size() == 1, "store row", dst, number, row)
	b.stores = append(b.stores, tape.Instruction{
		Op: tape.Scatter, Rows: 1, Cols: dst.Cols, Inner: dst.Rows,
		Out: dst.view, A: b.settled(row).plain(), B: b.settled(number).plain(),
	})
}

// settled is x in memory that no store can change.
func (b *Builder) settled(x Matrix) Matrix {
	if b.program.Buffers[x.view.Buffer].Space == tape.Own {
		return b.emit(combination(x))
	}
	return x
}

// When makes the program pass over each problem in which this entry of the Own space is 0.
func (b *Builder) When(flag Matrix) { b.program.When = &flag.view }

func mustFit(ok bool, name string, operands ...Matrix) {
	if ok {
		return
	}
	var shapes [][2]int
	for _, x := range operands {
		shapes = append(shapes, [2]int{x.Rows, x.Cols})
	}
	panic(fmt.Errorf("%s: shapes %v do not fit", name, shapes))
}
