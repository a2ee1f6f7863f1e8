package main

import (
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // avo is meant to read as assembly
	"github.com/mmcloughlin/avo/reg"
)

// panel multiplies a batch into a strip of C that is a few vectors wide, one tile of rows at a time.
func panel(g *gen) {
	widest := 3
	if g.wide() {
		widest = 4
	}
	p := g.gp(g.arg("p"))
	cols, done := g.gp(field(p, "layout_cols")), g.newLabel("done")
	for vectors := 1; vectors < widest; vectors++ {
		g.CMPQ(cols, Imm(uint64(vectors*g.lanes)))
		g.unless(g.JGT, func() {
			newStrip(g, p, vectors).emit()
			g.JMP(done)
		})
	}
	newStrip(g, p, widest).emit()
	g.place(done)
}

// A strip holds what its tiles share. Where the width is not a whole number of vectors, AVX-512
// masks the last one. Masked stores are slow in AVX2, so there the last vector moves back to
// overlap its neighbour, and only a strip of one vector is masked.
type strip struct {
	*gen
	vectors, tallest int
	mask             Op

	c, a, b, bLast         reg.Register // b points past its last row, and bLast to that row's last vector
	aCol, bRow             reg.Register // strides in bytes
	aRows                  grid
	rows                   reg.Register
	cRow, last, depth, add Mem
	cLeft                  Mem // where the batch loop's next matrices start
	aLeft                  Mem
	count, height, cols    Mem
	cStep, aStep, bStep    Mem
}

func newStrip(g *gen, p reg.Register, vectors int) *strip {
	s := &strip{gen: g, vectors: vectors, tallest: 6}
	if !g.wide() && vectors == 3 {
		s.tallest = 4
	} else if g.wide() && vectors < 4 || vectors == 1 {
		s.tallest = 8
	}
	get := func(name string) Mem { return field(p, "layout_"+name) }
	s.cols = g.local(g.gp(get("cols")))
	s.count = g.local(g.gp(get("n")))
	s.height = g.local(g.gp(get("rows")))
	s.cRow, s.cStep = g.local(g.bytes(get("cRow"))), g.local(g.bytes(get("cStep")))
	s.aStep, s.bStep = g.local(g.bytes(get("aStep"))), g.local(g.bytes(get("bStep")))
	add := g.GP64()
	g.MOVBQZX(get("add"), add)
	s.add = g.local(add)

	last := g.gp(s.cols)
	if g.wide() || vectors == 1 {
		g.SUBQ(Imm(uint64((vectors-1)*g.lanes)), last)
		s.mask = g.firstLanes(last)
		g.MOVQ(U32((vectors-1)*g.lanes), last)
	} else {
		g.SUBQ(Imm(uint64(g.lanes)), last)
	}
	s.last = g.local(g.bytes(last))

	s.aRows = g.grid(get("aRow"))
	s.aCol = g.bytes(get("aCol"))
	s.bRow = g.bytes(get("bRow"))
	depth := g.gp(get("inner"))
	g.IMULQ(s.bRow, depth)
	s.b = g.lea(at(g.pointer("b")).Idx(depth, 1))
	g.NEGQ(depth)
	s.depth = g.local(depth)
	s.cLeft, s.aLeft = g.local(g.pointer("c")), g.local(g.pointer("a"))
	return s
}

func (s *strip) emit() {
	s.repeat(func() {
		s.c = s.gp(s.cLeft)
		s.a = s.gp(s.aLeft)
		s.rows = s.gp(s.height)
		s.bLast = s.gp(s.last)
		s.ADDQ(s.b, s.bLast)
		s.tiles()
		for _, move := range [][2]Mem{{s.cStep, s.cLeft}, {s.aStep, s.aLeft}} {
			s.ADDQ(s.gp(move[0]), move[1])
		}
		s.ADDQ(s.bStep, s.b)
		s.DECQ(s.count)
	}, s.JNZ)
}

// tiles covers the rows with the tallest tile, but shares the last two tiles' rows evenly, since a
// short tile has too few sums in flight to keep the multipliers busy.
func (s *strip) tiles() {
	next, done := s.newLabel("rows"), s.newLabel("done")
	s.place(next)
	height := s.gp(s.rows)
	s.CMPQ(height, Imm(uint64(s.tallest)))
	s.unless(s.JLE, func() {
		s.INCQ(height)
		s.SHRQ(Imm(1), height)
	})
	for h := s.tallest; h > 0; h-- {
		s.CMPQ(height, Imm(uint64(h)))
		s.unless(s.JLT, func() {
			s.unrolled(s.vectors, func() { s.tile(h) })
			s.SUBQ(Imm(uint64(h)), s.rows)
			s.JZ(done)
			down := s.GP64()
			s.IMUL3Q(Imm(uint64(h)), s.aRows.stride, down)
			s.ADDQ(down, s.a)
			s.JMP(next)
		})
	}
	s.place(done)
}

