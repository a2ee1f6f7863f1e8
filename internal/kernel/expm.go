package kernel

import (
	"math"

	"github.com/spdopt/spdopt/internal/work"
)

// A series is the powers and the factors of the polynomial, or their derivatives, for a few matrices.
type series struct {
	powers, factors []float64
	stride          int // between planes: whole strips, and one more so that planes do not alias in cache
	size            int // values in use in each plane
}

func newSeries(s *work.Scratch, size int) series {
	width := tiling[path].width
	stride := roundUp(size, width) + width
	r := series{powers: s.Floats(planes * stride), factors: s.Floats(planes * stride), stride: stride}
	for i := range planes {
		clear(r.powers[i*stride+size : (i+1)*stride]) // subnormal junk would be slow
	}
	return r
}

func (r *series) power(i int) []float64  { return r.powers[i*r.stride:][:r.size] }
func (r *series) factor(i int) []float64 { return r.factors[i*r.stride:][:r.size] }

// combine forms the factors from the powers, first and up, as one wide product.
func (r *series) combine(t *taylor, first int) {
	width := tiling[path].width
	panel(&layout{
		n: (r.size + width - 1) / width, rows: planes, cols: width, inner: t.powers - first,
		cRow: r.stride, cStep: width, aRow: planes, aCol: 1, bRow: r.stride, bStep: width,
	}, r.factors, t.coefficients[first:], r.powers[first*r.stride:])
}

// commuting multiplies n d×d matrices whose products are symmetric.
type commuting struct{ n, d int }

func (m commuting) mul(c, a, b []float64, add bool) {
	p := Product{N: m.n, Rows: m.d, Cols: m.d, Inner: m.d, Add: add, Symmetric: true}
	p.Mul(c, a, b)
}

// derive is the product rule, da·b + a·db. Only the sum is symmetric.
func (m commuting) derive(c, a, da, b, db []float64, add bool) {
	p := Product{N: m.n, Rows: m.d, Cols: m.d, Inner: m.d, Add: add, Symmetric: true, Unfinished: true}
	p.Mul(c, da, b)
	m.mul(c, a, db, true)
}

// Expm sets dst to the exponentials of the n symmetric d×d matrices of x.
func Expm(dst, x []float64, n, d int) { expm(dst, x, nil, n, d) }

// ExpmDerivative sets dst to the Fréchet derivative of expm at symmetric x in the symmetric direction e.
func ExpmDerivative(dst, x, e []float64, n, d int) {
	need(n*d*d, e)
	expm(dst, x, e, n, d)
}

// expm stores the derivative if there is a direction e, and else the value.
func expm(dst, x, e []float64, n, d int) {
	size := d * d
	need(n*size, dst, x)
	if n*size == 0 {
		return
	}

	s := work.Borrow()
	defer s.Release()
	count := min(n, chunk(2*size))
	v, halvings := newSeries(s, count*size), s.Floats(count)
	var dv series
	if e != nil {
		dv = newSeries(s, count*size)
	}
	v.size = count * size
	setIdentity(v.power(0), d)

	for from := 0; from < n; from += count {
		m := commuting{min(count, n-from), d}
		v.size, dv.size = m.n*size, m.n*size
		out := dst[from*size:][:v.size]

		copy(v.power(1), x[from*size:])
		m.mul(v.power(2), v.power(1), v.power(1), false)
		DotEach(halvings[:m.n], v.power(2), v.power(2))
		t := &degree18
		if chunk(2*size) == 1 { // matrices taken together share a degree, which must not depend on the others
			t = cheapest(halvings[0])
		}

		halved := v.halve(m, halvings[:m.n])
		v.expand(m, t)
		if e == nil || halved {
			m.mul(v.factor(planeResult), v.factor(planeOffset), v.factor(planeInner), true)
		}

		if e == nil {
			copy(out, v.factor(planeResult))
		} else {
			copy(dv.power(1), e[from*size:])
			dv.differentiate(m, t, &v)
			copy(out, dv.factor(planeResult))
		}
		for i := 0; halved && i < m.n; i++ {
			value := v.factor(planeResult)[i*size:][:size]
			square(out[i*size:][:size], value, v.power(1)[:size], d, int(halvings[i]), e != nil)
		}
	}
}

func setIdentity(x []float64, d int) {
	clear(x)
	for ; len(x) > 0; x = x[d*d:] {
		for i := range d {
			x[i*d+i] = 1
		}
	}
}

