package main

import (
	"bytes"
	"fmt"
	"go/types"
	"math"
	"slices"
	"strings"
)

// neon writes arm64 assembly, for which avo has no support. Its arithmetic makes one straight run of instructions on
// virtual registers, which flush then gives real ones.
type neon struct {
	text      bytes.Buffer
	offsets   map[string]int // of the arguments
	labels    int
	unroll    int
	run       []instruction
	constants []*vreg // which keep their registers for the whole function
}

// A vreg is a virtual register of two values.
type vreg struct {
	number int
	bits   uint64 // of a constant
}

func (v *vreg) Asm() string { return fmt.Sprintf("V%d", v.number) }

type instruction struct {
	operands []*vreg
	write    func(numbers ...any)
}

func assembleNEON() []byte {
	n, sizes := &neon{}, types.SizesFor("gc", "arm64")
	n.text.WriteString(header + onArm + "#include \"textflag.h\"\n#include \"go_asm.h\"\n")
	for _, k := range kernels {
		if k.neon == nil {
			continue
		}
		frame := 0
		n.offsets = map[string]int{}
		n.labels = 0
		n.constants = nil
		for p := range k.types().Params().Variables() {
			n.offsets[p.Name()] = frame
			frame += int(sizes.Sizeof(p.Type()))
		}
		fmt.Fprintf(&n.text, "\n// func %sNEON%s\nTEXT ·%[1]sNEON(SB), NOSPLIT, $0-%[3]d\n", k.name, k.signature, frame)
		k.neon(n)
		n.line("RET")
	}
	return n.text.Bytes()
}

func (n *neon) line(format string, args ...any) { fmt.Fprintf(&n.text, "\t"+format+"\n", args...) }

func (n *neon) newLabel() string {
	n.labels++
	return fmt.Sprint("l", n.labels)
}

func (n *neon) place(label string) { n.text.WriteString("\n" + label + ":\n") }

// pointer loads the start of a slice into an integer register.
func (n *neon) pointer(name string, r int) {
	n.line("MOVD %s_base+%d(FP), R%d", name, n.offsets[name], r)
}

// Go's assembler lacks these, so they are written as words.
var words = map[string]uint32{
	"FADD": 0x4e60d400, "FSUB": 0x4ee0d400, "FMUL": 0x6e60dc00, "FDIV": 0x6e60fc00,
	"FMAX": 0x4e60f400, "FMIN": 0x4ee0f400,
}

// word emits dst = a op b.
func (n *neon) word(op string, dst, a, b int) {
	n.line("WORD $0x%08x // %s V%d.2D, V%d.2D, V%d.2D", words[op]|uint32(b<<16|a<<5|dst), op, dst, a, b)
}

// each adds an instruction to the run for each register of a vec, and returns the first operand, which may be nil for
// new registers.
func (n *neon) each(write func(numbers ...any), operands ...vec) vec {
	if operands[0] == nil {
		for range n.unroll {
			operands[0] = append(operands[0], &vreg{number: -1})
		}
	}
	for i := range n.unroll {
		next := instruction{write: write}
		for _, x := range operands {
			next.operands = append(next.operands, x[i].(*vreg))
		}
		n.run = append(n.run, next)
	}
	return operands[0]
}

func (n *neon) plain(format string, operands ...vec) vec {
	return n.each(func(numbers ...any) { n.line(format, numbers...) }, operands...)
}

func (n *neon) binary(op string, a, b vec) vec {
	return n.each(func(r ...any) { n.word(op, r[0].(int), r[1].(int), r[2].(int)) }, nil, a, b)
}

// flush writes a run. A register is free again after the last instruction that names it.
func (n *neon) flush(run []instruction) {
	var free []int
	for r := range 32 - len(n.constants) {
		free = append(free, r)
	}
	for i, next := range run {
		var numbers []any
		for _, v := range next.operands {
			if v.number < 0 {
				v.number, free = free[0], free[1:]
			}
			numbers = append(numbers, v.number)
		}
		next.write(numbers...)
		for _, v := range next.operands {
			named := func(later instruction) bool { return slices.Contains(later.operands, v) }
			inUse := !slices.Contains(n.constants, v) && !slices.Contains(free, v.number)
			if inUse && !slices.ContainsFunc(run[i+1:], named) {
				free = append(free, v.number)
			}
		}
	}
}

