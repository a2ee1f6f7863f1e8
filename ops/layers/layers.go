// Package layers has the layers of neural networks on positive definite matrices: those of SPDNet (Huang and Van
// Gool, 2017), and Riemannian batch normalisation (Brooks et al., 2019).
//
// A layer maps a batch of shape [n, d, d]. Like those of package alg, the functions panic with an error when shapes
// do not fit. To train a network, write it as a tasks.Formula whose Geometry has a part for each weight.
package layers

import (
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// BiMap is W'XW, which makes the matrices smaller. Keep W, of shape [d, k], in geometry.Stiefel.
func BiMap(x, w *G.Node) *G.Node { return alg.Congruence(x, w) }

// ReEig raises every eigenvalue that is below the floor to it. Beside a far larger one, rounding would lose the floor,
// so the diagonal is also raised by a little more than its rounding error.
func ReEig(x *G.Node, floor float64) *G.Node {
	raised := G.Must(ops.Funm(x, ops.Function{
		Name:  "ReEig",
		Value: func(v float64) float64 { return max(v, floor) },
		Derivative: func(v float64) float64 {
			if v > floor {
				return 1
			}
			return 0
		},
		Second: func(float64) float64 { return 0 },
	}))

	d := sizeOf(x)
	rounding := 32 * float64(d) * 0x1p-52
	lift := slices.Repeat([]float64{1}, x.Shape().TotalSize())
	for row := range len(lift) / d {
		lift[row*d+row%d] += rounding
	}
	return alg.Sym(alg.Hadamard(raised, op.Input(x.Graph(), lift, x.Shape()...)))
}

// LogEig is the logarithm of each matrix as a row of d² features, for ordinary layers to go on from.
func LogEig(x *G.Node) *G.Node {
	d := sizeOf(x)
	return alg.Reshape(G.Must(ops.Logm(x)), x.Shape().TotalSize()/(d*d), d*d)
}

// Linear is XW + b, for rows X. The weights have a row for each feature, and the bias is one row.
func Linear(x, w, bias *G.Node) *G.Node {
	return alg.Add(alg.Mul(x, w), alg.Mul(ones(x, x.Shape()[0], 1), alg.Reshape(bias, 1, w.Shape()[1])))
}

// CrossEntropy is the mean loss of the softmax of each row of scores, given a row of true probabilities for each.
// For scores s and probabilities p, a row's loss is log Σ exp(s) − p·s.
func CrossEntropy(scores, truth *G.Node) *G.Node {
	n, classes := scores.Shape()[0], scores.Shape()[1]

	// Taking off each row's largest score changes nothing, and keeps Exp in range.
	shifted := alg.Add(scores, alg.Scale(-1, rowMaxima(scores)))
	logTotals := alg.Sum(alg.Log(alg.Mul(alg.Exp(shifted), ones(scores, classes, 1))))
	agreement := alg.Sum(alg.Hadamard(shifted, truth))
	return alg.Scale(1/float64(n), alg.Add(logTotals, alg.Scale(-1, agreement)))
}

// rowMaxima fills each row with its largest entry. It counts as a constant.
func rowMaxima(x *G.Node) *G.Node {
	width := x.Shape()[1]
	return op.Apply(op.Def{
		Name:     "largest",
		Results:  []op.Result{op.Like(x)},
		Constant: true,
		Run: func(out, in [][]float64) error {
			copy(out[0], in[0])
			for row := range slices.Chunk(out[0], width) {
				top := floats.Max(row)
				for i := range row {
					row[i] = top
				}
			}
			return nil
		},
	}, x)[0]
}

// sizeOf is the size of a batch's matrices.
func sizeOf(x *G.Node) int { return x.Shape()[x.Dims()-1] }

func ones(beside *G.Node, rows, cols int) *G.Node {
	return op.Input(beside.Graph(), slices.Repeat([]float64{1}, rows*cols), rows, cols)
}
