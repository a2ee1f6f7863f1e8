package rules

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// The whitener is a positive definite P for which the square of PgP is near a multiple of I on average:
// what Adam's second moment is to coordinates, but the same in every frame. In metric learning the
// gradient fades in the directions in which M is small, and without P they hardly move.

// whitenerCap is about the largest eigenvalue that P reaches in a direction with no gradient.
const whitenerCap = 30

// plusIdentity turns the stored P − I, which starts at zero, into P.
func plusIdentity(x *G.Node) *G.Node {
	n, d := x.Shape()[0], x.Shape()[1]
	return op.Apply(op.Def{
		Name: "plus identity", Constant: true, Results: []op.Result{op.Like(x)},
		Run: func(out, in [][]float64) error {
			copy(out[0], in[0])
			for k := range n {
				addIdentity(out[0][k*d*d:], d, 1)
			}
			return nil
		},
	}, x)[0]
}

func addIdentity(m []float64, d int, c float64) {
	for i := range d {
		m[i*d+i] += c
	}
}

// whitenerChange turns square, that of the direction of PgP, into the F of P ← FPF. F shrinks P where the
// square is above its level and grows it elsewhere, by at most the given pace; it also undoes a part of
// gain, which is |PgP|/|g|, so that η keeps its meaning.
func whitenerChange(square batch.Matrices, whitener []float64, pace, gain float64) {
	d, f := square.Rows, square.Data
	leak := 1 / (whitenerCap * float64(d))
	level := batch.Dot(f, f) + leak*batch.Dot(f, whitener)
	batch.AddScaled(f, leak, whitener)
	pace /= length(f)
	size := math.Pow(min(max(gain, 1e-4), 1e4), -0.125)
	batch.Scale(f, -pace*size, f)
	addIdentity(f, d, size*(1+pace*level))
}
