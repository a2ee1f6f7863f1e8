package main

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/attr"
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // avo is meant to read as assembly
	"github.com/mmcloughlin/avo/reg"
)

// A vec is a value in g.unroll registers or memory operands. Each operation is emitted for all of
// them in turn, so a formula written once runs as several interleaved dependency chains.
type vec []Op

func (g *gen) unrolled(n int, body func()) {
	old := g.unroll
	g.unroll = n
	body()
	g.unroll = old
}

func (g *gen) vec(part func(i int) Op) vec {
	v := make(vec, g.unroll)
	for i := range v {
		v[i] = part(i)
	}
	return v
}

func (g *gen) same(x Op) vec { return g.vec(func(int) Op { return x }) }

func (g *gen) register() reg.VecVirtual {
	if g.wide() {
		return g.ZMM()
	}
	return g.YMM()
}

// into makes a vec of new registers, each filled by emit.
func (g *gen) into(emit func(i int, dst Op)) vec {
	return g.vec(func(i int) Op {
		dst := g.register()
		emit(i, dst)
		return dst
	})
}

// memory is the vec of consecutive vectors at m.
func (g *gen) memory(m Mem) vec {
	return g.vec(func(i int) Op { return m.Offset(g.size * g.lanes * i) })
}

func (g *gen) table(name string, words ...uint64) Mem {
	if _, ok := g.data[name]; !ok {
		g.data[name] = g.StaticGlobal(name)
		g.DataAttributes(attr.RODATA | attr.NOPTR)
		for _, w := range words {
			g.AppendDatum(U64(w))
		}
	}
	return g.data[name]
}

// bits is a constant in memory, repeated to fill a register.
func (g *gen) bits(w uint64) vec {
	return g.same(g.table(fmt.Sprintf("x%016x", w), []uint64{w, w, w, w, w, w, w, w}[:g.size*g.lanes/8]...))
}

func (g *gen) constant(x float64) vec {
	if g.size == 4 {
		return g.bits(uint64(math.Float32bits(float32(x))) * (1<<32 + 1))
	}
	return g.bits(math.Float64bits(x))
}

func (g *gen) broadcast(m Mem) Op {
	r := g.register()
	g.VBROADCASTSD(m, r)
	return r
}

func (g *gen) zero() vec { return g.into(func(_ int, dst Op) { g.VXORPD(dst, dst, dst) }) }

func (g *gen) copy(x vec) vec { return g.into(func(i int, dst Op) { g.VMOVUPD(x[i], dst) }) }

func (g *gen) set(dst, x vec) {
	for i := range dst {
		g.VMOVUPD(x[i], dst[i])
	}
}

// held is x in registers, loading a constant only once.
func (g *gen) held(x vec) vec {
	switch {
	case !IsMem(x[0]):
		return x
	case x[0] != x[len(x)-1]:
		return g.copy(x)
	}
	r := g.register()
	g.VMOVUPD(x[0], r)
	return g.same(r)
}

func (g *gen) binary(op func(...Op), a, b vec) vec {
	a = g.held(a)
	return g.into(func(i int, dst Op) { op(b[i], a[i], dst) })
}

func (g *gen) add(a, b vec) vec { return g.binary(g.VADDPD, a, b) }
func (g *gen) sub(a, b vec) vec { return g.binary(g.VSUBPD, a, b) }
func (g *gen) mul(a, b vec) vec { return g.binary(g.VMULPD, a, b) }
func (g *gen) div(a, b vec) vec { return g.binary(g.VDIVPD, a, b) }
func (g *gen) and(a, b vec) vec { return g.binary(g.VANDPD, a, b) }
func (g *gen) xor(a, b vec) vec { return g.binary(g.VXORPD, a, b) }
func (g *gen) abs(x vec) vec    { return g.and(x, g.bits(1<<63-1)) }
func (g *gen) sign(x vec) vec   { return g.and(x, g.bits(1<<63)) }
func (g *gen) sqrt(x vec) vec   { return g.into(func(i int, dst Op) { g.VSQRTPD(x[i], dst) }) }

func (g *gen) shift(op func(...Op), x vec, by uint64) vec {
	return g.into(func(i int, dst Op) { op(Imm(by), x[i], dst) })
}

// clamp keeps a NaN, because VMINPD and VMAXPD return their second operand when unordered.
func (g *gen) clamp(x vec, low, high float64) vec {
	return g.binary(g.VMAXPD, g.constant(low), g.binary(g.VMINPD, g.constant(high), x))
}