// tile keeps height rows of C in registers for the whole of the inner dimension.
func (s *strip) tile(height int) {
	sums := make([]vec, height)
	for i := range sums {
		sums[i] = s.zero()
	}
	k, a := s.gp(s.depth), s.gp(s.a)
	column := s.aRows.rows(a, height)
	s.repeat(func() {
		b := s.load(s.row(at(s.b).Idx(k, 1), at(s.bLast).Idx(k, 1)))
		for i, sum := range sums {
			s.addMul(sum, s.same(s.broadcast(column[i])), b)
		}
		for i := 0; i < height; i += 4 {
			s.ADDQ(s.aCol, column[i].Base)
		}
		s.ADDQ(s.bRow, k)
	}, s.JNZ)

	last := s.gp(s.last)
	store := func(mask Op) func() {
		return func() {
			for _, sum := range sums {
				row := s.row(at(s.c), at(s.c).Idx(last, 1))
				s.set(row[:s.vectors-1], sum)
				s.storeMasked(row[s.vectors-1], sum[s.vectors-1], mask)
				s.ADDQ(s.cRow, s.c)
			}
		}
	}
	s.CMPQ(s.add, Imm(0))
	s.unless(s.JEQ, func() {
		c := s.gp(s.c)
		for _, sum := range sums {
			for i, old := range s.row(at(c), at(c).Idx(last, 1)) {
				if s.mask != nil && i == s.vectors-1 {
					old = s.loadMasked(old, s.mask)
				}
				s.VADDPD(old, sum[i], sum[i])
			}
			s.ADDQ(s.cRow, c)
		}
	})
	if s.wide() || s.mask == nil {
		store(s.mask)()
		return
	}
	s.CMPQ(s.cols, Imm(uint64(s.lanes)))
	s.either(s.JEQ, store(nil), store(s.mask))
}

func (s *strip) row(first, last Mem) vec { return append(s.memory(first)[:s.vectors-1], last) }

func (s *strip) load(row vec) vec {
	return s.vec(func(i int) Op {
		if i < s.vectors-1 {
			return s.loadMasked(row[i], nil)
		}
		return s.loadMasked(row[i], s.mask)
	})
}

// pack copies a strip of x into consecutive rows.
func pack(g *gen) {
	dst := g.pointer("dst")
	x := g.pointer("x")
	stride := g.bytes(g.arg("stride"))
	cols := g.gp(g.arg("cols"))
	g.times(g.gp(g.arg("rows")), func() {
		g.stream(cols, 2, func(c cursor) { c.store(dst, c.load(x)) })
		g.LEAQ(at(dst).Idx(cols, 8), dst)
		g.ADDQ(stride, x)
	})
}

// mul2x2 holds each matrix in one register, and has a loop for each combination of options.
func mul2x2(g *gen) {
	p := g.gp(g.arg("p"))
	c := g.pointer("c")
	a := g.pointer("a")
	b := g.pointer("b")
	option := func(name string, body func(set bool)) {
		g.CMPB(field(p, "Product_"+name), Imm(0))
		g.either(g.JNE, func() { body(true) }, func() { body(false) })
	}
	step := func(shared string) reg.Register {
		r := g.GP64()
		option(shared, func(set bool) { g.MOVQ(map[bool]U32{false: 32}[set], r) })
		return r
	}
	aStep := step("SharedA")
	bStep := step("SharedB")
	count := g.gp(field(p, "Product_N"))
	shuffle := func(op func(...Op), control uint64, x Op) vec {
		return g.into(func(_ int, dst Op) { op(Imm(control), x, dst) })
	}
	twice := func(row Mem) vec { return g.into(func(_ int, dst Op) { g.VBROADCASTF128(row, dst) }) }
	product := func(transA, transB bool) vec {
		var a0, a1 vec // the columns of A, each value twice
		if transA {
			a0, a1 = shuffle(g.VPERMILPD, 0b1100, twice(at(a))[0]), shuffle(g.VPERMILPD, 0b1100,
				twice(at(a).Offset(16))[0])
		} else {
			a0, a1 = shuffle(g.VPERMILPD, 0b0000, at(a)), shuffle(g.VPERMILPD, 0b1111, at(a))
		}
		b0, b1 := twice(at(b)), twice(at(b).Offset(16))
		if transB {
			b0, b1 = g.binary(g.VUNPCKLPD, b0, b1), g.binary(g.VUNPCKHPD, b0, b1)
		}
		g.ADDQ(aStep, a)
		g.ADDQ(bStep, b)
		return g.addMul(g.mul(a0, b0), a1, b1)
	}
	// finish stores x, or x added to C, with the lower triangle mirrored if asked.
	finish := func(x vec, add, symmetric bool) {
		if add {
			x = g.add(x, g.memory(at(c)))
		}
		if symmetric {
			x = shuffle(g.VPERMPD, 0b11_10_10_00, x[0])
		}
		g.set(g.memory(at(c)), x)
		g.ADDQ(Imm(32), c)
	}
	outputs := func(body func(add, symmetric bool)) {
		option("Add", func(add bool) { option("Symmetric", func(symmetric bool) { body(add, symmetric) }) })
	}
	operands := func(body func(transA, transB bool)) {
		option("TransA", func(transA bool) { option("TransB", func(transB bool) { body(transA, transB) }) })
	}
	option("SharedC", func(shared bool) {
		if shared {
			sum := g.zero()
			operands(func(transA, transB bool) {
				g.times(count, func() { g.fused(g.VADDPD, sum, sum, product(transA, transB)) })
			})
			outputs(func(add, symmetric bool) { finish(sum, add, symmetric) })
			return
		}
		operands(func(transA, transB bool) {
			outputs(func(add, symmetric bool) {
				g.times(count, func() { finish(product(transA, transB), add, symmetric) })
			})
		})
	})
}

// peak runs twelve independent chains of multiply-adds.
func peak(g *gen) {
	x := g.zero()[0]
	g.unrolled(12, func() {
		sums := g.zero()
		g.times(g.gp(g.arg("rounds")), func() { g.addMul(sums, g.same(x), g.same(x)) })
	})
}