func (n *neon) format() format { return double }

func (n *neon) constant(x float64) vec {
	i := slices.IndexFunc(n.constants, func(v *vreg) bool { return v.bits == math.Float64bits(x) })
	if i < 0 {
		i, n.constants = len(n.constants), append(n.constants, &vreg{31 - len(n.constants), math.Float64bits(x)})
	}
	return slices.Repeat(vec{n.constants[i]}, n.unroll)
}

func (n *neon) copy(x vec) vec       { return n.plain("VMOV V%[2]d.B16, V%[1]d.B16", nil, x) }
func (n *neon) add(a, b vec) vec     { return n.binary("FADD", a, b) }
func (n *neon) sub(a, b vec) vec     { return n.binary("FSUB", a, b) }
func (n *neon) mul(a, b vec) vec     { return n.binary("FMUL", a, b) }
func (n *neon) div(a, b vec) vec     { return n.binary("FDIV", a, b) }
func (n *neon) powerOfTwo(x vec) vec { return n.plain("VSHL $52, V%[2]d.D2, V%[1]d.D2", nil, x) }
func (n *neon) addMul(x, a, b vec) vec {
	return n.plain("VFMLA V%[3]d.D2, V%[2]d.D2, V%[1]d.D2", x, a, b)
}
func (n *neon) subMul(x, a, b vec) vec {
	return n.plain("VFMLS V%[3]d.D2, V%[2]d.D2, V%[1]d.D2", x, a, b)
}

func (n *neon) mulAdd(x, a, b vec) vec {
	copy(x, n.addMul(n.copy(b), x, a))
	return x
}

func (n *neon) clamp(x vec, low, high float64) vec {
	return n.binary("FMAX", n.binary("FMIN", x, n.constant(high)), n.constant(low))
}

// A walk reads and writes at integer registers, each of which moves on as it does.
type walk struct {
	*neon
	whole bool // registers are filled; else they take one value
}

func (w walk) load(r int) vec {
	if w.whole {
		return w.plain(fmt.Sprintf("VLD1.P 16(R%d), [V%%d.D2]", r), nil)
	}
	return w.plain(fmt.Sprintf("FMOVD.P 8(R%d), F%%d", r), nil)
}

// optional is load, but gives zeros if the pointer is nil.
func (w walk) optional(r int) vec {
	load := map[bool]string{true: "VLD1.P 16(R%d), [V%%[1]d.D2]", false: "FMOVD.P 8(R%d), F%%[1]d"}[w.whole]
	lines := []string{"FMOVD ZR, F%[1]d", fmt.Sprintf("CBZ R%d, 2(PC)", r), fmt.Sprintf(load, r)}
	return w.plain(strings.Join(lines, "\n\t"), nil)
}

func (w walk) store(r int, x vec) {
	if w.whole {
		w.plain(fmt.Sprintf("VST1.P [V%%d.D2], 16(R%d)", r), x)
	} else {
		w.plain(fmt.Sprintf("FMOVD.P F%%d, 8(R%d)", r), x)
	}
}

// count is the register in which stream finds the number of values.
const count = 20

func (n *neon) length(name string) { n.line("MOVD %s_len+%d(FP), R%d", name, n.offsets[name]+8, count) }

// stream runs body on four values at a time, and on the rest one by one with the same arithmetic.
func (n *neon) stream(body func(walk)) {
	var runs [2][]instruction
	for i := range runs {
		n.unroll, n.run = 2-i, nil
		body(walk{n, i == 0})
		runs[i] = n.run
	}
	for _, c := range n.constants {
		n.line("MOVD $0x%016x, R21 // %g", c.bits, math.Float64frombits(c.bits))
		n.line("VDUP R21, V%d.D2", c.number)
	}
	for i, step := range []int{4, 1} {
		top, end := n.newLabel(), n.newLabel()
		n.place(top)
		n.line("CMP $%d, R%d", step, count)
		n.line("BLT %s", end)
		n.flush(runs[i])
		n.line("SUB $%d, R%d", step, count)
		n.line("B %s", top)
		n.place(end)
	}
}