func (g *gen) fused(op func(...Op), dst, a, b vec) vec {
	a = g.held(a)
	for i := range g.unroll {
		op(b[i], a[i], dst[i])
	}
	return dst
}

func (g *gen) addMul(x, a, b vec) vec { return g.fused(g.VFMADD231PD, x, a, b) }
func (g *gen) subMul(x, a, b vec) vec { return g.fused(g.VFNMADD231PD, x, a, b) }
func (g *gen) mulAdd(x, a, b vec) vec { return g.fused(g.VFMADD213PD, x, a, b) }

func (g *gen) powerOfTwo(rounded vec) vec { return g.shift(g.VPSLLQ, rounded, uint64(g.fraction)) }

// Predicates of VCMPPD, all false at a NaN.
const (
	equal   = 0x00
	less    = 0x11
	atLeast = 0x1d
	greater = 0x1e
)

// compare gives a mask: a vector register in AVX2, a mask register in AVX-512.
func (g *gen) compare(a vec, predicate uint64, b vec) vec {
	a = g.held(a)
	return g.vec(func(i int) Op {
		var mask Op = g.YMM()
		if g.wide() {
			mask = g.K()
		}
		g.VCMPPD(Imm(predicate), b[i], a[i], mask)
		return mask
	})
}

func (g *gen) choose(mask, yes, no vec) vec {
	no = g.held(no)
	return g.into(func(i int, dst Op) {
		if g.wide() {
			g.VMOVUPD(no[i], dst)
			g.VMOVUPD(yes[i], mask[i], dst)
		} else {
			g.VBLENDVPD(mask[i], yes[i], no[i], dst)
		}
	})
}

// firstLanes is the mask of the first count lanes.
func (g *gen) firstLanes(count Op) Op {
	words := make([]uint64, 2*g.size*g.lanes/8)
	for i := range len(words) / 2 {
		words[i] = math.MaxUint64
	}
	back, mask := g.gp(count), g.register()
	g.NEGQ(back)
	g.VMOVUPD(g.element(g.lea(g.table("masks", words...)), back).Offset(g.size*g.lanes), mask)
	if !g.wide() {
		return mask
	}
	k := g.K()
	g.VPMOVQ2M(mask, k)
	return k
}

// loadMasked zeroes the lanes outside the mask, and does not touch their memory. A nil mask is all.
func (g *gen) loadMasked(from, mask Op) Op {
	dst := g.register()
	switch {
	case mask == nil:
		g.VMOVUPD(from, dst)
	case g.wide():
		g.VMOVUPD_Z(from, mask, dst)
	default:
		g.VMASKMOVPD(from, mask, dst)
	}
	return dst
}

func (g *gen) storeMasked(to, x, mask Op) {
	switch {
	case mask == nil:
		g.VMOVUPD(x, to)
	case g.wide():
		g.VMOVUPD(x, mask, to)
	default:
		g.VMASKMOVPD(x, mask, to)
	}
}

// A cursor is a position in the slices that a stream walks together.
type cursor struct {
	g     *gen
	index reg.Register
	mask  Op
}

func (c cursor) load(p reg.Register) vec {
	from := c.g.memory(c.g.element(p, c.index))
	return c.g.vec(func(i int) Op { return c.g.loadMasked(from[i], c.mask) })
}

func (c cursor) store(p reg.Register, x vec) {
	for i, to := range c.g.memory(c.g.element(p, c.index)) {
		c.g.storeMasked(to, x[i], c.mask)
	}
}

// stream runs body over n values: unroll vectors at a time, then one, then a masked remainder.
func (g *gen) stream(n Op, unroll int, body func(cursor)) {
	c, left := cursor{g: g, index: g.gp(U32(0))}, g.gp(n)
	for _, count := range []int{unroll, 1}[:min(unroll, 2)] {
		step := Imm(uint64(count * g.lanes))
		g.CMPQ(left, step)
		g.unless(g.JLT, func() {
			g.repeat(func() {
				g.unrolled(count, func() { body(c) })
				g.ADDQ(step, c.index)
				g.SUBQ(step, left)
				g.CMPQ(left, step)
			}, g.JGE)
		})
	}
	g.TESTQ(left, left)
	g.unless(g.JZ, func() {
		c.mask = g.firstLanes(left)
		g.unrolled(1, func() { body(c) })
	})
}
