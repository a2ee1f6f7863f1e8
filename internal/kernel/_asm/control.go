package main

import (
	"fmt"
	"math/bits"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // avo is meant to read as assembly
	"github.com/mmcloughlin/avo/reg"
)

type number = format

// gen emits code for one vector width.
type gen struct {
	*build.Context
	number     // of the kernel in hand
	lanes  int // values in a register
	unroll int // registers in a vec
	labels int
	data   map[string]Mem
}

func (g *gen) format() format { return g.number }

func (g *gen) wide() bool { return g.size*g.lanes == 64 }

// element addresses value i of the slice at p.
func (g *gen) element(p, i reg.Register) Mem { return at(p).Idx(i, uint8(g.size)) }

func (g *gen) newLabel(name string) LabelRef {
	g.labels++
	return LabelRef(fmt.Sprintf("%s%d", name, g.labels))
}

func (g *gen) place(l LabelRef) { g.Label(string(l)) }

// unless emits body, and before it a jump that skips it.
func (g *gen) unless(jump func(Op), body func()) {
	end := g.newLabel("skip")
	jump(end)
	body()
	g.place(end)
}

// either emits taken for when jump is taken, and otherwise for when it is not.
func (g *gen) either(jump func(Op), taken, otherwise func()) {
	end := g.newLabel("join")
	g.unless(jump, func() {
		otherwise()
		g.JMP(end)
	})
	taken()
	g.place(end)
}

// repeat runs body, which ends by setting the flags, again for as long as jump is taken.
func (g *gen) repeat(body func(), jump func(Op)) {
	top := g.newLabel("loop")
	g.place(top)
	body()
	jump(top)
}

// times runs body count times, which may be none, and uses count up.
func (g *gen) times(count Op, body func()) {
	g.CMPQ(count, Imm(0))
	g.unless(g.JLE, func() {
		g.repeat(func() {
			body()
			g.DECQ(count)
		}, g.JNZ)
	})
}

func address(c gotypes.Component) Mem { return must(c.Resolve()).Addr }

// arg, base and length address an argument, and the two parts of one that is a slice.
func (g *gen) arg(name string) Mem    { return address(g.Param(name)) }
func (g *gen) base(name string) Mem   { return address(g.Param(name).Base()) }
func (g *gen) length(name string) Mem { return address(g.Param(name).Len()) }

// field addresses a field of a Go struct by its name in go_asm.h.
func field(p reg.Register, name string) Mem { return Mem{Symbol: Symbol{Name: name}, Base: p} }

// gp copies x to a new integer register.
func (g *gen) gp(x Op) reg.Register {
	r := g.GP64()
	g.MOVQ(x, r)
	return r
}

// bytes is gp for a count of values that is needed in bytes.
func (g *gen) bytes(x Op) reg.Register {
	r := g.gp(x)
	g.SHLQ(Imm(uint64(bits.TrailingZeros(uint(g.size)))), r)
	return r
}

// lea puts an address in a new register.
func (g *gen) lea(m Mem) reg.Register {
	r := g.GP64()
	g.LEAQ(m, r)
	return r
}

// local copies x to the stack, for values that loops touch too rarely to deserve a register.
func (g *gen) local(x reg.Register) Mem {
	m := g.AllocLocal(8)
	g.MOVQ(x, m)
	return m
}

func (g *gen) pointer(name string) reg.Register { return g.gp(g.base(name)) }

func at(p reg.Register) Mem { return Mem{Base: p} }
