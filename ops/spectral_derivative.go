package ops

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// spectrum is a function at the matrices x. Each of its ops has the operands x, the eigenvalues and the
// eigenvectors, and then any directions.
type spectrum struct {
	spectral
	eigensystem
	x *G.Node
}

func (s spectrum) result() []op.Result { return []op.Result{{Shape: s.x.Shape(), Symmetric: true}} }

// check tests one number derived from an eigenvalue of matrix k.
func (s spectrum) check(v float64, what string, k int, eigenvalue float64) error {
	if !num.Finite(v) {
		return fault.Inputf("%s has no finite %s at matrix %d, which has the eigenvalue %.3g", s.name, what, k+1,
			eigenvalue)
	}
	return nil
}

func (s spectrum) forward(out, in [][]float64) error {
	scratch := work.Borrow()
	defer scratch.Release()

	mapped := scratch.Floats(len(in[1]))
	for i, v := range in[1] {
		mapped[i] = s.value(v)
		if err := s.check(mapped[i], "value", i/s.d, v); err != nil {
			return err
		}
	}
	batch.Spectral(s.of(out[0]), s.of(in[2]), mapped)
	return nil
}

// A difference that is this many times smaller than the sum of its terms has lost five bits, and is found by the
// function's own slope. That is slower, so not used for all.
const cancellation = 32

// slopes sets m to the slopes between the eigenvalues of matrix k.
func (s spectrum) slopes(m, values []float64, k int) error {
	scratch := work.Borrow()
	defer scratch.Release()

	mapped := scratch.Floats(s.d)
	for i, high := range values {
		mapped[i] = s.value(high)
		for j, low := range values[:i+1] {
			rise := mapped[i] - mapped[j]
			slope := rise / (high - low)
			if !(cancellation*math.Abs(rise) > math.Abs(mapped[i])+math.Abs(mapped[j])) {
				slope = s.slope(low, high)
			}
			m[i*s.d+j], m[j*s.d+i] = slope, slope
			if !num.Finite(slope) {
				return s.check(slope, "derivative", k, low)
			}
		}
	}
	return nil
}

// derivative is U(slopes ⊙ U'EU)U', the change of the function along E. It is its own adjoint.
func (s spectrum) derivative(e *G.Node) *G.Node {
	e = alg.Sym(e)
	return op.Apply(op.Def{
		Name: s.name + " gradient", Results: s.result(),
		Run: func(out, in [][]float64) error {
			scratch := work.Borrow()
			defer scratch.Release()

			inner, slopes := s.of(scratch.Floats(len(out[0]))), scratch.Floats(s.d*s.d)
			batch.Congruence(inner, s.of(in[3]), s.of(in[2]).T())
			for k := range s.n {
				if err := s.slopes(slopes, in[1][k*s.d:][:s.d], k); err != nil {
					return err
				}
				for i, slope := range slopes {
					inner.Data[k*len(slopes)+i] *= slope
				}
			}
			batch.Congruence(s.of(out[0]), inner, s.of(in[2]))
			return nil
		},
		Emit: s.emitEach(func(in []emit.Matrix) emit.Matrix {
			u := in[2].T()
			return emit.Product(u, emit.Mul(s.emitSlopes(in[1]), emit.Product(u.T(), in[3], u)), u.T())
		}),
		Back: func(_, grad []*G.Node) []*G.Node {
			return []*G.Node{s.curvature(e, alg.Sym(grad[0])), nil, nil, s.derivative(grad[0])}
		},
	}, s.x, s.values, s.rows, e)[0]
}

// curvature is the second derivative along E and F. Among the eigenvectors its entry (i, j) is the sum over k of
// (E_ik·F_kj + F_ik·E_kj) times the second divided difference at the eigenvalues i, j and k.
func (s spectrum) curvature(e, f *G.Node) *G.Node {
	if s.second == nil {
		panic(fault.Inputf("the function %q needs a Second to be differentiated twice", s.name))
	}

	return op.Apply(op.Def{
		Name: s.name + " curvature", Results: s.result(),
		Run: func(out, in [][]float64) error {
			scratch := work.Borrow()
			defer scratch.Release()

			stack := func() batch.Matrices { return s.of(scratch.Floats(len(out[0]))) }
			e, f := stack(), stack()
			batch.Congruence(e, s.of(in[3]), s.of(in[2]).T())
			batch.Congruence(f, s.of(in[4]), s.of(in[2]).T())

			sum, slopes := stack(), scratch.Floats(s.d*s.d)
			for m := range s.n {
				values := in[1][m*s.d:][:s.d]
				if err := s.slopes(slopes, values, m); err != nil {
					return err
				}
				s.sumBends(sum.At(m), e.At(m), f.At(m), values, slopes)
			}
			batch.Congruence(s.of(out[0]), sum, s.of(in[2]))
			return nil
		},
	}, s.x, s.values, s.rows, e, f)[0]
}

// sumBends sets dst to the curvature of one matrix, among its eigenvectors.
func (s spectrum) sumBends(dst, e, f, values, slopes []float64) {
	d := s.d
	for i := range d {
		for j := range i + 1 {
			total := 0.0
			for k := range d {
				bend := s.bend(values, slopes, min(j, k), min(max(j, k), i), max(i, k))
				total += bend * (e[i*d+k]*f[j*d+k] + f[i*d+k]*e[j*d+k])
			}
			dst[i*d+j], dst[j*d+i] = total, total
		}
	}
}

// bend is the second divided difference at the eigenvalues a ≤ b ≤ c.
func (s spectrum) bend(values, slopes []float64, a, b, c int) float64 {
	const (
		slopeError = 1e-13 // relative
		enough     = 1e-11 // a quotient with a smaller relative error is taken without asking for the limit
	)
	left, right := slopes[a*s.d+b], slopes[b*s.d+c]
	run := values[c] - values[a]

	rounding := slopeError * (math.Abs(left) + math.Abs(right))
	if run > 0 && rounding < enough*math.Abs(right-left) {
		return (right - left) / run
	}
	return steadier(right-left, run, rounding, s.second((values[a]+values[b]+values[c])/3)/2)
}
