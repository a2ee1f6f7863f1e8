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

// defaultShare is PyTorch's momentum for batch normalisation.
const defaultShare = 0.1

// Train normalises by the batch's own mean: one step towards the affine-invariant mean from the arithmetic one, A.
//
//	M = A^½ expm(mean of logm(A^-½ X A^-½)) A^½
//
// Every run of the graph moves the running mean towards that, along the geodesic.
func (b *BatchNorm) Train(x, bias *G.Node) *G.Node {
	d := sizeOf(x)
	first := average(x)
	whitened := alg.Congruence(x, G.Must(ops.InvSqrtm(first)))
	step := average(G.Must(ops.Logm(whitened)))
	mean := alg.Congruence(G.Must(ops.Expm(step)), G.Must(ops.Sqrtm(first)))

	// This op is the identity, and is there for its effect on the running mean.
	watched := op.Apply(op.Def{
		Name:    "running mean",
		Results: []op.Result{op.Like(mean)},
		Run: func(out, in [][]float64) error {
			copy(out[0], in[0])
			return b.follow(mat.NewSymDense(d, in[0]))
		},
		Back: func(_, grad []*G.Node) []*G.Node { return grad },
	}, mean)[0]
	return recentre(x, watched, bias)
}

// average is the arithmetic mean of a batch.
func average(x *G.Node) *G.Node {
	d := sizeOf(x)
	n := x.Shape().TotalSize() / (d * d)
	sum := alg.Mul(ones(x, 1, n), alg.Reshape(x, n, d*d))
	return alg.Scale(1/float64(n), alg.Reshape(sum, d, d))
}

func (b *BatchNorm) follow(mean *mat.SymDense) error {
	b.lock.Lock()
	defer b.lock.Unlock()

	next, err := spd.Geodesic(cmp.Or(b.Mean, mean), mean, cmp.Or(b.Share, defaultShare))
	if err != nil {
		return err
	}
	b.Mean = next
	return nil
}

// Apply normalises by the running mean, as it stands when the graph runs. A matrix's result then does not depend on
// the rest of its batch.
func (b *BatchNorm) Apply(x, bias *G.Node) *G.Node {
	d := sizeOf(x)
	running := op.Apply(op.Def{
		Name:     "running mean",
		Results:  []op.Result{{Shape: []int{d, d}, Symmetric: true}},
		Constant: true,
		Run:      func(out, _ [][]float64) error { return b.copyMean(out[0], d) },
	}, x)[0]
	return recentre(x, running, bias)
}

func (b *BatchNorm) copyMean(dst []float64, d int) error {
	b.lock.Lock()
	defer b.lock.Unlock()

	if b.Mean == nil || b.Mean.SymmetricDim() != d {
		return fault.Inputf("the batch normalisation has no running mean of size %d; train it first, or set Mean", d)
	}
	mat.NewDense(d, d, dst).Copy(b.Mean)
	return nil
}

// recentre is T^½ F^-½ X F^-½ T^½, which moves the matrix F to T.
func recentre(x, from, to *G.Node) *G.Node {
	return alg.Congruence(x, alg.Mul(G.Must(ops.InvSqrtm(from)), G.Must(ops.Sqrtm(to))))
}