// halve halves each X until it is within reach. It is given each ‖X²‖_F², and leaves the count there.
func (r *series) halve(m commuting, halvings []float64) (halved bool) {
	size := m.d * m.d
	for i, quartic := range halvings {
		halvings[i] = 0
		if degree18.reaches(quartic) {
			continue
		}

		x, xx := r.power(1)[i*size:][:size], r.power(2)[i*size:][:size]
		shift := 0
		if !(quartic <= math.MaxFloat64) {
			shift = normalize(x)
			if shift > 1023 {
				continue // no number of squarings mends a NaN
			}
			commuting{1, m.d}.mul(xx, x, x, false)
			quartic = Dot(xx, xx)
		}

		_, more := math.Frexp(math.Sqrt(math.Sqrt(quartic)) / degree18.reach)
		f := math.Ldexp(1, -more)
		Scale(x, f, x)
		Scale(xx, f*f, xx)
		halvings[i], halved = float64(shift+more), true
	}
	return halved
}

// normalize divides x by the power of two that brings its largest entry near 1, and returns the power.
// That is 1024 if x is not finite.
func normalize(x []float64) (exponent int) {
	var most uint64
	for _, v := range x {
		most = max(most, math.Float64bits(v)<<1)
	}
	exponent = int(most>>53) - 1023
	Scale(x, math.Ldexp(1, -exponent), x)
	return exponent
}

// madeOf says which two powers give each of X², X³ and X⁶.
var madeOf = [planes][2]int{2: {1, 1}, 3: {2, 1}, 4: {3, 3}}

// expand goes on from X and X² to the two factors of the last product.
func (r *series) expand(m commuting, t *taylor) {
	for i := 3; i < t.powers; i++ {
		m.mul(r.power(i), r.power(madeOf[i][0]), r.power(madeOf[i][1]), false)
	}
	r.combine(t, 0)
	m.mul(r.factor(planeInner), r.factor(planeLeft), r.factor(planeRight), true)
	add(r.factor(planeOffset), r.factor(planeOffset), r.factor(planeInner))
}

// differentiate follows each step that made v, from the direction in the place of X.
func (r *series) differentiate(m commuting, t *taylor, v *series) {
	for i := 2; i < t.powers; i++ {
		a, b := madeOf[i][0], madeOf[i][1]
		m.derive(r.power(i), v.power(a), r.power(a), v.power(b), r.power(b), false)
	}
	r.combine(t, 1)
	product := func(c, a, b int) { m.derive(r.factor(c), v.factor(a), r.factor(a), v.factor(b), r.factor(b), true) }
	product(planeInner, planeLeft, planeRight)
	add(r.factor(planeOffset), r.factor(planeOffset), r.factor(planeInner))
	product(planeResult, planeOffset, planeInner)
}

// square undoes the halvings of one matrix, whose exponential so far is value. The result out is that
// exponential too, or else its derivative, which still lacks the direction's halvings.
func square(out, value, work []float64, d, times int, derivative bool) {
	m := commuting{1, d}
	for i := range times {
		if !derivative {
			m.mul(work, out, out, false)
			copy(out, work)
			continue
		}
		m.derive(work, value, out, value, out, false)
		Scale(out, 0.5, work)
		if i < times-1 {
			m.mul(work, value, value, false)
			copy(value, work)
		}
	}
}

// Bound shrinks each of the n symmetric d×d matrices S of x to S / sqrt(1 + ‖S²‖_F / radius²).
func Bound(x []float64, n, d int, radius float64) {
	size := d * d
	need(n*size, x)

	s := work.Borrow()
	defer s.Release()
	count, inverse := min(n, chunk(size)), 1/radius/radius
	squares, factors := s.Floats(count*size), s.Floats(count)

	for from := 0; from < n; from += count {
		m := commuting{min(count, n-from), d}
		part, factors := x[from*size:][:m.n*size], factors[:m.n]
		m.mul(squares, part, part, false)
		DotEach(factors, squares[:len(part)], squares)

		for i, quartic := range factors {
			one := 1.0
			if !(quartic <= math.MaxFloat64) {
				huge := part[i*size:][:size]
				one = math.Ldexp(1, -2*normalize(huge))
				commuting{1, d}.mul(squares, huge, huge, false)
				quartic = Dot(squares[:size], squares)
			}
			factors[i] = 1 / math.Sqrt(one+math.Sqrt(quartic)*inverse)
		}
		ScaleEach(part, factors, part)
	}
}
