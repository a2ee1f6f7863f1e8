package tasks

import (
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/internal/paper"
)

// NearnessOn is the loss on the rows of x, where member k has matrix k of a.
func NearnessOn(a batch.Matrices, x *mat.Dense) GraphSample {
	n, d := x.Dims()
	if a.Rows != d || a.Cols != d {
		panic(mat.ErrShape)
	}
	return builtIn{paper.NewNearness(a, batch.Of(mat.DenseCopyOf(x).RawMatrix().Data, 1, n, d))}
}

// ClusteringOn is the loss on the samples X = Z⁻².
func ClusteringOn(z batch.Matrices, class []int) GraphSample {
	if len(class) != z.N {
		panic(mat.ErrShape)
	}
	// X = Z⁻², from Z = LL'. An indefinite Z leaves NaN, which its class's loss then reports.
	x, root := batch.New(z.N, z.Rows, z.Cols), batch.New(z.N, z.Rows, z.Cols)
	_ = batch.Cholesky(root, z)
	batch.InvertLower(x, root)
	batch.MulSym(root, x.T(), x)
	batch.MulSym(x, root, root)
	return builtIn{paper.NewClustering(x, class)}
}

// ContrastOn is the contrastive loss on the rows of x.
func ContrastOn(x *mat.Dense, class []int) GraphSample {
	if n, _ := x.Dims(); n != len(class) {
		panic(mat.ErrShape)
	}
	return builtIn{paper.NewTable(x, class).All()}
}
