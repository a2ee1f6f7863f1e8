package main

import (
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // avo is meant to read as assembly
	"github.com/mmcloughlin/avo/reg"
)

// These repeat constants of the kernel package, which explains them.
const (
	chaseLanes = 8
	negligible = 0x1p-106
	tiny       = 0x1p-960
)

// entryBytes is the size of one entry of the matrices that Jacobi's method takes together.
func (g *gen) entryBytes() int { return 4 * 8 * g.lanes }

// rsqrt is 1/√x for a normal x. AVX-512 refines a 14-bit estimate by a series, and so keeps clear
// of the slow divider.
func (g *gen) rsqrt(x vec) vec {
	if !g.wide() {
		return g.div(g.constant(1), g.sqrt(x))
	}
	y := g.into(func(i int, dst Op) { g.VRSQRT14PD(x[i], dst) })
	e := g.subMul(g.copy(g.constant(1)), g.mul(x, y), y)
	return g.addMul(y, g.mul(y, e), formulas{g}.polynomial(e, 35.0/128, 5.0/16, 3.0/8, 1.0/2))
}

// eachVector runs body for each register's worth of the lanes in use, moving the pointers along.
func (g *gen) eachVector(pointers []reg.Register, body func()) {
	left := g.gp(g.arg("lanes"))
	g.repeat(func() {
		body()
		for _, p := range pointers {
			g.ADDQ(Imm(uint64(8*g.lanes)), p)
		}
		g.SUBQ(Imm(uint64(g.lanes)), left)
	}, g.JGT)
}

func jacobiScale(g *gen) {
	a, scales := g.pointer("a"), g.pointer("scales")
	entries := func(body func(entry vec)) {
		p, left := g.gp(a), g.gp(g.length("a"))
		g.repeat(func() {
			body(g.memory(at(p)))
			g.ADDQ(U32(g.entryBytes()), p)
			g.SUBQ(Imm(uint64(g.entryBytes()/8)), left)
		}, g.JGT)
	}
	g.eachVector([]reg.Register{a, scales}, func() {
		most := g.copy(g.constant(0x1p-1022))
		entries(func(entry vec) { g.fused(g.VMAXPD, most, most, g.and(entry, g.bits(0x7ff<<52))) })
		g.set(g.memory(at(scales)), most)
		inverse := g.div(g.constant(1), most)
		entries(func(entry vec) { g.set(entry, g.addMul(g.zero(), inverse, entry)) })
	})
}

func jacobiSweep(g *gen) {
	work := g.pointer("work")
	plan := g.pointer("plan")
	rotated := g.gp(U32(0))
	end := g.lea(at(plan).Idx(g.gp(g.length("plan")), 2))
	entry := func(p reg.Register, i int) vec {
		offset := g.GP64()
		g.MOVWQZX(at(p).Offset(2*i), offset)
		return g.memory(at(work).Idx(offset, uint8(g.lanes)))
	}
	sweep := func() {
		g.repeat(func() {
			pp := entry(plan, 0)
			qq := entry(plan, 1)
			pq := entry(plan, 2)
			limit := g.mulAdd(g.abs(g.mul(pp, qq)), g.constant(negligible), g.constant(tiny))
			active := g.compare(g.mul(pq, pq), greater, limit)
			g.anyLane(active)
			g.unless(g.JZ, func() {
				g.MOVQ(U32(1), rotated)
				c, s := make(vec, g.unroll), make(vec, g.unroll)
				if g.wide() {
					c, s = g.angle(pp, qq, pq, active)
				} else {
					g.singly(func(i int) {
						cosine, sine := g.angle(pp[i:i+1], qq[i:i+1], pq[i:i+1], active[i:i+1])
						c[i], s[i] = cosine[0], sine[0]
					})
				}
				pair := g.lea(at(plan).Offset(6))
				g.times(g.gp(g.arg("pairs")), func() {
					x, y := entry(pair, 0), entry(pair, 1)
					g.singly(func(i int) {
						u, v := g.copy(x[i:]), g.copy(y[i:])
						g.set(x[i:i+1], g.subMul(g.mul(c[i:i+1], u), s[i:i+1], v))
						g.set(y[i:i+1], g.addMul(g.mul(s[i:i+1], u), c[i:i+1], v))
					})
					g.ADDQ(Imm(4), pair)
				})
			})
			g.set(pq, g.same(g.zero()[0]))
			g.LEAQ(at(plan).Idx(g.gp(g.arg("step")), 2), plan)
			g.CMPQ(plan, end)
		}, g.JCS)
	}
	g.CMPQ(g.arg("lanes"), Imm(uint64(g.lanes)))
	g.either(g.JLE, sweep, func() {
		g.CMPQ(g.arg("lanes"), Imm(uint64(2*g.lanes)))
		g.either(g.JLE, func() { g.unrolled(2, sweep) }, func() { g.unrolled(4, sweep) })
	})
	g.MOVB(rotated.(reg.GPVirtual).As8(), address(g.ReturnIndex(0)))
}

