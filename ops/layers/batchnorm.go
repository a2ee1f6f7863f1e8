package layers

import (
	"cmp"
	"sync"

	"gonum.org/v1/gonum/mat"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/ops/spd"
)

// BatchNorm moves the mean of a batch to a bias, a positive definite weight. In training it keeps a running mean,
// which stands in for the batch's own afterwards. The zero value is ready to use, and must not be copied.
type BatchNorm struct {
	// Share is each batch's in the running mean. Zero means 0.1.
	Share float64

	// Mean is the running mean: nil until a graph from Train has run. Save it with the weights. Do not touch it
	// while a graph runs.
	Mean *mat.SymDense

	lock sync.Mutex
}

// Train normalises by the batch's own mean: one step towards the affine-invariant mean from the arithmetic one.
// Every run of the graph moves the running mean towards that, along the geodesic.
func (b *BatchNorm) Train(x, bias *G.Node) *G.Node {
	d := x.Shape()[x.Dims()-1]
	average := func(x *G.Node) *G.Node {
		n := x.Shape().TotalSize() / (d * d)
		return alg.Scale(1/float64(n), alg.Reshape(alg.Mul(ones(x, 1, n), alg.Reshape(x, n, d*d)), d, d))
	}
	first := average(x)
	step := average(G.Must(ops.Logm(alg.Congruence(x, G.Must(ops.InvSqrtm(first))))))
	mean := alg.Congruence(G.Must(ops.Expm(step)), G.Must(ops.Sqrtm(first)))
	return recentre(x, op.Apply(op.Def{
		Name: "running mean", Results: []op.Result{op.Like(mean)},
		Run:  func(out, in [][]float64) error { copy(out[0], in[0]); return b.follow(mat.NewSymDense(d, in[0])) },
		Back: func(_, grad []*G.Node) []*G.Node { return grad },
	}, mean)[0], bias)
}

func (b *BatchNorm) follow(mean *mat.SymDense) error {
	b.lock.Lock()
	defer b.lock.Unlock()
	next, err := spd.Geodesic(cmp.Or(b.Mean, mean), mean, cmp.Or(b.Share, 0.1))
	if err == nil {
		b.Mean = next
	}
	return err
}

// Apply normalises by the running mean, as it stands when the graph runs. A matrix's result then does not depend on
// the rest of its batch.
func (b *BatchNorm) Apply(x, bias *G.Node) *G.Node {
	d := x.Shape()[x.Dims()-1]
	return recentre(x, op.Apply(op.Def{
		Name: "running mean", Results: []op.Result{{Shape: []int{d, d}, Symmetric: true}}, Constant: true,
		Run: func(out, _ [][]float64) error {
			b.lock.Lock()
			defer b.lock.Unlock()
			if b.Mean == nil || b.Mean.SymmetricDim() != d {
				return fault.Inputf("the batch normalisation has no running mean of size %d; train it first, or set Mean", d)
			}
			mat.NewDense(d, d, out[0]).Copy(b.Mean)
			return nil
		},
	}, x)[0], bias)
}

func recentre(x, from, to *G.Node) *G.Node {
	return alg.Congruence(x, alg.Mul(G.Must(ops.InvSqrtm(from)), G.Must(ops.Sqrtm(to))))
}
