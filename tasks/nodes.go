package tasks

import (
	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// The built-in losses as graphs. What runs over the samples is one fused op, since their number varies from run to
// run, and it shares its kernel with the plain form.

// Nodes builds tr(RCR') and 2·sym(RCA), for R = MA − I.
func (nearness) Nodes(m *G.Node, now func() (Sample, []int)) (loss, grad *G.Node) {
	n, d := m.Shape()[0], m.Shape()[1]
	data := op.Apply(op.Def{
		Name: "nearness data", Constant: true,
		Results: []op.Result{{Shape: m.Shape(), Symmetric: true}, {Shape: []int{d, d}, Symmetric: true}},
		Run: func(out, _ [][]float64) error {
			sample, members := now()
			p := sample.(nearness)
			for i, k := range members {
				copy(out[0][i*d*d:], p.a.At(k))
			}
			copy(out[1], p.moment.Data)
			return nil
		},
	}, m)
	a, moment, minusI := op.Stop(data[0]), op.Stop(data[1]), batch.Identity(n, d)
	floats.Scale(-1, minusI.Data)
	residual := alg.Add(alg.Mul(m, a), op.Input(m.Graph(), minusI.Data, n, d, d))
	weighted := alg.Mul(residual, moment)
	grad = alg.Scale(2, alg.Sym(alg.Mul(weighted, a)))
	return alg.WithGradient(alg.Dot(residual, weighted), m, grad), grad
}

// Nodes builds the mean of ‖logm W‖² and −2·Z·mean(logm W)·Z, for Z = M^-½ and W = ZXZ.
func (clustering) Nodes(m *G.Node, now func() (Sample, []int)) (loss, grad *G.Node) {
	z := G.Must(ops.InvSqrtm(m))
	means := op.Apply(op.Def{
		Name: "mean Logm", Results: []op.Result{{Shape: m.Shape()[:1]}, {Shape: m.Shape(), Symmetric: true, Optional: true}},
		Run: func(out, in [][]float64) error {
			sample, members := now()
			sample.(clustering).meanLogs(out[0], stackLike(m, out[1]), stackLike(m, in[0]), members)
			return nil
		},
		// With E the gradient of S = mean(logm W), the mean of Dlogm(W)[E]·W is a symmetric part plus (ES − SE)/2.
		Back: func(out, grad []*G.Node) []*G.Node {
			e := alg.Sym(grad[1])
			symmetric := op.Apply(op.Def{
				Name: "mean Logm gradient", Results: []op.Result{op.Like(e)},
				Run: func(out, in [][]float64) error {
					sample, members := now()
					sample.(clustering).stretch(stackLike(m, out[0]), stackLike(m, in[0]), stackLike(m, in[1]), members)
					return nil
				},
			}, z, e)[0]
			turn := alg.Mul(e, out[1])
			twice := alg.Add(alg.Scale(2, symmetric), turn, alg.Scale(-1, alg.Transpose(turn)))
			return []*G.Node{alg.Mul(twice, alg.Mul(m, z))}
		},
	}, z)
	grad = alg.Scale(-2, alg.Congruence(means[1], z))
	return alg.WithGradient(means[0], m, grad), grad
}

// stretch sets dst to the mean of U(h ⊙ U'EU)U' over the eigenvectors U of W = ZXZ, where h is their
// [batch.DistanceCurvatures].
func (c clustering) stretch(dst, z, e batch.Matrices, members []int) {
	clear(dst.Data)
	d := z.Rows
	c.spectra(z, members, true, func(i int, values, logs []float64, vectors batch.Matrices) {
		s := work.Borrow()
		defer s.Release()
		inner, weighted := matricesFrom(s, vectors.N, d, d), matricesFrom(s, vectors.N, d, d)
		batch.Congruence(inner, e.Slice(i, i+1), vectors.T())
		for k := range vectors.N {
			batch.DistanceCurvatures(weighted.At(k), 1, logs[k*d:][:d], values[k*d:][:d])
		}
		floats.Mul(inner.Data, weighted.Data)
		batch.Mul(weighted, inner, vectors)
		batch.AddMul(dst.Slice(i, i+1), batch.Of(vectors.Data, 1, vectors.N*d, d).T(), batch.Of(weighted.Data, 1, vectors.N*d, d))
	})
	for i, k := range members {
		floats.Scale(1/float64(max(1, c.count(k))), dst.At(i))
	}
	batch.Symmetrize(dst, dst)
}

// Nodes builds the sum over the pairs as one op, whose derivative is its Hessian.
func (*contrast) Nodes(m *G.Node, now func() (Sample, []int)) (loss, grad *G.Node) {
	current := func() *contrast {
		sample, _ := now()
		return sample.(*contrast)
	}
	sums := op.Apply(op.Def{
		Name: "contrast", Results: []op.Result{{Shape: m.Shape()[:1]}, {Shape: m.Shape(), Symmetric: true, Optional: true}},
		Run: func(out, in [][]float64) error {
			current().Losses(out[0], stackLike(m, out[1]), stackLike(m, in[0]), nil)
			return nil
		},
		Back: func(_, grad []*G.Node) []*G.Node {
			return op.Apply(op.Def{
				Name: "contrast gradient", Results: []op.Result{{Shape: m.Shape(), Symmetric: true}},
				Run: func(out, in [][]float64) error {
					current().sum(nil, stackLike(m, out[0]), stackLike(m, in[0]), stackLike(m, in[1]))
					return nil
				},
			}, m, alg.Sym(grad[1]))
		},
	}, m)
	return alg.WithGradient(sums[0], m, sums[1]), sums[1]
}