// singly takes the registers of a vec one after another, where together they would not fit.
func (g *gen) singly(body func(i int)) {
	for i := range g.unroll {
		g.unrolled(1, func() { body(i) })
	}
}

// anyLane clears the zero flag if the mask has a lane set.
func (g *gen) anyLane(mask vec) {
	all := mask[0]
	for _, m := range mask[1:] {
		all = g.joinMasks(g.KORB, g.VORPD, m, all)
	}
	if g.wide() {
		g.KORTESTB(all, all)
	} else {
		g.VTESTPD(all, all)
	}
}

func (g *gen) joinMasks(wide func(a, b, dst Op), narrow func(...Op), a, b Op) Op {
	if g.wide() {
		k := g.K()
		wide(a, b, k)
		return k
	}
	y := g.YMM()
	narrow(a, b, y)
	return y
}

// angle finds the rotation that removes pq, and updates the diagonal entries pp and qq in memory.
// An inactive lane gets exactly the identity.
func (g *gen) angle(pp, qq, pq, active vec) (c, s vec) {
	off := g.choose(active, pq, g.zero())
	gap := g.choose(active, g.sub(qq, pp), g.constant(1))
	twice := g.add(off, off)
	inverse := g.rsqrt(g.addMul(g.mul(twice, twice), gap, gap))
	square := g.addMul(g.copy(g.constant(0.5)), g.mul(g.abs(gap), g.constant(0.5)), inverse)
	secant := g.rsqrt(square)
	sine := g.mul(g.mul(g.xor(off, g.sign(gap)), inverse), secant)
	shift := g.mul(g.mul(off, secant), sine)
	g.set(pp, g.sub(pp, shift))
	g.set(qq, g.add(shift, qq))
	return g.choose(active, g.mul(square, secant), g.constant(1)), sine
}

func jacobiSort(g *gen) {
	values, vectors := g.pointer("values"), g.pointer("vectors")
	row := g.gp(g.arg("cols"))
	g.IMUL3Q(U32(g.entryBytes()), row, row)
	exchange := func(swap vec, p, q Mem) {
		x, y := g.copy(g.memory(p)), g.copy(g.memory(q))
		g.set(g.memory(p), g.choose(swap, y, x))
		g.set(g.memory(q), g.choose(swap, x, y))
	}
	g.eachVector([]reg.Register{values, vectors}, func() {
		passes := g.gp(g.arg("d"))
		g.DECQ(passes)
		g.times(passes, func() {
			value, upper := g.gp(values), g.gp(vectors)
			g.times(g.gp(passes), func() {
				next := at(value).Offset(g.entryBytes())
				swap := g.compare(g.memory(next), less, g.memory(at(value)))
				exchange(swap, at(value), next)
				g.times(g.gp(g.arg("cols")), func() {
					exchange(swap, at(upper), at(upper).Idx(row, 1))
					g.ADDQ(U32(g.entryBytes()), upper)
				})
				g.ADDQ(U32(g.entryBytes()), value)
			})
		})
	})
}

func chase(g *gen) {
	const line = 8 * chaseLanes
	w := g.gp(g.arg("w"))
	i := g.gp(g.arg("high"))
	offset := g.gp(g.arg("high"))
	g.IMUL3Q(U32(4*line), offset, offset)
	row := g.lea(at(g.pointer("rows")).Idx(offset, 1))
	g.SUBQ(g.arg("low"), i)
	g.unrolled(chaseLanes/g.lanes, func() {
		state := func(name string) vec { return g.memory(field(w, "window_"+name)) }
		at := func(step int, name string) vec { return g.memory(field(row, "band_"+name).Offset(step * 4 * line)) }
		index := g.AllocLocal(line)
		g.set(g.memory(index), g.same(g.broadcast(field(w, "window_top"))))
		x, p := g.copy(state("g")), g.zero()
		cosine, sine := g.copy(g.constant(1)), g.copy(g.constant(1))
		g.times(i, func() {
			g.SUBQ(U32(4*line), row)
			place := g.sub(g.memory(index), g.constant(1))
			g.set(g.memory(index), place)
			below, above := state("low"), state("high")
			d, e := at(0, "d"), at(0, "e")
			dNext, eNext := at(1, "d"), at(1, "e")
			cs, ss := at(0, "c"), at(0, "s")
			g.singly(func(j int) {
				one := func(v vec) vec { return v[j : j+1] }
				active := vec{g.joinMasks(g.KANDB, g.VANDPD,
					g.compare(one(place), less, one(above))[0], g.compare(one(place), atLeast, one(below))[0])}
				keep := func(old, next vec) { g.set(old, g.choose(active, next, old)) }
				f, b := g.mul(one(sine), one(e)), g.mul(one(cosine), one(e))
				square := g.addMul(g.mul(f, f), one(x), one(x))
				inverse, sound := g.rsqrt(square), g.compare(square, greater, g.constant(tiny))
				keep(one(eNext), g.choose(sound, g.mul(square, inverse), g.zero()))
				s := g.choose(sound, g.mul(f, inverse), g.zero())
				c := g.choose(sound, g.mul(one(x), inverse), g.constant(1))
				g.set(one(cs), c)
				g.set(one(ss), s)
				keep(one(sine), s)
				keep(one(cosine), c)
				lower := g.sub(one(dNext), one(p))
				r := g.addMul(g.mul(g.sub(one(d), lower), s), g.add(b, b), c)
				shift := g.mul(s, r)
				keep(one(p), shift)
				keep(one(dNext), g.add(lower, shift))
				keep(one(x), g.fused(g.VFMSUB231PD, b, c, r))
			})
		})
		g.set(state("g"), x)
		g.set(state("p"), p)
	})
}

