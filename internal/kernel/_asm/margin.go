package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/operand" //nolint:revive // avo is meant to read as assembly
	"github.com/mmcloughlin/avo/reg"
)

// A pairRow gives the formula of the margin term one stretch of a tile's row. The kernel package's Margin names the
// planes.
type pairRow struct {
	tile, across, down func(plane int) vec
	weight             func() vec
	put                func(c vec)
	update             func(plane int, f func(sum vec) vec)
}

func (g formulas) margin(r pairRow, along bool) {
	square := func(plane int) vec {
		return g.subMul(g.add(r.across(plane), r.down(plane)), r.tile(plane), g.constant(2))
	}
	s := square(0)
	r.update(2, func(least vec) vec { return g.least(least, g.subMul(g.copy(s), r.down(0), g.constant(1e-6))) })
	var c vec
	if along {
		edge := g.addMul(g.copy(g.constant(1)), r.down(0), g.constant(1e-14))
		inside := g.clamp(g.mul(g.sub(edge, s), g.constant(1e300)), 0, 0.5)
		r.update(1, func(sum vec) vec { return g.add(sum, inside) })
		root := g.inverseRoot(g.clamp(s, 1e-200, 2))
		c = g.mul(g.mul(g.mul(g.mul(inside, root), root), root), square(1))
	} else {
		root := g.inverseRoot(s)
		c = g.least(g.constant(0), g.sub(g.constant(1), root))
		gap := g.mul(g.mul(s, root), c)
		r.update(1, func(sum vec) vec { return g.addMul(sum, gap, gap) })
	}
	c = g.mul(c, r.weight())
	r.put(c)
	r.update(0, func(sum vec) vec { return g.add(sum, c) })
}

func (g *gen) least(a, b vec) vec { return g.binary(g.VMINPD, a, b) }

// inverseRoot corrects an estimate, which is several times as fast as a root and a division.
func (g *gen) inverseRoot(x vec) vec {
	if g.wide() { // the estimate has 14 bits, so four terms of the series of (1 − e)^-½ are enough
		y := g.into(func(i int, dst Op) { g.VRSQRT14PD(x[i], dst) })
		e := g.fused(g.VFNMADD213PD, g.mul(x, y), y, g.constant(1))
		return g.addMul(y, g.mul(y, e), formulas{g}.polynomial(e, 5.0/16, 3.0/8, 0.5))
	}
	y, half := g.binary(g.VPSUBQ, g.bits(0x5fe6eb50c7b537a9), g.shift(g.VPSRLQ, x, 1)), g.mul(x, g.constant(0.5))
	for range 4 { // Newton's steps, from a halved exponent, which is right to 4%
		g.addMul(y, y, g.subMul(g.copy(g.constant(0.5)), g.mul(half, y), y))
	}
	return y
}

func margin(along bool) func(*gen) {
	return func(g *gen) {
		cols, rows := g.gp(g.length("sums")), g.gp(g.length("down"))
		g.SHRQ(Imm(2), cols)
		g.SHRQ(Imm(1), rows)
		sums := g.pointer("sums")
		planes := [3]reg.Register{sums, g.lea(g.element(sums, cols))}
		planes[2] = g.lea(g.element(planes[1], cols))
		size := g.gp(g.length("tile"))
		g.SHRQ(Imm(1), size)
		tile := g.pointer("tile")
		across := g.pointer("across")
		down := g.pointer("down")
		tiles := [2]reg.Register{tile, g.lea(g.element(tile, size))}
		acrosses := [2]reg.Register{across, g.lea(g.element(across, cols))}
		weight, n := g.broadcast(g.arg("weight")), g.local(cols)
		g.times(rows, func() {
			norms := [2]Op{g.broadcast(at(down)), g.broadcast(at(down).Offset(8))}
			g.stream(n, map[bool]int{true: 4, false: 2}[g.wide()], func(c cursor) {
				formulas{g}.margin(pairRow{
					tile:   func(plane int) vec { return c.load(tiles[plane]) },
					across: func(plane int) vec { return c.load(acrosses[plane]) },
					down:   func(plane int) vec { return g.same(norms[plane]) },
					weight: func() vec { return g.same(weight) },
					put:    func(x vec) { c.store(tile, x) },
					update: func(plane int, f func(vec) vec) { c.store(planes[plane], f(c.load(planes[plane]))) },
				}, along)
			})
			g.ADDQ(Imm(16), down)
			step := g.bytes(n)
			g.ADDQ(step, tiles[0])
			g.ADDQ(step, tiles[1])
		})
	}
}

func (n *neon) least(a, b vec) vec { return n.binary("FMIN", a, b) }

func (n *neon) inverseRoot(x vec) vec {
	return n.div(n.constant(1), n.each(func(r ...any) {
		n.line("WORD $0x%08x // FSQRT V%d.2D, V%d.2D", 0x6ee1f800|r[1].(int)<<5|r[0].(int), r[0], r[1])
	}, nil, x))
}

// marginNEON has a pointer to read by and another to write by, as each moves on when it is used.
func marginNEON(along bool) func(*neon) {
	return func(n *neon) {
		const tile, out, across, from, to, norms, weight, down, rows, cols = 0, 2, 3, 5, 8, 11, 13, 14, 15, 16
		half := func(name string, by, r int) {
			n.length(name)
			n.line("LSR $%d, R%d, R%d", by, count, r)
		}
		half("down", 1, rows)
		half("sums", 2, cols)
		half("tile", 1, tile+1)
		n.pointer("tile", tile)
		n.pointer("tile", out)
		n.pointer("down", down)
		n.line("ADD R%d<<3, R%d, R%d", tile+1, tile, tile+1)
		n.line("MOVD weight+%d(FP), R%d", n.offsets["weight"], weight)
		top := n.newLabel()
		n.place(top)
		for first, name := range []string{across: "across", from: "sums", to: "sums"} {
			if name != "" {
				n.pointer(name, first)
				for r := first; r < first+map[string]int{"across": 1, "sums": 2}[name]; r++ {
					n.line("ADD R%d<<3, R%d, R%d", cols, r, r+1)
				}
			}
		}
		n.line("LDP.P 16(R%d), (R%d, R%d)", down, norms, norms+1)
		n.line("MOVD R%d, R%d", cols, count)
		spread := func(r int) vec { return n.plain(fmt.Sprintf("VDUP R%d, V%%d.D2", r), nil) }
		n.stream(func(w walk) {
			formulas{n}.margin(pairRow{
				tile:   func(plane int) vec { return w.load(tile + plane) },
				across: func(plane int) vec { return w.load(across + plane) },
				down:   func(plane int) vec { return spread(norms + plane) },
				weight: func() vec { return spread(weight) },
				put:    func(x vec) { w.store(out, x) },
				update: func(plane int, f func(vec) vec) { w.store(to+plane, f(w.load(from+plane))) },
			}, along)
		})
		n.line("SUBS $1, R%d", rows)
		n.line("BNE %s", top)
	}
}
