package main

import (
	"fmt"
	"strings"
)

// pointers loads slices into R0, R1 and so on, and the length of the first for a stream.
func (n *neon) pointers(names ...string) {
	for r, name := range names {
		n.pointer(name, r)
	}
	n.length(names[0])
}

// planes points four registers, from r on, to the planes of a slice.
func (n *neon) planes(name string, r int) (forget, input, output, candidate int) {
	n.pointer(name, r)
	for i := range 3 {
		n.line("ADD R%d<<3, R%d, R%d", count, r+i, r+i+1)
	}
	return r, r + 1, r + 2, r + 3
}

func eachNEON(f func(formulas, vec) vec) func(*neon) {
	return func(n *neon) {
		n.pointers("dst", "x")
		n.stream(func(w walk) { w.store(0, f(formulas{n}, w.load(1))) })
	}
}

func pairwiseNEON(f func(n *neon, a, b vec) vec) func(*neon) {
	return func(n *neon) {
		n.pointers("dst", "a", "b")
		n.stream(func(w walk) { w.store(0, f(n, w.load(1), w.load(2))) })
	}
}

func axpyNEON(n *neon) {
	n.pointers("dst", "dst", "x")
	n.line("MOVD alpha+%d(FP), R3", n.offsets["alpha"])
	n.stream(func(w walk) { w.store(0, n.addMul(w.load(1), n.plain("VDUP R3, V%d.D2", nil), w.load(2))) })
}

func cellNEON(n *neon) {
	const c, h, tanhC, cPrev = 0, 1, 2, 3
	n.pointers("c", "h", "tanhC", "cPrev")
	f, i, o, u := n.planes("gates", 4)
	n.stream(func(w walk) {
		next := n.addMul(n.mul(w.load(i), w.load(u)), w.load(f), w.load(cPrev))
		w.store(c, next)
		t := formulas{n}.tanh(next)
		w.store(tanhC, t)
		w.store(h, n.mul(t, w.load(o)))
	})
}

func cellBackwardNEON(n *neon) {
	const cPrev, dcPrev, dc, dh, tanhC = 0, 1, 2, 3, 4
	n.pointers("cPrev", "dcPrev", "dc", "dh", "tanhC")
	f, i, o, u := n.planes("gates", 5)
	df, di, do, du := n.planes("dz", 9)
	n.stream(func(w walk) {
		g := formulas{n}
		gh := w.optional(dh)
		gate := w.load(o)
		t := w.load(tanhC)
		w.store(do, g.mul(g.mul(gh, t), g.sigmoidSlope(gate)))
		gc := g.addMul(w.optional(dc), g.mul(gh, gate), g.tanhSlope(t))
		forget := w.load(f)
		input := w.load(i)
		candidate := w.load(u)
		w.store(df, g.mul(g.mul(gc, w.load(cPrev)), g.sigmoidSlope(forget)))
		w.store(di, g.mul(g.mul(gc, candidate), g.sigmoidSlope(input)))
		w.store(du, g.mul(g.mul(gc, input), g.tanhSlope(candidate)))
		w.store(dcPrev, g.mul(gc, forget))
	})
}

// inPanel names the integer registers of panelNEON. R13 to R17 and R19 walk along the rows of A.
var inPanel = strings.NewReplacer(
	"{p}", "R0", "{c}", "R1", "{a}", "R2", "{b}", "R3", "{n}", "R4", "{rows}", "R5", "{k}", "R6", "{temp}", "R7",
	"{cRow}", "R8", "{aRow}", "R9", "{aCol}", "R10", "{bRow}", "R11",
	"{from}", "R12", "{to}", "R20", "{left}", "R21", "{add}", "R22")

func (n *neon) step(format string, args ...any) { n.line(inPanel.Replace(format), args...) }

