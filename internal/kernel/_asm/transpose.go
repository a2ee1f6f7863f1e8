package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/operand" //nolint:revive // avo is meant to read as assembly
	"github.com/mmcloughlin/avo/reg"
)

// A grid addresses up to eight rows that are a stride apart.
type grid struct {
	g               *gen
	stride, stride3 reg.Register
}

func (g *gen) grid(stride Op) grid {
	s := g.bytes(stride)
	return grid{g, s, g.lea(at(s).Idx(s, 2))}
}

func (r grid) rows(p reg.Register, count int) []Mem {
	rows := []Mem{at(p), at(p).Idx(r.stride, 1), at(p).Idx(r.stride, 2), at(p).Idx(r.stride3, 1)}
	if count <= 4 {
		return rows[:count]
	}
	return append(rows, r.rows(r.g.lea(at(p).Idx(r.stride, 4)), count-4)...)
}

// columns loads a square block, one register wide, as its transpose. Each load takes half a row,
// which leaves only the cheaper shuffles within a half to do.
func (g *gen) columns(rows []Mem) (columns vec) {
	half := g.lanes / 2
	for col := 0; col < g.lanes; col += half {
		var pairs []vec
		for row := 0; row < half; row += 2 {
			halves := func(row int) vec {
				v := g.register()
				low := rows[row].Offset(8 * col)
				high := rows[row+half].Offset(8 * col)
				if g.wide() {
					g.VBROADCASTF64X4(low, v)
					g.VINSERTF64X4(Imm(1), high, v, v)
				} else {
					g.VBROADCASTF128(low, v)
					g.VINSERTF128(Imm(1), high, v, v)
				}
				return vec{v}
			}
			even, odd := halves(row), halves(row+1)
			pairs = append(pairs, g.binary(g.VUNPCKLPD, even, odd), g.binary(g.VUNPCKHPD, even, odd))
		}
		if !g.wide() {
			columns = append(columns, pairs[0][0], pairs[1][0])
			continue
		}
		for _, order := range []Mem{
			g.table("low", 0, 1, 8, 9, 4, 5, 12, 13), g.table("high", 2, 3, 10, 11, 6, 7, 14, 15),
		} {
			for i := range 2 {
				columns = append(columns, g.fused(g.VPERMI2PD, g.copy(vec{order}), pairs[i], pairs[i+2])[0])
			}
		}
	}
	return columns
}

// widestBlocks emits body for AVX2's registers, and in AVX-512 also for its own, which serve if the
// number that measure gives is at least 8.
func (g *gen) widestBlocks(measure func() Op, body func()) {
	if !g.wide() {
		body()
		return
	}
	g.CMPQ(measure(), Imm(8))
	g.either(g.JGE, body, func() {
		g.lanes = 4
		body()
		g.lanes = 8
	})
}

// cover goes from 0 to size, at least a register's width, by blocks of that width, the last moved back
// to overlap the one before. The body finds its block through the pointers: across advances by
// values, and down by rows of the given stride.
func (g *gen) cover(size Op, across, down, stride reg.Register, body func()) {
	left := g.gp(size)
	top := g.newLabel("block")
	done := g.newLabel("done")
	g.place(top)
	body()
	g.SUBQ(Imm(uint64(g.lanes)), left)
	g.JLE(done)
	step := g.gp(U32(g.lanes))
	g.CMPQ(left, step)
	g.CMOVQLT(left, step)
	g.LEAQ(at(across).Idx(step, 8), across)
	g.IMULQ(stride, step)
	g.ADDQ(step, down)
	g.JMP(top)
	g.place(done)
}

func (g *gen) storeRows(rows []Mem, values vec) {
	for i, row := range rows {
		g.VMOVUPD(values[i], row)
	}
}

