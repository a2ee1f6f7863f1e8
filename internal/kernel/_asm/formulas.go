package main

import "math"

// An arithmetic is what the formulas need of an instruction set.
type arithmetic interface {
	format() format
	constant(x float64) vec
	copy(x vec) vec
	add(a, b vec) vec
	sub(a, b vec) vec
	mul(a, b vec) vec
	div(a, b vec) vec

	// These overwrite x with x + a·b, x − a·b and x·a + b, and return it.
	addMul(x, a, b vec) vec
	subMul(x, a, b vec) vec
	mulAdd(x, a, b vec) vec

	clamp(x vec, low, high float64) vec // which keeps a NaN
	least(a, b vec) vec
	inverseRoot(x vec) vec      // of a normal number, to about two roundings
	powerOfTwo(rounded vec) vec // 2ᵏ, from k plus the format's rounder
}

// A format is a kind of floating-point number.
type format struct {
	size, fraction int     // in bytes and in bits
	rounder        float64 // adding it rounds to an integer k, and leaves in the low bits the exponent field of 2ᵏ
	ln2High        float64 // math.Ln2 in the format
	overflow       float64 // an x whose 2ᵏ is just infinite
}

var (
	double = format{8, 52, 0x1.8p52 + 1023, math.Ln2, 710}
	single = format{4, 23, 0x1.8p23 + 127, float64(float32(math.Ln2)), 88.8}
)

const (
	ln2High = 0x1.62e42fefa39efp-1 // math.Ln2 as a float64
	ln2Low  = math.Ln2 - ln2High
)

// formulas are written once for every instruction set and format.
type formulas struct{ arithmetic }

// polynomial takes its coefficients from the highest power down.
func (g formulas) polynomial(x vec, coefficients ...float64) vec {
	p := g.copy(g.constant(coefficients[0]))
	for _, c := range coefficients[1:] {
		g.mulAdd(p, x, g.constant(c))
	}
	return p
}

// split writes exp(rate·x) as 2ᵏ (p+q)/(p−q), and returns k plus rounder. The ratio q/p is the
// sixth convergent of the continued fraction of tanh, at half of what is left of rate·x, and is
// off by less than 1e-18. Sigmoid and tanh must divide anyway, so the fraction costs them about
// half of what a polynomial would. It overwrites x.
func (g formulas) split(x vec, rate float64) (rounded, p, q vec) {
	rounded = g.addMul(g.copy(g.constant(g.format().rounder)), x, g.constant(rate/math.Ln2))
	k := g.sub(rounded, g.constant(g.format().rounder))
	g.subMul(x, k, g.constant(g.format().ln2High/rate))
	g.subMul(x, k, g.constant((ln2High-g.format().ln2High+ln2Low)/rate))
	square, h := g.mul(x, x), rate/2
	term := func(c, power float64) float64 { return c / 10395 * math.Pow(h, power) }
	q = g.mul(g.polynomial(square, term(21, 5), term(1260, 3), h), x)
	p = g.polynomial(square, term(1, 6), term(210, 4), term(4725, 2), 1)
	return rounded, p, q
}

func (g formulas) exp(x vec) vec {
	rounded, p, q := g.split(g.clamp(x, -746, 710), 1)
	y := g.div(q, g.sub(p, q))
	g.mulAdd(y, g.constant(2), g.constant(1))
	// 2ᵏ goes on in two halves, as it may be out of range where the result is not.
	half := g.mulAdd(g.sub(rounded, g.constant(g.format().rounder)), g.constant(0.5), g.constant(g.format().rounder))
	rest := g.add(g.sub(rounded, half), g.constant(g.format().rounder))
	return g.mul(g.mul(y, g.powerOfTwo(half)), g.powerOfTwo(rest))
}

// sigmoid relies on 2ᵏ being +Inf at the lower clamp, which makes the result 0.
func (g formulas) sigmoid(x vec) vec {
	rounded, p, q := g.split(g.clamp(x, -g.format().overflow, 50), -1)
	below := g.sub(p, q)
	return g.div(below, g.mulAdd(g.add(p, q), g.powerOfTwo(rounded), below))
}

// tanh is arranged to be q/p when k is 0, so that nothing cancels at small x.
func (g formulas) tanh(x vec) vec {
	rounded, p, q := g.split(g.clamp(x, -20, 20), 2)
	power := g.powerOfTwo(rounded)
	less, more := g.sub(power, g.constant(1)), g.add(power, g.constant(1))
	top := g.mul(more, q)
	bottom := g.mul(less, q)
	return g.div(g.addMul(top, less, p), g.addMul(bottom, more, p))
}

func (g formulas) sigmoidSlope(y vec) vec { return g.subMul(g.copy(y), y, y) }
func (g formulas) tanhSlope(y vec) vec    { return g.subMul(g.copy(g.constant(1)), y, y) }
