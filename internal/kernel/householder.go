package kernel

import "math"

// A householder reduces n matrices a to tridiagonal form, from the last row up. They take each step
// together, which shares out its overhead. Row k is left holding the v of reflection k, which is
// I + tau·v vᵀ on the first k coordinates.
type householder struct {
	n, d, stride int
	a, q         []float64 // n matrices of d rows, stride apart
	tau          []float64 // for each k, chaseLanes values
	work         []float64 // three planes of a vector for each matrix
}

// load copies x with its largest entry scaled to about 1. The exponent is 1024 if x is not finite.
func (h *householder) load(lane int, x []float64) (exponent int) {
	full := h.q[:len(x)]
	copy(full, x)
	exponent = normalize(full)
	mirror(full, 1, h.d)
	for i := range h.d {
		copy(h.row(lane, i), full[i*h.d:][:h.d])
	}
	return exponent
}

func (h *householder) row(lane, i int) []float64 { return h.a[(lane*h.d+i)*h.stride:][:h.d] }

// gather copies row k of each matrix, up to the diagonal, into the first plane, and returns the planes.
func (h *householder) gather(k int) (v, w, spare []float64) {
	size := h.n * k
	for lane := range h.n {
		copy(h.work[lane*k:], h.row(lane, k)[:k])
	}
	return h.work[:size], h.work[size:][:size], h.work[2*size:][:size]
}

// times sets each w to tau·vᵀ m, for the leading k×k block of m.
func (h *householder) times(w, v, m []float64, k int) {
	l := layout{n: h.n, rows: 1, cols: k, inner: k, cStep: k, aCol: 1, aStep: k, bRow: h.stride, bStep: h.d * h.stride}
	l.mul(w, v, m)
	scaleEach(w, h.tau[k*chaseLanes:][:h.n], w, k)
}

// update adds to each leading k×k block of m the outer product of the first plane with the second, and at
// rank 2 also that of the second with the third.
func (h *householder) update(m []float64, k, rank int) {
	plane := h.n * k
	l := layout{
		n: h.n, rows: k, cols: k, inner: rank, cRow: h.stride, cStep: h.d * h.stride,
		aRow: 1, aCol: plane, aStep: k, bRow: plane, bStep: k, add: true,
	}
	l.mul(m, h.work, h.work[plane:])
}

// reflection turns x into the v of the reflection that leaves of x only a last entry, which it returns.
func reflection(x []float64) (last, tau float64) {
	k := len(x) - 1
	alpha, rest := x[k], Dot(x[:k], x)
	if !(rest > tiny) {
		return alpha, 0
	}

	beta := -math.Copysign(math.Sqrt(alpha*alpha+rest), alpha)
	x[k] = alpha - beta
	return beta, 1 / (beta * (alpha - beta))
}

func (h *householder) reduce(rows []band) {
	var storage [chaseLanes]float64
	dots := storage[:h.n]
	for k := h.d - 1; k > 0; k-- {
		v, w, spare := h.gather(k)
		tau := h.tau[k*chaseLanes:][:h.n]
		for lane := range tau {
			row := h.row(lane, k)
			rows[k].d[lane] = row[k]
			rows[k-1].e[lane], tau[lane] = reflection(row[:k])
			v[lane*k+k-1] = row[k-1]
		}

		// With p = tau·A v and w = p + tau/2·(pᵀv)·v, the block becomes A + v wᵀ + w vᵀ.
		h.times(w, v, h.a, k)
		dotEach(dots, w, v, k)
		for lane := range dots {
			dots[lane] *= tau[lane] / 2
		}
		scaleEach(spare, dots, v, k)
		add(w, w, spare)
		copy(spare, v)
		h.update(h.a, k, 2)
	}

	for lane := range h.n {
		rows[0].d[lane] = h.row(lane, 0)[0]
	}
}

// accumulate replaces each matrix by the product of its reflections.
func (h *householder) accumulate() {
	q := h.q[:h.n*h.d*h.stride]
	clear(q)
	for lane := range h.n {
		for i := range h.d {
			q[(lane*h.d+i)*h.stride+i] = 1
		}
	}

	for k := 2; k < h.d; k++ {
		v, w, _ := h.gather(k)
		h.times(w, v, q, k)
		h.update(q, k, 1)
	}

	clear(h.a[:len(q)])
	transpose(h.a, q, h.n, h.d, h.d, h.stride, h.stride)
}