func transposeBlocks(g *gen) {
	to, from := g.grid(g.arg("dstStride")), g.grid(g.arg("stride"))
	dstLeft, xLeft := g.local(g.pointer("dst")), g.local(g.pointer("x"))
	shorter := func() Op {
		least := g.gp(g.arg("rows"))
		g.CMPQ(least, g.arg("cols"))
		g.CMOVQGT(g.arg("cols"), least)
		return least
	}
	g.widestBlocks(shorter, func() {
		g.times(g.local(g.gp(g.arg("n"))), func() {
			dstRow, xCol := g.gp(dstLeft), g.gp(xLeft)
			g.cover(g.arg("cols"), xCol, dstRow, to.stride, func() {
				dst, x := g.gp(dstRow), g.gp(xCol)
				g.cover(g.arg("rows"), dst, x, from.stride, func() {
					block := g.columns(from.rows(x, g.lanes))
					g.storeRows(to.rows(dst, g.lanes), block)
				})
			})
			for _, move := range [][3]Op{{g.arg("cols"), to.stride, dstLeft}, {g.arg("rows"), from.stride, xLeft}} {
				size := g.gp(move[0])
				g.IMULQ(move[1], size)
				g.ADDQ(size, move[2])
			}
		})
	})
}

// mirror takes a block of rows at a time, and the rows left over value by value.
func mirror(g *gen) {
	row, grid := g.pointer("x"), g.grid(g.arg("d"))
	lessLeftOver := func() Op { // a small matrix cannot afford four more rows left over
		d, four := g.gp(g.arg("d")), g.gp(g.arg("d"))
		g.ANDQ(Imm(4), four)
		g.SHLQ(Imm(3), four)
		g.SUBQ(four, d)
		return d
	}
	g.widestBlocks(lessLeftOver, func() {
		width := uint64(g.lanes)
		g.times(g.gp(g.arg("n")), func() {
			col, i := g.gp(row), g.gp(U32(0))
			whole := g.gp(g.arg("d"))
			g.ANDQ(I8(-g.lanes), whole)
			g.unless(g.JZ, func() {
				g.repeat(func() {
					from, to := g.gp(row), g.gp(col)
					g.CMPQ(from, to)
					g.unless(g.JEQ, func() {
						g.repeat(func() {
							block := g.columns(grid.rows(from, g.lanes))
							g.storeRows(grid.rows(to, g.lanes), block)
							g.ADDQ(Imm(8*width), from)
							g.LEAQ(at(to).Idx(grid.stride, uint8(width)), to)
							g.CMPQ(from, to)
						}, g.JNE)
					})
					g.mirrorBlock(grid.rows(from, g.lanes))
					g.LEAQ(at(row).Idx(grid.stride, uint8(width)), row)
					g.ADDQ(Imm(8*width), col)
					g.ADDQ(Imm(width), i)
					g.CMPQ(i, whole)
				}, g.JLT)
			})
			rest := g.gp(g.arg("d"))
			g.SUBQ(whole, rest)
			g.times(rest, func() {
				from, to := g.gp(row), g.gp(col)
				g.times(g.gp(i), func() {
					g.MOVQ(g.gp(at(from)), at(to))
					g.ADDQ(Imm(8), from)
					g.ADDQ(grid.stride, to)
				})
				g.ADDQ(grid.stride, row)
				g.ADDQ(Imm(8), col)
				g.INCQ(i)
			})
		})
	})
}

// mirrorBlock mirrors a block on the diagonal.
func (g *gen) mirrorBlock(rows []Mem) {
	if !g.wide() {
		for i, row := range rows {
			for j := range i {
				g.MOVQ(g.gp(row.Offset(8*j)), rows[j].Offset(8*i))
			}
		}
		return
	}
	block := g.columns(rows)
	for i, row := range rows[:7] {
		lower := g.K()
		g.KMOVB(g.table(fmt.Sprint("first", i+1), 1<<(i+1)-1), lower)
		g.VMOVUPD(row, lower, block[i])
	}
	g.storeRows(rows[:7], block)
}
