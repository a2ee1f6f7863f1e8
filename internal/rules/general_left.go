package rules

import (
	"cmp"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// The left step is A ← A − η·BB'GA/2: plain gradient descent on the factor, in coordinates where the Euclidean gradient
// is white, which means that the square of X = B'GB is near a multiple of I on average. Where M is nearly singular, as
// in metric learning, it turns the range of M at a speed that no step in the frame has. Where B is a multiple of A, as
// it becomes for means and likelihoods, the two are the same.

// leftBound limits the eigenvalues of η·X/2, so that the factor stays invertible.
const leftBound = 0.8

const leftFormula = `
	leftNorm = max(leftNorm, tiny)
	pulledNorm = max(pulledNorm, tiny)
	leftTurn = clip(leftAgreement / pulledNorm, -1, 1)

	leftUnit = pow(norm / leftNorm, influence)    // makes X as long as the gradient in the frame, on average
	leftReach = leftNorm * sqrt(leftPeakedness) // a bound on the eigenvalues of X

	// The next B is BL⁻ᵀ, where LL' is a running mean of X² that stands at I now. It moves as a running mean would, and
	// faster while the point does.
	leftPace = min(0.25, 3/(steps + 12) + 0.5*far)
	ofLeftSquare = leftPace * d / leftUnit
	ofLeftIdentity = (1 - leftPace) / leftUnit

	ofLeftDirection = 1 / pulledNorm
	nextLeftTurn = meanLeftTurn + 0.1*(leftTurn - meanLeftTurn)
`

// readLeft returns BB'GA, the left step's direction. B starts at first, or else at the factor.
func (r reading) readLeft(in graph.Inputs, first *G.Node) *G.Node {
	b := op.Stop(alg.Choose(r.Get("steps"), r.old.leftWhitener, forEach(cmp.Or(first, in.Factor), in.Factor)))
	pulled := alg.Mul(alg.Transpose(b), in.FactorGradient)
	direction := alg.Mul(b, pulled)

	x := r.direction(alg.Congruence(in.Gradient, b), "leftNorm")
	square := alg.Gram(x)
	r.Set(alg.Norm(pulled), "pulledNorm")
	r.Set(alg.Norm(square), "leftPeakedness")
	r.Set(alg.Trace(x), "leftTrace")
	r.Set(alg.Dot(in.FactorGradient, r.old.leftDirection), "leftAgreement")
	r.Set(r.old.leftTurn, "meanLeftTurn")
	r.Do(leftFormula)

	moment := alg.AddIdentity(r.Get("ofLeftIdentity"), alg.ScaleEach(r.Get("ofLeftSquare"), square))
	r.next.leftWhitener = op.Stop(alg.Mul(b, alg.Transpose(alg.Whitening(moment))))
	r.next.leftDirection = op.Stop(alg.ScaleEach(r.Get("ofLeftDirection"), direction))
	r.next.leftTurn = r.Get("nextLeftTurn")
	return direction
}

// forEach repeats one matrix for each of a stack. It returns a stack as it is.
func forEach(x, stack *G.Node) *G.Node {
	size := x.Shape().TotalSize()
	n := stack.Shape().TotalSize() / size
	if n > 1 {
		x = alg.Mul(op.Input(x.Graph(), slices.Repeat([]float64{1}, n), n, 1), alg.Reshape(x, 1, size))
	}
	return alg.Reshape(x, stack.Shape()...)
}

// leftRate returns the multiple of the direction that is the change of the factor, for the step size −η. It shrinks
// that smoothly, to stay within leftBound.
func (r reading) leftRate(rate *G.Node) *G.Node {
	rate = alg.Scale(0.5, alg.Hadamard(rate, r.Get("leftUnit")))
	x := alg.Scale(1/leftBound, alg.Hadamard(rate, r.Get("leftReach")))
	return alg.Hadamard(rate, alg.Exp(alg.Scale(-0.5, alg.Log(alg.Shift(1, alg.Hadamard(x, x))))))
}
