package main

import (
	"math"

	. "github.com/mmcloughlin/avo/operand" //nolint:revive // avo is meant to read as assembly
	"github.com/mmcloughlin/avo/reg"
)

// chains is how many copies of a long formula fit in the registers.
func (g *gen) chains() int {
	if g.wide() {
		return 4
	}
	return 3
}

func each(f func(formulas, vec) vec) func(*gen) {
	return func(g *gen) {
		dst, x := g.pointer("dst"), g.pointer("x")
		g.stream(g.length("dst"), g.chains(), func(c cursor) { c.store(dst, f(formulas{g}, c.load(x))) })
	}
}

// logarithm writes x as 2ᵏ (1+f) with 1+f within a factor √2 of 1, and sums the series of
// log(1+f) = 2 atanh(s) in s = f/(2+f).
func logarithm(f formulas, x vec) vec {
	g := f.arithmetic.(*gen)
	return g.vec(func(i int) (y Op) {
		g.unrolled(1, func() { y = g.logOne(x[i : i+1])[0] })
		return y
	})
}

func (g *gen) logOne(x vec) vec {
	root := math.Float64bits(math.Sqrt2 / 2)
	subnormal := g.compare(x, less, g.constant(0x1p-1022))
	normal := g.mul(x, g.choose(subnormal, g.constant(0x1p54), g.constant(1)))
	bits := g.binary(g.VPADDQ, normal, g.bits(math.Float64bits(1)-root))
	k := g.xor(g.shift(g.VPSRLQ, bits, 52), g.constant(0x1p52))
	k = g.sub(k, g.choose(subnormal, g.constant(0x1p52+1023+54), g.constant(0x1p52+1023)))
	f := g.sub(g.binary(g.VPADDQ, g.and(bits, g.bits(1<<52-1)), g.bits(root)), g.constant(1))

	s := g.div(f, g.add(f, g.constant(2)))
	z := g.mul(s, s)
	zz := g.mul(z, z)
	odd := formulas{g}.polynomial(zz, 2.0/21, 2.0/17, 2.0/13, 2.0/9, 2.0/5)
	even := formulas{g}.polynomial(zz, 2.0/19, 2.0/15, 2.0/11, 2.0/7, 2.0/3)
	tail := g.subMul(g.copy(f), z, g.addMul(even, odd, z)) // log(1+f) = f − s·tail
	y := g.add(g.subMul(g.mul(k, g.constant(ln2Low)), s, tail), f)
	g.addMul(y, k, g.constant(ln2High))

	y = g.choose(g.compare(x, less, g.constant(math.Inf(1))), y, x)
	y = g.choose(g.compare(x, less, g.constant(0)), g.constant(math.NaN()), y)
	return g.choose(g.compare(x, equal, g.constant(0)), g.constant(math.Inf(-1)), y)
}

// planes points to the four planes, of n values each, of the slice called name.
func (g *gen) planes(name string, n Op) (forget, input, output, candidate reg.Register) {
	size := g.gp(n)
	next := func(p reg.Register) reg.Register { return g.lea(g.element(p, size)) }
	forget = g.pointer(name)
	input = next(forget)
	output = next(input)
	return forget, input, output, next(output)
}

func cell(g *gen) {
	f, i, o, u := g.planes("gates", g.length("c"))
	state := g.pointer("c")
	h := g.pointer("h")
	tanhC := g.pointer("tanhC")
	cPrev := g.pointer("cPrev")
	g.stream(g.length("c"), g.chains(), func(c cursor) {
		next := g.addMul(g.mul(c.load(i), c.load(u)), c.load(f), c.load(cPrev))
		c.store(state, next)
		t := formulas{g}.tanh(next)
		c.store(tanhC, t)
		c.store(h, g.mul(t, c.load(o)))
	})
}

// cellBackward has thirteen streams and too few registers for them, so it makes two passes.
func cellBackward(g *gen) {
	n := g.length("cPrev")
	optional := func(c cursor, p reg.Register) vec {
		x := g.zero()
		g.TESTQ(p, p)
		g.unless(g.JZ, func() { g.set(x, c.load(p)) })
		return x
	}
	sigmoidSlope, tanhSlope := formulas{g}.sigmoidSlope, formulas{g}.tanhSlope

	_, _, o, _ := g.planes("gates", n)
	_, _, do, _ := g.planes("dz", n)
	dcPrev := g.pointer("dcPrev")
	dc := g.pointer("dc")
	dh := g.pointer("dh")
	tanhC := g.pointer("tanhC")
	g.stream(n, 2, func(c cursor) {
		gh := optional(c, dh)
		gate := c.load(o)
		t := c.load(tanhC)
		c.store(do, g.mul(g.mul(gh, t), sigmoidSlope(gate)))
		c.store(dcPrev, g.addMul(optional(c, dc), g.mul(gh, gate), tanhSlope(t)))
	})

	f, i, _, u := g.planes("gates", n)
	df, di, _, du := g.planes("dz", n)
	cPrev := g.pointer("cPrev")
	g.stream(n, 2, func(c cursor) {
		gc := c.load(dcPrev)
		forget := c.load(f)
		input := c.load(i)
		candidate := c.load(u)
		c.store(df, g.mul(g.mul(gc, c.load(cPrev)), sigmoidSlope(forget)))
		c.store(di, g.mul(g.mul(gc, candidate), sigmoidSlope(input)))
		c.store(du, g.mul(g.mul(gc, input), tanhSlope(candidate)))
		c.store(dcPrev, g.mul(gc, forget))
	})
}