// panelNEON has a loop for each width of strip, with tiles of 6, 2 and 1 rows.
func panelNEON(n *neon) {
	n.step("MOVD p+0(FP), {p}")
	for r, name := range []string{"c", "a", "b"} {
		n.pointer(name, r+1)
	}
	n.step("MOVD layout_n({p}), {n}")
	n.step("MOVBU layout_add({p}), {add}")
	for _, stride := range []string{"cRow", "aRow", "aCol", "bRow"} {
		n.step("MOVD layout_" + stride + "({p}), {temp}")
		n.step("LSL $3, {temp}, {" + stride + "}")
	}
	for cols := 8; cols > 0; cols-- {
		other, matrix := n.newLabel(), n.newLabel()
		n.step("MOVD layout_cols({p}), {temp}")
		n.step("CMP $%d, {temp}", cols)
		n.step("BNE %s", other)
		n.place(matrix)
		n.step("MOVD layout_rows({p}), {rows}")
		n.step("MOVD {c}, {to}")
		n.step("MOVD {a}, {left}")
		for _, height := range []int{6, 2, 1} {
			top, end := n.newLabel(), n.newLabel()
			n.place(top)
			n.step("CMP $%d, {rows}", height)
			n.step("BLT %s", end)
			n.tile(height, cols)
			n.step("SUB $%d, {rows}", height)
			n.step("B %s", top)
			n.place(end)
		}
		for _, name := range []string{"c", "a", "b"} {
			n.step("MOVD layout_" + name + "Step({p}), {temp}")
			n.step("ADD {temp}<<3, {" + name + "}")
		}
		n.step("SUBS $1, {n}")
		n.step("BNE %s", matrix)
		n.step("RET")
		n.place(other)
	}
}

// tile keeps row i of C in the registers from 4i on, and a row of B in those from 24 on.
func (n *neon) tile(height, cols int) {
	vectors := (cols + 1) / 2
	walkers := []int{13, 14, 15, 16, 17, 19}
	top := n.newLabel()
	stores := n.newLabel()
	for i := range height {
		n.step("MOVD {left}, R%d", walkers[i])
		n.step("ADD {aRow}, {left}")
		for j := range vectors {
			n.step("VEOR V%[1]d.B16, V%[1]d.B16, V%[1]d.B16", 4*i+j)
		}
	}
	n.step("MOVD {b}, {from}")
	n.step("MOVD layout_inner({p}), {k}")
	n.place(top)
	n.row("VLD1 (%s), [%s]", "FMOVD %[2]d(%[1]s), F%[3]d", "{from}", 24, cols)
	n.step("ADD {bRow}, {from}")
	for i := range height {
		n.step("VLD1R.P (R%d)({aCol}), [V%d.D2]", walkers[i], 28+i%4)
		for j := range vectors {
			n.step("VFMLA V%d.D2, V%d.D2, V%d.D2", 24+j, 28+i%4, 4*i+j)
		}
	}
	n.step("SUBS $1, {k}")
	n.step("BNE %s", top)

	n.step("CBZ {add}, %s", stores)
	n.step("MOVD {to}, {from}")
	for i := range height {
		n.row("VLD1 (%s), [%s]", "FMOVD %[2]d(%[1]s), F%[3]d", "{from}", 24, cols)
		n.step("ADD {cRow}, {from}")
		for j := range vectors {
			n.word("FADD", 4*i+j, 4*i+j, 24+j)
		}
	}
	n.place(stores)
	for i := range height {
		n.row("VST1 [%[2]s], (%[1]s)", "FMOVD F%[3]d, %[2]d(%[1]s)", "{to}", 4*i, cols)
		n.step("ADD {cRow}, {to}")
	}
}

// row moves some values between memory and the registers from first on: the pairs by one instruction, and an odd one
// by the other.
func (n *neon) row(pairs, odd, pointer string, first, cols int) {
	var list []string
	for j := range cols / 2 {
		list = append(list, fmt.Sprintf("V%d.D2", first+j))
	}
	pointer = inPanel.Replace(pointer)
	if cols > 1 {
		n.line(pairs, pointer, strings.Join(list, ", "))
	}
	if cols%2 == 1 {
		n.line(odd, pointer, 8*(cols-1), first+cols/2)
	}
}
