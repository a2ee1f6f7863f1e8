package train_test

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
)

// A smooth function of a flat point returns its value and its gradient.
type smooth func(x []float64) (float64, []float64)

// A wall is one constraint, with the rate at which the least loss grows with its bound.
type wall struct {
	f                        smooth
	lower, upper, multiplier float64
}

// A planted problem is a convex one that is built around its answer.
type planted struct {
	dice
	space         geometry.Geometry
	answer, start []float64
	loss          smooth
	walls         []wall
	weights       []float64 // of the L1 penalty
}

func newPlanted(r dice, space geometry.Geometry, answer ...[]float64) *planted {
	return &planted{dice: r, space: space, answer: slices.Concat(answer...), start: geometry.NewPoint(space).Value}
}

func (r dice) between(low, high float64) float64 { return low + (high-low)*r.Float64() }

func (r dice) normals(n int) []float64 {
	return mapped(make([]float64, n), func(float64) float64 { return r.NormFloat64() })
}

// sparse has zeros in about half of its places, and at times in all.
func (r dice) sparse(n int) []float64 {
	return mapped(r.normals(n), func(v float64) float64 { return float64(r.IntN(2)) * (v + math.Copysign(0.1, v)) })
}

// definite has zeros in about half of the places off its diagonal.
func (r dice) definite(d int) []float64 {
	m := r.sparse(d * d)
	for k := range m {
		m[k] = m[min(k, k%d*d+k/d)]
	}
	for i := range d {
		m[i*d+i] = floats.Norm(m[i*d:][:d], 1) + 0.5
	}
	return m
}

func linear(a []float64) smooth {
	return func(x []float64) (float64, []float64) { return floats.Dot(a, x), slices.Clone(a) }
}

func entry(n, j int) smooth {
	a := make([]float64, n)
	a[j] = 1
	return linear(a)
}

func negative(f smooth) smooth {
	return func(x []float64) (float64, []float64) {
		value, gradient := f(x)
		return -value, floats.ScaleTo(gradient, -1, gradient)
	}
}

func sum(f, g smooth) smooth {
	return func(x []float64) (float64, []float64) {
		value, gradient := f(x)
		more, other := g(x)
		return value + more, floats.AddTo(gradient, gradient, other)
	}
}

// ball is half the squared distance from a centre.
func ball(centre []float64) smooth {
	return func(x []float64) (float64, []float64) {
		miss := floats.SubTo(slices.Clone(x), x, centre)
		return floats.Dot(miss, miss) / 2, miss
	}
}

// ridges is Σ h(a·x) over 2n random vectors a. h gives its slope too.
func (r dice) ridges(n int, h func(t float64) (value, slope float64)) smooth {
	all := r.normals(2 * n * n)
	floats.Scale(1/math.Sqrt(float64(n)), all)
	return func(x []float64) (total float64, gradient []float64) {
		gradient = make([]float64, n)
		for a := range slices.Chunk(all, n) {
			value, slope := h(floats.Dot(a, x))
			total += value
			floats.AddScaled(gradient, slope, a)
		}
		return total, gradient
	}
}

func square(t float64) (value, slope float64) { return t * t / 2, t }
func cosh(t float64) (value, slope float64)   { return math.Cosh(t), math.Sinh(t) }

// barrier is −logdet of the d × d matrix at that place.
func barrier(place, d int) smooth {
	return func(x []float64) (float64, []float64) {
		gradient := make([]float64, len(x))
		var factor mat.Cholesky
		if !factor.Factorize(mat.NewSymDense(d, x[place:][:d*d])) {
			return math.NaN(), gradient
		}
		var inverse mat.SymDense
		_ = factor.InverseTo(&inverse) // it only warns of the condition number
		mat.NewDense(d, d, gradient[place:][:d*d]).Scale(-1, &inverse)
		return -factor.LogDet(), gradient
	}
}

// hold adds an equality that holds at the answer.
func (p *planted) hold(f smooth) {
	value, _ := f(p.answer)
	p.walls = append(p.walls, wall{f, value, value, p.NormFloat64()})
}

// press adds an upper bound against which the answer presses.
func (p *planted) press(f smooth) {
	value, _ := f(p.answer)
	p.walls = append(p.walls, wall{f, math.Inf(-1), value, -p.between(0.2, 2)})
}

// spare adds an upper bound that the answer does not reach.
func (p *planted) spare(f smooth) {
	value, _ := f(p.answer)
	p.walls = append(p.walls, wall{f, math.Inf(-1), value + p.between(0.1, 2), 0})
}

