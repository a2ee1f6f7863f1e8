package glasso

import (
	"cmp"
	"math"
	"slices"

	"github.com/spdopt/spdopt/ops/batch"
)

// A lasso minimises ½b'Wb − s·b + Σ a_i·|b_i| by guessing the signs of b, and solving for it under that guess.
type lasso struct {
	w                       batch.Matrices
	active, wanting         []int
	signs, fitted, solution []float64
	root                    []float64
}

func newLasso(w batch.Matrices) lasso {
	d := w.Rows
	return lasso{w: w, signs: make([]float64, d), fitted: make([]float64, d), solution: make([]float64, d), root: make([]float64, d*d)}
}

// solve starts from b, keeps its entry j at zero, and returns Wb. It fails if rounding has made W singular.
func (l *lasso) solve(b, s, a []float64, j int) (fitted []float64, ok bool) {
	d := len(b)
	l.active = l.active[:0]
	for i, v := range b {
		if v != 0 {
			l.active, l.signs[i] = append(l.active, i), math.Copysign(1, v)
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
		excess := func(i int) float64 { return math.Abs(s[i]-l.fitted[i]) - a[i] }
		l.wanting = l.wanting[:0]
		for i, v := range b {
			if v == 0 && i != j && excess(i) > 1e-14 {
				l.wanting = append(l.wanting, i)
			}
		}
		if len(l.wanting) == 0 {
			break
		}
		slices.SortFunc(l.wanting, func(i, k int) int { return cmp.Compare(excess(k), excess(i)) })
		for _, i := range l.wanting[:min(len(l.wanting), 2+len(l.active)/2)] { // with more at once, most would leave again
			l.active, l.signs[i] = append(l.active, i), math.Copysign(1, s[i]-l.fitted[i])
		}
	}
	return l.fitted, true
}

// underSigns solves for the active entries.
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

// advance moves b towards the solution, until an entry would change its sign. That one leaves. It reports whether b arrived.
func (l *lasso) advance(b, a []float64) bool {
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
		} else {
			b[i], kept = b[i]+share*(l.solution[r]-b[i]), append(kept, i)
		}
	}
	l.active = kept
	return len(kept) == before
}
