package paper

import (
	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// Nodes builds the mean of ‖logm W‖² and −2·Z·mean(logm W)·Z, for Z = M^-½ and W = ZXZ. What runs over the samples X is
// one fused op, which shares its kernel with the plain form.
func (c Clustering) Nodes(m *G.Node, slot *Slot) (loss, grad *G.Node) {
	z := G.Must(ops.InvSqrtm(m))
	current := func() Clustering { return slot.Current().(Clustering) }

	stretched := op.Def{
		Name: "mean Logm gradient", Results: []op.Result{{Shape: m.Shape(), Symmetric: true}},
		Run: func(out, in [][]float64) error {
			current().stretch(stackLike(m, out[0]), stackLike(m, in[0]), stackLike(m, in[2]), num.Whole(in[1]))
			return nil
		},
		Emit: func(in []emit.Matrix) []emit.Matrix {
			return eachProblem(in, func(in []emit.Matrix) []emit.Matrix {
				return c.emitSpectra(slot, in[0], in[1]).stretch(in[2])
			})
		},
	}

	means := op.Apply(op.Def{
		Name:    "mean Logm",
		Results: []op.Result{{Shape: m.Shape()[:1]}, {Shape: m.Shape(), Symmetric: true, Optional: true}},
		Run: func(out, in [][]float64) error {
			current().meanLogs(out[0], stackLike(m, out[1]), stackLike(m, in[0]), num.Whole(in[1]))
			return nil
		},
		Emit: func(in []emit.Matrix) []emit.Matrix {
			return eachProblem(in, func(in []emit.Matrix) []emit.Matrix {
				return c.emitSpectra(slot, in[0], in[1]).meanLogs()
			})
		},

		// With E the gradient of S = mean(logm W), the mean of Dlogm(W)[E]·W is a symmetric part plus (ES − SE)/2.
		Back: func(out, grad []*G.Node) []*G.Node {
			e := alg.Sym(grad[1])
			symmetric := op.Apply(stretched, z, slot.Members, e)[0]
			turn := alg.Mul(e, out[1])
			twice := alg.Add(alg.Scale(2, symmetric), turn, alg.Scale(-1, alg.Transpose(turn)))
			return []*G.Node{alg.Mul(twice, alg.Mul(m, z))}
		},
	}, z, slot.Members)

	grad = alg.Scale(-2, alg.Congruence(means[1], z))
	return alg.WithGradient(means[0], m, grad), grad
}

// stretch sets dst to the mean of U(h ⊙ U'EU)U' over the eigenvectors U of W = ZXZ, where h is their
// [batch.DistanceCurvatures].
func (c Clustering) stretch(dst, z, e batch.Matrices, members []int) {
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
		tall := func(x batch.Matrices) batch.Matrices { return batch.Of(x.Data, 1, x.N*d, d) }
		batch.AddMul(dst.Slice(i, i+1), tall(vectors).T(), tall(weighted))
	})

	for i, k := range members {
		floats.Scale(1/float64(max(1, c.count(k))), dst.At(i))
	}
	batch.Symmetrize(dst, dst)
}

// eachProblem applies f to each problem's share of the operands, of which the first is a stack of square matrices.
func eachProblem(in []emit.Matrix, f func(in []emit.Matrix) []emit.Matrix) (out []emit.Matrix) {
	n := in[0].Rows / in[0].Cols
	each := make([][]emit.Matrix, n)
	for k := range each {
		var own []emit.Matrix
		for _, operand := range in {
			own = append(own, operand.Batch(n).At(k))
		}
		each[k] = f(own)
	}

	for i := range each[0] {
		out = append(out, emit.Map(n, func(k int) emit.Matrix { return each[k][i] }))
	}
	return out
}

// emitData gives a table with a row for each sample, and for each class the numbers of its samples in the batch and
// their shares. A class that has fewer than the others is filled up with shares of zero.
func (c Clustering) emitData(b *emit.Builder, slot *Slot) (table, numbers, shares emit.Matrix) {
	most := 0
	for k := range c.classes {
		most = max(most, c.count(k))
	}
	feed := func(entry func(now Clustering, k, j, first int) float64) emit.Matrix {
		return b.Feed(len(c.classes), most, func(dst []float64) {
			clear(dst)
			now, first := slot.Current().(Clustering), 0
			for k, class := range now.classes {
				for j := range now.count(k) {
					dst[k*most+j] = entry(now, k, j, first)
				}
				first += class.N
			}
		})
	}

	fed := b.Once(slot.Key, func() []emit.Matrix {
		return []emit.Matrix{
			feed(func(now Clustering, k, j, first int) float64 { return float64(first + now.pick(k, j)) }),
			feed(func(now Clustering, k, _, _ int) float64 { return 1 / float64(now.count(k)) }),
		}
	})
	size := c.all.Rows * c.all.Cols
	return b.Table(c.all.Data, c.all.N, size), fed[0], fed[1]
}

// spectraOnTape has the eigensystem of W = ZXZ for each sample of one problem.
type spectraOnTape struct {
	shares emit.Matrix // a column
	logs   emit.Matrix // of the eigenvalues, with a row for each sample
	rows   emit.Matrix // the stack of each U'
}

func (c Clustering) emitSpectra(slot *Slot, z, member emit.Matrix) spectraOnTape {
	table, numbers, shares := c.emitData(z.Builder(), slot)
	count, d := numbers.Cols, z.Rows
	samples := emit.Gather(table, emit.Gather(numbers, member).T()).Reshape(count*d, d)
	whitened := emit.Congruence(samples.Batch(count), z.T().Batch(1))

	logs, rows := make([]emit.Matrix, count), make([]emit.Matrix, count)
	for j := range count {
		values, vectors := emit.Eigen(whitened.At(j))
		logs[j], rows[j] = emit.Log(values.T()), vectors.T()
	}
	return spectraOnTape{emit.Gather(shares, member).T(), emit.Stack(logs...), emit.Stack(rows...)}
}

func (s spectraOnTape) meanLogs() []emit.Matrix {
	weighted := emit.Mul(s.shares, s.logs)
	return []emit.Matrix{emit.Dot(weighted, s.logs), emit.Product(s.rows.T(), emit.ScaleEach(weighted, s.rows))}
}

func (s spectraOnTape) stretch(e emit.Matrix) []emit.Matrix {
	count, d := s.logs.Rows, s.logs.Cols
	rows := s.rows.Batch(count)
	inner := rows.Times(e.Batch(1)).Times(rows.T()).Tall()

	// h = (δ/2)·coth(δ/2), for the difference δ of two logarithms.
	across := emit.Map(count, func(j int) emit.Matrix { return s.logs.Row(j).Repeat(d, d) })
	halves := emit.Sub(s.logs.Reshape(count*d, 1), across).Scale(0.5)
	weights := emit.ScaleEach(s.shares, emit.Inverse(emit.TanhRatio(halves)))

	return []emit.Matrix{emit.Product(s.rows.T(), emit.Mul(weights, inner).Batch(count).Times(rows).Tall())}
}
