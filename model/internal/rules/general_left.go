package rules

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// The left step is A ← A − η·BB'GA/2: plain gradient descent on the factor, in coordinates where the
// Euclidean gradient is white, which means that the square of X = B'GB is near a multiple of I on average.
// Where M is nearly singular, as in metric learning, it turns the range of M at a speed that no step in
// the frame has. Where B is a multiple of A, as it becomes for means and likelihoods, the two are the same.

// leftBound limits the eigenvalues of η·X/2, so that the factor stays invertible.
const leftBound = 0.8

// A leftStep is the left step but for its size.
type leftStep struct {
	direction *G.Node // BB'GA
	features  *G.Node // this and the rest are constants
	unit      *G.Node // makes X as long as the gradient in the frame, on average
	reach     *G.Node // a bound on the eigenvalues of X
}

// shift returns the change of the factor for the step size −η.
func (l leftStep) shift(rate *G.Node) *G.Node {
	return alg.ScaleEach(bounded(alg.Scale(0.5, alg.Hadamard(rate, l.unit)), l.reach), l.direction)
}

// bounded shrinks each rate smoothly, so that its product with reach stays below leftBound.
func bounded(rate, reach *G.Node) *G.Node {
	x := alg.Scale(1/leftBound, alg.Hadamard(rate, reach))
	return alg.Hadamard(rate, alg.Exp(alg.Scale(-0.5, alg.Log(alg.Shift(1, alg.Hadamard(x, x))))))
}

// observeLeft prepares the left step and fills in its parts of next. B starts at first, or else at the factor.
func observeLeft(in graph.Inputs, first, influence *G.Node, next []*G.Node) leftStep {
	const width = features - featureLeftTurn
	if first == nil {
		first = in.Factor
	}
	old, n, d := in.State, in.Factor.Shape()[0], in.Factor.Shape()[1]
	b := op.Stop(unlessZero(old[stateLeftWhitener], first))
	pulled := alg.Mul(alg.Transpose(b), in.FactorGradient)
	direction := alg.Mul(b, pulled)
	operands := []*G.Node{
		b, alg.Congruence(in.Gradient, b), pulled, direction, in.FactorGradient, in.Frame, influence,
		old[stateLeftDirection], old[stateLeftTurn], old[stateStep], old[stateNumbers],
	}
	nodes := op.Apply(op.Def{
		Name: "observe left", Constant: true,
		Results: []op.Result{{Shape: []int{n, width}}, {Shape: []int{2, n}}, {Shape: b.Shape()}, {Shape: b.Shape()}, {Shape: []int{n}}},
		Run: func(out, in [][]float64) error {
			b, x, pulled, direction, factorGradient, g, influence := in[0], in[1], in[2], in[3], in[4], in[5], in[6]
			directionBefore, meanTurn, stepBefore, remembered := in[7], in[8], in[9], in[10]
			s := work.Borrow()
			defer s.Release()
			stack := func(data []float64) batch.Matrices { return batch.Of(data, n, d, d) }
			white, square, norms := stack(s.Floats(len(x))), stack(s.Floats(len(x))), s.Floats(n)
			for i := range n {
				norms[i] = max(normalise(white.At(i), stack(x).At(i)), tiny)
			}
			batch.MulSym(square, white, white)
			for i, norm := range norms {
				at := func(data []float64) []float64 { return data[i*d*d:][:d*d] }
				frameNorm, pulledNorm := max(length(at(g)), tiny), max(length(at(pulled)), tiny)
				peakedness, root := length(square.At(i)), math.Sqrt(float64(d))
				turn := min(max(batch.Dot(at(factorGradient), at(directionBefore))/pulledNorm, -1), 1)
				batch.Scale(at(out[3]), 1/pulledNorm, at(direction))
				out[4][i] = meanTurn[i] + 0.1*(turn-meanTurn[i])
				f := [features]float64{
					featureLeftTurn:           turn,
					featureMeanLeftTurnFine:   squash(8 * meanTurn[i]),
					featureLeftTrace:          traceOf(white.At(i), d) / root,
					featureLeftPeakedness:     peakedness,
					featureLeftUnlikeTheFrame: squash(math.Log(pulledNorm/norm) + math.Log(pulledNorm/frameNorm)),
				}
				copy(out[0][i*width:], f[featureLeftTurn:])
				unit := math.Pow(frameNorm/norm, influence[i])
				out[1][i], out[1][n+i] = unit, norm*math.Sqrt(peakedness)

				// The next B is BL⁻ᵀ, where LL' is a running mean of X² that stands at I now. It moves as a
				// running mean would, and faster while the point does.
				pace := min(0.25, 3/(remembered[i*numbers+numberSteps]+12)+0.5*length(at(stepBefore))/root)
				batch.Scale(square.At(i), pace*float64(d)/unit, square.At(i))
				addIdentity(square.At(i), d, (1-pace)/unit)
			}
			_ = batch.Cholesky(square, square) // a matrix that is not finite passes its NaN on
			batch.InvertLower(white, square)
			batch.Mul(stack(out[2]), stack(b), white.T())
			return nil
		},
	}, operands...)
	for i, node := range nodes {
		nodes[i] = op.Stop(node)
	}
	next[stateLeftWhitener], next[stateLeftDirection], next[stateLeftTurn] = nodes[2], nodes[3], nodes[4]
	return leftStep{direction, nodes[0], alg.Index(nodes[1], 0), alg.Index(nodes[1], 1)}
}

// unlessZero is each matrix of x, or where that is zero the one of otherwise, which may be shared.
func unlessZero(x, otherwise *G.Node) *G.Node {
	size := x.Shape()[1] * x.Shape()[2]
	return op.Apply(op.Def{
		Name: "unless zero", Constant: true, Results: []op.Result{{Shape: x.Shape()}},
		Run: func(out, in [][]float64) error {
			for at := 0; at < len(out[0]); at += size {
				from := in[0][at:][:size]
				if IsZero(from) {
					from = in[1][at%len(in[1]):][:size]
				}
				copy(out[0][at:], from)
			}
			return nil
		},
	}, x, otherwise)[0]
}

func traceOf(m []float64, d int) (sum float64) {
	for i := range d {
		sum += m[i*d+i]
	}
	return sum
}