// rotateRows takes a few vectors of columns at a time, and carries the row that two consecutive
// rotations share in registers.
func rotateRows(g *gen) {
	const band = 4 * 8 * chaseLanes
	count, stride := g.gp(g.length("rows")), g.bytes(g.arg("stride"))
	last, first := g.gp(count), g.gp(count)
	g.IMULQ(stride, last)
	g.ADDQ(g.base("z"), last)
	g.IMUL3Q(U32(band), first, first)
	g.ADDQ(g.base("rows"), first)
	g.LEAQ(at(first).Idx(g.gp(g.arg("lane")), 8), first)
	left := g.gp(g.arg("cols"))
	strip := func() {
		z, rotation := g.gp(last), g.gp(first)
		carried := g.copy(g.memory(at(z)))
		g.times(g.gp(count), func() {
			g.SUBQ(U32(band), rotation)
			c, s := g.same(g.broadcast(field(rotation, "band_c"))), g.same(g.broadcast(field(rotation, "band_s")))
			g.SUBQ(stride, z)
			x := g.copy(g.memory(at(z)))
			g.set(g.memory(at(z).Idx(stride, 1)), g.addMul(g.mul(s, x), c, carried))
			g.fused(g.VFNMADD213PD, carried, s, g.mul(c, x))
		})
		g.set(g.memory(at(z)), carried)
	}
	g.repeat(func() {
		done := g.newLabel("done")
		for vectors := 4; vectors > 0; vectors-- {
			g.CMPQ(left, Imm(uint64((vectors-1)*g.lanes)))
			g.unless(g.JLE, func() {
				g.unrolled(vectors, strip)
				g.JMP(done)
			})
		}
		g.place(done)
		g.ADDQ(U32(32*g.lanes), last)
		g.SUBQ(Imm(uint64(4*g.lanes)), left)
	}, g.JGT)
}

// fourRows reads each row once for both of its products.
func fourRows(g *gen) {
	w, v := g.pointer("w"), g.pointer("v")
	n, stride := g.gp(g.length("w")), g.bytes(g.arg("stride"))
	rows := []reg.Register{g.pointer("a")}
	factors := make([]vec, 4)
	sums := make([]vec, 4)
	for i := range 4 {
		if i > 0 {
			rows = append(rows, g.lea(at(rows[i-1]).Idx(stride, 1)))
		}
		factors[i], sums[i] = g.same(g.broadcast(at(v).Idx(n, 8).Offset(8*i))), g.zero()
	}
	g.stream(n, 1, func(c cursor) {
		x, y := c.load(v), c.load(w)
		for i, row := range rows {
			entries := c.load(row)
			g.addMul(sums[i], entries, x)
			g.addMul(y, entries, factors[i])
		}
		c.store(w, y)
	})
	for i, sum := range sums {
		total, old := at(w).Idx(n, 8).Offset(8*i), g.XMM()
		g.VMOVSD(total, old)
		g.foldAll(total, g.VADDPD, sum[0].(reg.VecVirtual))
		g.VADDSD(total, old, old)
		g.VMOVSD(old, total)
	}
}

func quotients(g *gen) {
	dst := g.pointer("dst")
	weights := g.pointer("weights")
	poles := g.pointer("poles")
	origin, shift := g.broadcast(g.arg("origin")), g.broadcast(g.arg("shift"))
	g.stream(g.length("dst"), 2, func(c cursor) {
		c.store(dst, g.div(c.load(weights), g.sub(g.sub(c.load(poles), g.same(origin)), g.same(shift))))
	})
}
