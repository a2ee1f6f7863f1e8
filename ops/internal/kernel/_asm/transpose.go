package main

import (
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A grid addresses four rows that are a stride apart.
type grid struct{ stride, stride3 reg.Register }

func (g *gen) grid(stride Op) grid {
	s := g.bytes(stride)
	return grid{s, g.lea(at(s).Idx(s, 2))}
}

func (r grid) at(p reg.Register, row, col int) Mem {
	return []Mem{at(p), at(p).Idx(r.stride, 1), at(p).Idx(r.stride, 2), at(p).Idx(r.stride3, 1)}[row].Offset(8 * col)
}

// transpose4x4 loads half rows, which leaves only the cheap shuffles within a half to do.
func (g *gen) transpose4x4(dst reg.Register, to grid, x reg.Register, from grid) {
	for col := 0; col < 4; col += 2 {
		halves := func(row int) vec {
			v := g.YMM()
			g.VBROADCASTF128(from.at(x, row, col), v)
			g.VINSERTF128(Imm(1), from.at(x, row+2, col), v, v)
			return vec{v}
		}
		even, odd := halves(0), halves(1)
		g.VMOVUPD(g.binary(g.VUNPCKLPD, even, odd)[0], to.at(dst, col, 0))
		g.VMOVUPD(g.binary(g.VUNPCKHPD, even, odd)[0], to.at(dst, col+1, 0))
	}
}

// fours covers 0 to size, at least 4, by blocks of 4, the last moved back to overlap the one before.
// The body finds its block through the pointers, which advance by their strides in bytes.
func (g *gen) fours(size Op, pointers []reg.Register, strides []Op, body func()) {
	left, top, done := g.gp(size), g.newLabel("block"), g.newLabel("done")
	g.place(top)
	body()
	g.SUBQ(Imm(4), left)
	g.JLE(done)
	step := g.gp(U32(4))
	g.CMPQ(left, step)
	g.CMOVQLT(left, step)
	for i, p := range pointers {
		if strides[i] == nil {
			g.LEAQ(at(p).Idx(step, 8), p)
			continue
		}
		move := g.gp(step)
		g.IMULQ(strides[i], move)
		g.ADDQ(move, p)
	}
	g.JMP(top)
	g.place(done)
}

func transposeBlocks(g *gen) {
	to, from := g.grid(g.arg("dstStride")), g.grid(g.arg("stride"))
	dstLeft, xLeft := g.local(g.pointer("dst")), g.local(g.pointer("x"))
	g.times(g.local(g.gp(g.arg("n"))), func() {
		dstRow, xCol := g.gp(dstLeft), g.gp(xLeft)
		g.fours(g.arg("cols"), []reg.Register{dstRow, xCol}, []Op{to.stride, nil}, func() {
			dst, x := g.gp(dstRow), g.gp(xCol)
			g.fours(g.arg("rows"), []reg.Register{dst, x}, []Op{nil, from.stride}, func() { g.transpose4x4(dst, to, x, from) })
		})
		for _, move := range [][3]Op{{g.arg("cols"), to.stride, dstLeft}, {g.arg("rows"), from.stride, xLeft}} {
			size := g.gp(move[0])
			g.IMULQ(move[1], size)
			g.ADDQ(size, move[2])
		}
	})
}

// mirror takes four rows at a time: whole blocks up to the diagonal, then six single values. The
// rows left over go value by value.
func mirror(g *gen) {
	row, rows := g.pointer("x"), g.grid(g.arg("d"))
	move := func(to, from Mem) { g.MOVQ(g.gp(from), to) }
	g.times(g.gp(g.arg("n")), func() {
		col, i := g.gp(row), g.gp(U32(0))
		quads, rest := g.gp(g.arg("d")), g.gp(g.arg("d"))
		g.SHRQ(Imm(2), quads)
		g.ANDQ(Imm(3), rest)
		g.times(quads, func() {
			from, to, blocks := g.gp(row), g.gp(col), g.gp(i)
			g.SHRQ(Imm(2), blocks)
			g.times(blocks, func() {
				g.transpose4x4(to, rows, from, rows)
				g.ADDQ(Imm(32), from)
				g.LEAQ(at(to).Idx(rows.stride, 4), to)
			})
			for r := range 4 {
				for c := range r {
					move(rows.at(from, c, r), rows.at(from, r, c))
				}
			}
			g.LEAQ(at(row).Idx(rows.stride, 4), row)
			g.ADDQ(Imm(32), col)
			g.ADDQ(Imm(4), i)
		})
		g.times(rest, func() {
			from, to := g.gp(row), g.gp(col)
			g.times(g.gp(i), func() {
				move(at(to), at(from))
				g.ADDQ(Imm(8), from)
				g.ADDQ(rows.stride, to)
			})
			g.ADDQ(rows.stride, row)
			g.ADDQ(Imm(8), col)
			g.INCQ(i)
		})
	})
}
