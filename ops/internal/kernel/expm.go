package kernel

import "math"

// The Taylor polynomial of degree 18 takes five products (Bader, Blanes and Casas, "Computing the
// matrix exponential with an optimized Taylor polynomial approximation", 2019). With each factor a
// combination of the powers X, X², X³, X⁶ and I,
//
//	ninth = left·right + ninth₀,  exp X ≈ (ninth + offset)·ninth + result₀.
const (
	planeLeft = iota
	planeRight
	planeNinth
	planeOffset
	planeResult
	planes
)

// reach is the spectral radius up to which the polynomial is exact in float64.
const reach = 1.09

// moved is the paper's constant term of ninth₀. Moving it out makes exp 0 exactly I.
const moved = -9.04316832390810593223e-02

var taylor = [planes * planes]float64{
	-1.00365581030144618291e-01, -8.02924648241156932449e-03, -8.92138498045729985177e-04, 0, 0,
	0, -9.23364619367118555360e-02, -1.69364939002081722752e-02, -1.40086798182036094347e-05, 0,
	-6.76404519071381882256e-02, 6.75961301770459654925e-02, 2.95552570429315521194e-02, -1.39180257516060693404e-05, 0,

	1.68015813878906206114e+00, 5.71779846478865511061e-02, -6.98210122488052056106e-03, 3.34975017086070470649e-05,
	-1.09676396052962061844e+01 + 2*moved,

	3.97849749499645077844e-01 + moved*1.68015813878906206114e+00,
	1.36783778460411720168e+00 + moved*5.71779846478865511061e-02,
	4.98289622525382669416e-01 - moved*6.98210122488052056106e-03,
	-6.37898194594723280150e-04 + moved*3.34975017086070470649e-05,
	1,
}

// A series is the powers and the factors of the polynomial, or their derivatives, for a few matrices.
type series struct {
	powers, factors []float64
	stride          int // between planes: whole strips, and one more so that planes do not alias in cache
	size            int // values in use in each plane
}

func newSeries(s *scratch, size int) series {
	width := tiling[path].width
	stride := roundUp(size, width) + width
	r := series{powers: s.take(planes * stride), factors: s.take(planes * stride), stride: stride}
	for i := range planes {
		clear(r.powers[i*stride+size : (i+1)*stride]) // subnormal junk would be slow
	}
	return r
}

func (r *series) power(i int) []float64  { return r.powers[i*r.stride:][:r.size] }
func (r *series) factor(i int) []float64 { return r.factors[i*r.stride:][:r.size] }

// combine forms the factors from the first terms powers, as one wide product.
func (r *series) combine(terms int) {
	width := tiling[path].width
	panel(&layout{
		n: (r.size + width - 1) / width, rows: planes, cols: width, inner: terms,
		cRow: r.stride, cStep: width, aRow: planes, aCol: 1, bRow: r.stride, bStep: width,
	}, r.factors, taylor[:], r.powers)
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
	s := borrow()
	defer s.release()
	count := min(n, chunk(2*size))
	v, halvings := newSeries(s, count*size), s.take(count)
	var dv series
	if e != nil {
		dv = newSeries(s, count*size)
	}
	v.size = count * size
	setIdentity(v.power(planes-1), d)
	for from := 0; from < n; from += count {
		m := commuting{min(count, n-from), d}
		v.size, dv.size = m.n*size, m.n*size
		out := dst[from*size:][:v.size]
		copy(v.power(0), x[from*size:])
		halved := v.halve(m, halvings[:m.n])
		v.expand(m)
		if e == nil || halved {
			m.mul(v.factor(planeResult), v.factor(planeOffset), v.factor(planeNinth), true)
		}
		if e == nil {
			copy(out, v.factor(planeResult))
		} else {
			copy(dv.power(0), e[from*size:])
			dv.differentiate(m, &v)
			copy(out, dv.factor(planeResult))
		}
		for i := 0; halved && i < m.n; i++ {
			square(out[i*size:][:size], v.factor(planeResult)[i*size:][:size], v.power(0)[:size], d, int(halvings[i]), e != nil)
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

// halve forms X², and halves each X until ‖X²‖_F^½, a bound on its spectral radius, is within reach.
func (r *series) halve(m commuting, halvings []float64) (halved bool) {
	m.mul(r.power(1), r.power(0), r.power(0), false)
	DotEach(halvings, r.power(1), r.power(1))
	size := m.d * m.d
	for i, quartic := range halvings {
		halvings[i] = 0
		if quartic <= reach*reach*reach*reach {
			continue
		}
		x, xx := r.power(0)[i*size:][:size], r.power(1)[i*size:][:size]
		shift := 0
		if !(quartic <= math.MaxFloat64) {
			shift = normalize(x)
			commuting{1, m.d}.mul(xx, x, x, false)
			quartic = Dot(xx, xx)
		}
		_, more := math.Frexp(math.Sqrt(math.Sqrt(quartic)) / reach)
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

// expand goes on from X and X² to the two factors of the last product.
func (r *series) expand(m commuting) {
	m.mul(r.power(2), r.power(1), r.power(0), false)
	m.mul(r.power(3), r.power(2), r.power(2), false)
	r.combine(planes)
	m.mul(r.factor(planeNinth), r.factor(planeLeft), r.factor(planeRight), true)
	add(r.factor(planeOffset), r.factor(planeOffset), r.factor(planeNinth))
}

// differentiate follows each step that made v, from the direction in the first plane.
func (r *series) differentiate(m commuting, v *series) {
	for i, of := range [...][2]int{{0, 0}, {1, 0}, {2, 2}} {
		m.derive(r.power(i+1), v.power(of[0]), r.power(of[0]), v.power(of[1]), r.power(of[1]), false)
	}
	r.combine(planes - 1)
	product := func(c, a, b int) { m.derive(r.factor(c), v.factor(a), r.factor(a), v.factor(b), r.factor(b), true) }
	product(planeNinth, planeLeft, planeRight)
	add(r.factor(planeOffset), r.factor(planeOffset), r.factor(planeNinth))
	product(planeResult, planeOffset, planeNinth)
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
	s := borrow()
	defer s.release()
	count, inverse := min(n, chunk(size)), 1/radius/radius
	squares, factors := s.take(count*size), s.take(count)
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
