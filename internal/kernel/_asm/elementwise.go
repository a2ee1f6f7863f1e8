package main

import (
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // avo is meant to read as assembly
	"github.com/mmcloughlin/avo/reg"
)

func add(g *gen)      { pairwise(g, 4, g.add) }
func hadamard(g *gen) { pairwise(g, 4, g.mul) }

func pairwise(g *gen, unroll int, f func(a, b vec) vec) {
	dst := g.pointer("dst")
	a := g.pointer("a")
	b := g.pointer("b")
	g.stream(g.length("dst"), unroll, func(c cursor) { c.store(dst, f(c.load(a), c.load(b))) })
}

func axpy(g *gen) {
	dst := g.pointer("dst")
	x := g.pointer("x")
	alpha := g.broadcast(g.arg("alpha"))
	g.stream(g.length("dst"), 4, func(c cursor) { c.store(dst, g.addMul(c.load(dst), g.same(alpha), c.load(x))) })
}

// blocks runs body once for each value of the slice named each, moving the pointers on by a block.
// Blocks of four, which 2×2 matrices are, go to quad instead and so skip the loops of a stream.
func (g *gen) blocks(each string, pointers []reg.Register, quad func(value Mem), body func(value Mem, size Op)) {
	value := g.pointer(each)
	count := g.gp(g.length(each))
	size := g.gp(g.arg("size"))
	loop := func(body func()) func() {
		return func() {
			g.times(count, func() {
				body()
				g.ADDQ(Imm(8), value)
				for _, p := range pointers {
					g.LEAQ(at(p).Idx(size, 8), p)
				}
			})
		}
	}
	g.CMPQ(size, Imm(4))
	g.either(g.JEQ, loop(func() { quad(at(value)) }), loop(func() { body(at(value), size) }))
}

func scaleEach(g *gen) {
	dst, x := g.pointer("dst"), g.pointer("x")
	g.blocks("factors", []reg.Register{dst, x}, func(factor Mem) {
		v := g.YMM()
		g.VBROADCASTSD(factor, v)
		g.VMULPD(at(x), v, v)
		g.VMOVUPD(v, at(dst))
	}, func(factor Mem, size Op) {
		f := g.broadcast(factor)
		g.stream(size, 4, func(c cursor) { c.store(dst, g.mul(g.same(f), c.load(x))) })
	})
}

func dotEach(g *gen) {
	a, b := g.pointer("a"), g.pointer("b")
	g.blocks("dst", []reg.Register{a, b}, func(dst Mem) {
		v := g.YMM()
		g.VMOVUPD(at(a), v)
		g.VMULPD(at(b), v, v)
		g.fold(dst, g.VADDPD, v)
	}, func(dst Mem, size Op) {
		g.reduce(dst, size, g.VADDPD, func(c cursor, sum vec) { g.addMul(sum, c.load(a), c.load(b)) })
	})
}

// reduce streams size values into four running totals, then joins those by op into dst.
func (g *gen) reduce(dst Mem, size Op, op func(...Op), step func(c cursor, totals vec)) {
	var t vec
	g.unrolled(4, func() { t = g.zero() })
	g.stream(size, 4, func(c cursor) { step(c, t[:g.unroll]) })
	g.foldAll(dst, op, g.binary(op, g.binary(op, t[0:1], t[1:2]), g.binary(op, t[2:3], t[3:4]))[0].(reg.VecVirtual))
}

// foldAll joins all the lanes of a register by op into dst.
func (g *gen) foldAll(dst Mem, op func(...Op), all reg.VecVirtual) {
	if g.wide() {
		high := g.YMM()
		g.VEXTRACTF64X4(Imm(1), all, high)
		op(high, all.AsY(), all.AsY())
	}
	g.fold(dst, op, all)
}

// fold joins the first four lanes of v by op into dst.
func (g *gen) fold(dst Mem, op func(...Op), v reg.VecVirtual) {
	high := g.XMM()
	g.VEXTRACTF128(Imm(1), v.AsY(), high)
	op(high, v.AsX(), v.AsX())
	g.VUNPCKHPD(v.AsX(), v.AsX(), high)
	op(high, v.AsX(), v.AsX())
	g.VMOVSD(v.AsX(), dst)
}

func average(g *gen) {
	half := g.held(g.constant(0.5))[0]
	pairwise(g, 4, func(a, b vec) vec { return g.add(g.mul(a, g.same(half)), g.mul(b, g.same(half))) })
}

// convert changes the precision of whole groups of four values. Memory sets its pace, so AVX2 serves.
func convert(from, to uint8) func(*gen) {
	return func(g *gen) {
		dst, x := g.pointer("dst"), g.pointer("x")
		i, groups := g.gp(U32(0)), g.gp(g.length("x"))
		g.SHRQ(Imm(2), groups)
		g.times(groups, func() {
			v := g.YMM()
			if from > to {
				g.VCVTPD2PSY(at(x).Idx(i, from), v.AsX())
				g.VMOVUPS(v.AsX(), at(dst).Idx(i, to))
			} else {
				g.VCVTPS2PD(at(x).Idx(i, from), v)
				g.VMOVUPD(v, at(dst).Idx(i, to))
			}
			g.ADDQ(Imm(4), i)
		})
	}
}
