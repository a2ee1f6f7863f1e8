package learned

import (
	"math"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/guard"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/unroll"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A rule steps a Gaussian as the one matrix [Σ + μμ' μ; μ' 1], of which any multiple means the same. The way from a
// start that is far off is then nearly straight. That matrix is never formed: its factor is [A μ; 0 1] times a
// rotation, and the point keeps only those three.
type gaussians struct{ d int }

// A lifted is the parts of one Gaussian's point.
type lifted struct {
	mean, factor, turn batch.Matrices

	// sizes has running means of the lengths of the gradient's two parts.
	sizes []float64
}

func (k gaussians) parts(point []float64) lifted {
	d := k.d
	take := func(rows, cols int) batch.Matrices {
		m := batch.Of(point[:rows*cols], 1, rows, cols)
		point = point[rows*cols:]
		return m
	}
	return lifted{take(d, 1), take(d, d), take(d+1, d+1), take(1, 2).Data}
}

// unit is that of the mean. A step moves it by one standard deviation at most, so where its gradient is over half as
// long as the covariance's, it counts in a larger one.
func (p lifted) unit() float64 { return min(max(1, 2*p.sizes[0]/(p.sizes[1]+1e-300)), 1e6) }

func (k gaussians) rule(whole graph.Rule) (graph.Rule, int) { return unroll.InFrame(whole), k.d + 1 }
func (k gaussians) one() geometry.Geometry                  { return geometry.Gaussian{Dim: k.d} }

func (k gaussians) shapes() (point, value []int) {
	d := k.d
	return []int{1, d + d*d + (d+1)*(d+1) + 2}, []int{1, d + d*d}
}

// eachUnit is an op that has the same work for each unit. Its first operand is the points.
func eachUnit(name string, result op.Result, run func(out []float64, in [][]float64), operands ...*G.Node) *G.Node {
	n := result.Shape[0]
	own := make([][]float64, len(operands))
	share := func(all []float64, i int) []float64 { return all[i*len(all)/n:][:len(all)/n] }

	return op.Apply(op.Def{
		Name: name, Constant: true, Results: []op.Result{result},
		Run: func(out, in [][]float64) error {
			for i := range n {
				for j := range own {
					own[j] = share(in[j], i)
				}
				run(share(out[0], i), own)
			}
			return nil
		},
	}, operands...)[0]
}

// forms has the Riemannian gradient, A'g/√2 and A'GA.
func (k gaussians) forms(point, gradient *G.Node) []*G.Node {
	d := k.d
	return []*G.Node{eachUnit("Gaussian's gradient", op.Like(gradient), func(out []float64, in [][]float64) {
		s := work.Borrow()
		defer s.Release()

		factor, symmetric := k.parts(in[0]).factor, batch.Of(s.Floats(d*d), 1, d, d)
		batch.Mul(batch.Of(out[:d], 1, d, 1), factor.T(), batch.Of(in[1][:d], 1, d, 1))
		floats.Scale(1/math.Sqrt2, out[:d])
		batch.Symmetrize(symmetric, batch.Of(in[1][d:], 1, d, d))
		batch.Congruence(batch.Of(out[d:], 1, d, d), symmetric, factor)
	}, point, gradient)}
}

func (k gaussians) propose(r graph.Rule, in graph.Inputs, point *G.Node, forms []*G.Node) guard.Proposal {
	n, d := point.Shape()[0], k.d
	point = eachUnit("Gaussian's sizes", op.Like(point), func(out []float64, in [][]float64) {
		copy(out, in[0])
		sizes := k.parts(out).sizes
		for i, part := range [][]float64{in[1][:d], in[1][d:]} {
			sizes[i] += (floats.Norm(part, 2) - sizes[i]) / 10
		}
	}, point, forms[0])

	in.Frame = eachUnit("lift", op.Result{Shape: []int{n, d + 1, d + 1}, Symmetric: true}, k.lift, point, forms[0])
	in.Factor = in.Frame // for its shape alone

	advance := func(m graph.Move) *G.Node {
		return eachUnit("Gaussian's step", op.Like(point), k.advance, point, m.Step)
	}
	return guard.Proposal{Move: unroll.Move(r, in), Advance: advance}
}

// lift gives the gradient of the lifted matrix in its frame, from the point and the Gaussian's own gradient.
func (k gaussians) lift(out []float64, in [][]float64) {
	s := work.Borrow()
	defer s.Release()
	d, p := k.d, k.parts(in[0])
	ofMean, ofCovariance := in[1][:d], in[1][d:]

	m, trace := s.Floats((d+1)*(d+1)), 0.0
	for i, x := range ofMean {
		copy(m[i*(d+1):], ofCovariance[i*d:][:d])
		x /= math.Sqrt2 * p.unit()
		m[i*(d+1)+d], m[d*(d+1)+i] = x, x
		trace += ofCovariance[i*d+i]
	}
	m[len(m)-1] = -trace // so that the matrix's scale has no slope

	batch.Congruence(batch.Of(out, 1, d+1, d+1), batch.Of(m, 1, d+1, d+1), p.turn)
}

// advance gives the point that the lifted matrix's step leads to.
func (k gaussians) advance(out []float64, in [][]float64) {
	s := work.Borrow()
	defer s.Release()
	d := k.d
	matrix := func(rows, cols int) batch.Matrices { return batch.Of(s.Floats(rows*cols), 1, rows, cols) }
	from, to := k.parts(in[0]), k.parts(out)
	copy(out, in[0])

	half, moved := matrix(d+1, d+1), matrix(d+1, d+1)
	batch.Congruence(half, batch.Of(in[1], 1, d+1, d+1), from.turn.T())
	floats.Scale(0.5, half.Data)
	batch.Expm(moved, half)

	// A rotation brings the factor back to the form [B v; 0 c].
	rotation, upper := matrix(d+1, d+1), matrix(d+1, d+1)
	leastRotation(rotation.Data, moved.Data[d*(d+1):], s.Floats(d+1))
	batch.Mul(upper, moved, rotation)
	batch.Mul(to.turn, rotation.T(), from.turn)

	shift, change := matrix(d, 1), matrix(d, d)
	corner := upper.Data[len(upper.Data)-1]
	for i := range d {
		floats.ScaleTo(change.Data[i*d:][:d], 1/corner, upper.Data[i*(d+1):][:d])
		shift.Data[i] = from.unit() * upper.Data[i*(d+1)+d] / corner
	}
	batch.AddMul(to.mean, from.factor, shift)
	batch.Mul(to.factor, from.factor, change)
}

// leastRotation sets q to the least rotation that takes the last axis to the direction of row. It leaves that in u.
func leastRotation(q, row, u []float64) {
	d := len(row) - 1
	floats.ScaleTo(u, 1/floats.Norm(row, 2), row)

	for i := range d {
		floats.ScaleTo(q[i*(d+1):][:d], -u[i]/(1+u[d]), u[:d])
		q[i*(d+1)+i]++
		q[i*(d+1)+d], q[d*(d+1)+i] = u[i], -u[i]
	}
	q[len(q)-1] = u[d]
}

// hold leaves the turn as it is, unless there is none yet.
func (k gaussians) hold(point []float64, x geometry.Point) {
	p := k.parts(point)
	copy(p.mean.Data, x.Value)
	copy(p.factor.Data, geometry.Gaussian{Dim: k.d}.Factor(x).Data)
	if num.AllZero(p.turn.Data) {
		copy(p.turn.Data, batch.Identity(1, k.d+1).Data)
	}
}

func (k gaussians) show(x geometry.Point, point []float64) bool {
	p := k.parts(point)
	copy(x.Value, p.mean.Data)
	covariance := geometry.Point{Value: x.Value[k.d:], Own: x.Own}
	return matrices(k).show(covariance, p.factor.Data) && num.AllFinite(p.mean.Data)
}