// plant makes the loss: f, tilted so that at the answer the multipliers and the penalty balance its gradient,
// but for rest.
func (p *planted) plant(f smooth, rest ...float64) *planted {
	_, tilt := f(p.answer)
	floats.Scale(-1, tilt)
	floats.Add(tilt[:len(rest)], rest)
	for _, w := range p.walls {
		_, normal := w.f(p.answer)
		floats.AddScaled(tilt, w.multiplier, normal)
	}
	for j, w := range p.weights {
		if p.answer[j] == 0 {
			tilt[j] += w * p.between(-0.9, 0.9)
		} else {
			tilt[j] -= math.Copysign(w, p.answer[j])
		}
	}
	p.loss = sum(f, linear(tilt))
	return p
}

func (p *planted) fromOnesAtTimes() *planted {
	floats.AddConst(float64(p.IntN(2)), p.start)
	return p
}

func (p *planted) penalise() {
	p.weights = train.L1(tasks.Problem{Geometry: p.space}, p.between(0.1, 2)).Flat()
}

var plantedKinds = []struct {
	name string
	make func(r dice, d int) *planted
}{
	{"quadratic program", func(r dice, d int) *planted {
		n := 2 * d
		p := newPlanted(r, geometry.Euclidean{Rows: n}, r.normals(n))
		p.hold(linear(r.normals(n)))
		p.press(linear(r.normals(n)))
		p.spare(linear(r.normals(n)))
		return p.fromOnesAtTimes().plant(r.ridges(n, square))
	}},
	{"box", func(r dice, d int) *planted {
		p := newPlanted(r, geometry.Euclidean{Rows: d}, r.sparse(d))
		for j, x := range p.answer {
			if x == 0 || j == 0 {
				p.press(entry(d, j))
			} else {
				p.spare(entry(d, j))
			}
		}
		return p.plant(r.ridges(d, cosh))
	}},
	{"linear program", func(r dice, d int) *planted {
		p := newPlanted(r, geometry.Euclidean{Rows: d}, r.sparse(d))
		for a := range slices.Chunk(r.definite(d), d) {
			p.press(linear(a))
			p.spare(linear(r.normals(d)))
		}
		return p.fromOnesAtTimes().plant(linear(make([]float64, d)))
	}},
	{"slacks", func(r dice, d int) *planted {
		// Each of the last d numbers is tied to the first d by a constraint, and the loss ignores it.
		x := r.normals(d)
		p := newPlanted(r, geometry.Euclidean{Rows: 2 * d}, x, make([]float64, d))
		for i := range d {
			a := append(r.normals(d), make([]float64, d)...)
			p.answer[d+i] = -floats.Dot(a[:d], x)
			a[d+i] = 1

			var multiplier float64
			if i%2 == 0 {
				p.press(entry(2*d, d+i))
				multiplier = -p.walls[len(p.walls)-1].multiplier
			}
			p.walls = append(p.walls, wall{linear(a), 0, 0, multiplier})
		}

		f := r.ridges(d, square)
		return p.fromOnesAtTimes().plant(func(x []float64) (float64, []float64) {
			value, gradient := f(x[:d])
			return value, append(gradient, make([]float64, d)...)
		})
	}},
	{"ball", func(r dice, d int) *planted {
		p := newPlanted(r, geometry.Euclidean{Rows: d}, r.sparse(d))
		p.press(ball(r.normals(d)))
		p.spare(ball(r.normals(d)))
		return p.fromOnesAtTimes().plant(linear(make([]float64, d)))
	}},
	{"lasso", func(r dice, d int) *planted {
		p := newPlanted(r, geometry.Euclidean{Rows: 2*d - 2}, r.sparse(2*d-2))
		p.penalise()
		return p.fromOnesAtTimes().plant(r.ridges(2*d-2, square))
	}},
	{"lasso with a constraint", func(r dice, d int) *planted {
		p := newPlanted(r, geometry.Euclidean{Rows: d + 2}, []float64{1, -2}, r.sparse(d))
		p.penalise()
		p.hold(linear(r.normals(d + 2)))
		return p.plant(r.ridges(d+2, cosh))
	}},
	{"likelihood", func(r dice, d int) *planted {
		p := newPlanted(r, geometry.AffineInvariant{Dim: d}, r.definite(d))
		p.hold(entry(d*d, 1))
		p.press(linear(r.definite(d)))
		p.spare(entry(d*d, 0))
		return p.plant(barrier(0, d))
	}},
	{"determinant", func(r dice, d int) *planted {
		p := newPlanted(r, geometry.AffineInvariant{Dim: d}, r.definite(d))
		p.press(barrier(0, d))
		return p.plant(linear(make([]float64, d*d)))
	}},
	{"graphical lasso", func(r dice, d int) *planted {
		p := newPlanted(r, geometry.AffineInvariant{Dim: d}, r.definite(d))
		p.penalise()
		return p.plant(barrier(0, d))
	}},
	{"sparse and near", func(r dice, d int) *planted {
		p := newPlanted(r, geometry.AffineInvariant{Dim: d}, r.definite(d))
		p.penalise()
		p.hold(linear(p.start))
		return p.plant(ball(make([]float64, d*d)))
	}},
	{"singular", func(r dice, d int) *planted {
		seed, values := r.Uint64(), floats.Span(make([]float64, d+1), 0, 2)
		p := newPlanted(r, geometry.AffineInvariant{Dim: d + 1}, withSpectrum(seed, values...).RawSymmetric().Data)
		p.hold(entry(len(p.answer), 0))
		p.press(linear(r.definite(d + 1)))

		clear(values)
		values[0] = 1
		return p.plant(ball(make([]float64, len(p.answer))), withSpectrum(seed, values...).RawSymmetric().Data...)
	}},
	{"semidefinite program", func(r dice, d int) *planted {
		seed, values := r.Uint64(), make([]float64, d)
		values[0] = 2
		p := newPlanted(r, geometry.AffineInvariant{Dim: d}, withSpectrum(seed, values...).RawSymmetric().Data)
		p.hold(linear(r.definite(d)))

		floats.Span(values, 0, 2)
		return p.plant(linear(make([]float64, d*d)), withSpectrum(seed, values...).RawSymmetric().Data...)
	}},
	{"least variances", func(r dice, d int) *planted {
		v := mapped(r.normals(d), func(x float64) float64 { return x + math.Copysign(0.5, x) })
		answer := times(mat.NewDense(d, 1, v), mat.NewDense(1, d, v)).RawMatrix().Data
		p := newPlanted(r, geometry.AffineInvariant{Dim: d}, answer)
		p.penalise()
		for i := range d {
			p.press(negative(entry(d*d, i*d+i)))
		}

		rest := floats.ScaleTo(make([]float64, d*d), -1/floats.Dot(v, v), answer) // the projection that v is not in
		floats.Add(rest, p.start)
		return p.plant(linear(make([]float64, d*d)), rest...)
	}},
	{"Gaussian", func(r dice, d int) *planted {
		p := newPlanted(r, geometry.Gaussian{Dim: d}, r.sparse(d), r.definite(d))
		n := len(p.answer)
		p.press(entry(n, 0))
		p.hold(sum(entry(n, 1), entry(n, d)))
		return p.plant(sum(barrier(d, d), ball(make([]float64, n))))
	}},
	{"ellipsoid in a simplex", func(r dice, d int) *planted { return inscribed(r, d) }},
}

