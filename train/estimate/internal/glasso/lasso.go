package glasso

import (
	"cmp"
	"math"
	"slices"

	"github.com/spdopt/spdopt/ops/batch"
)

// A lasso minimises ½b'Wb − s·b + Σ a_i·|b_i| by guessing the signs of b, and solving for it under that guess. This is
// the feature-sign search of Lee, Battle, Raina and Ng (2007).
type lasso struct {
	w        batch.Matrices
	active   []int     // the entries of b that are not held at zero
	signs    []float64 // guessed for those
	solution []float64 // for those, under that guess
	fitted   []float64 // Wb

	wanting []int // scratch
	root    []float64
}

func newLasso(w batch.Matrices) lasso {
	d := w.Rows
	return lasso{
		w:        w,
		signs:    make([]float64, d),
		solution: make([]float64, d),
		fitted:   make([]float64, d),
		root:     make([]float64, d*d),
	}
}

// solve starts from b, keeps its entry j at zero, and returns Wb. It fails if rounding has made W singular.
func (l *lasso) solve(b, s, a []float64, j int) (fitted []float64, ok bool) {
	d := len(b)
	l.active = l.active[:0]
	for i, v := range b {
		if v != 0 {
			l.activate(i, v)
		}
	}

	for range 10*d + 10 { // every guess lowers the loss, so only rounding could go round in a circle
		if !l.underSigns(s, a) {
			return nil, false
		}
		if !l.advance(b, a) {
			continue
		}

		clear(l.fitted)
		for _, i := range l.active {
			batch.AddScaled(l.fitted, b[i], l.w.Data[i*d:][:d])
		}
		if !l.admit(b, s, a, j) {
			break
		}
	}
	return l.fitted, true
}

func (l *lasso) activate(i int, sign float64) {
	l.active = append(l.active, i)
	l.signs[i] = math.Copysign(1, sign)
}

// admit activates the zeros whose gradient most exceeds their penalty. If there are none, b is the optimum.
func (l *lasso) admit(b, s, a []float64, j int) bool {
	const rounding = 1e-14
	excess := func(i int) float64 { return math.Abs(s[i]-l.fitted[i]) - a[i] }
	l.wanting = l.wanting[:0]
	for i, v := range b {
		if v == 0 && i != j && excess(i) > rounding {
			l.wanting = append(l.wanting, i)
		}
	}

	slices.SortFunc(l.wanting, func(i, k int) int { return cmp.Compare(excess(k), excess(i)) })
	most := 2 + len(l.active)/2 // with more at once, most would leave again
	for _, i := range l.wanting[:min(len(l.wanting), most)] {
		l.activate(i, s[i]-l.fitted[i])
	}
	return len(l.wanting) > 0
}

// underSigns solves Wx = s − a∘signs among the active entries, by Cholesky's method.
func (l *lasso) underSigns(s, a []float64) bool {
	k, d := len(l.active), l.w.Rows
	if k == 0 {
		return true
	}
	root, x := batch.Of(l.root[:k*k], 1, k, k), l.solution[:k]
	for r, i := range l.active {
		from, to := l.w.Data[i*d:][:d], root.Data[r*k:][:r+1]
		for c := range to {
			to[c] = from[l.active[c]]
		}
	}
	if batch.Cholesky(root, root) != nil {
		return false
	}

	for r, i := range l.active {
		x[r] = (s[i] - a[i]*l.signs[i] - batch.Dot(root.Data[r*k:][:r], x[:r])) / root.Data[r*(k+1)]
	}
	for r := k - 1; r >= 0; r-- {
		x[r] /= root.Data[r*(k+1)]
		batch.AddScaled(x[:r], -x[r], root.Data[r*k:][:r])
	}
	return true
}

// advance moves b towards the solution, until an entry would change its sign. That one leaves. It reports whether b
// arrived.
func (l *lasso) advance(b, a []float64) bool {
	// crossing is the share of the way at which entry i reaches zero. Without a penalty, its sign does not matter.
	crossing := func(r, i int) float64 {
		if l.solution[r]*l.signs[i] >= 0 || a[i] == 0 {
			return math.Inf(1)
		}
		return b[i] / (b[i] - l.solution[r])
	}
	share := 1.0
	for r, i := range l.active {
		share = min(share, crossing(r, i))
	}

	before, kept := len(l.active), l.active[:0]
	for r, i := range l.active {
		if crossing(r, i) <= share {
			b[i] = 0
			continue
		}
		b[i] += share * (l.solution[r] - b[i])
		kept = append(kept, i)
	}
	l.active = kept
	return len(kept) == before
}