// inscribed is the greatest ellipsoid, of the points c + x with x'X⁻¹x ≤ 1, whose coordinates are positive and sum to 1
// at most. It is the image of a regular simplex's sphere, and the loss does not depend on its centre.
func inscribed(r dice, d int) *planted {
	k := float64(d + 1)
	shape := slices.Repeat([]float64{-1 / (k * k * float64(d))}, d*d)
	for i := range d {
		shape[i*d+i] = 1 / (k * k)
	}
	space := geometry.Product(geometry.AffineInvariant{Dim: d}, geometry.Euclidean{Rows: d})
	p := newPlanted(r, space, shape, slices.Repeat([]float64{1 / k}, d))
	p.loss = barrier(0, d)

	face := func(a []float64, bound float64) {
		outer := times(mat.NewDense(d, 1, a), mat.NewDense(1, d, a)).RawMatrix().Data
		extent := func(x []float64) (float64, []float64) {
			radius := math.Sqrt(floats.Dot(outer, x[:d*d]))
			byShape := floats.ScaleTo(make([]float64, d*d), 0.5/radius, outer)
			return radius + floats.Dot(a, x[d*d:]), append(byShape, a...)
		}
		p.walls = append(p.walls, wall{extent, math.Inf(-1), bound, -2 * float64(d)})
	}
	face(slices.Repeat([]float64{1}, d), 1)
	for i := range d {
		a := make([]float64, d)
		a[i] = -1
		face(a, 0)
	}
	return p
}
