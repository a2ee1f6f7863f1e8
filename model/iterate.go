package model

import (
	"math"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"gonum.org/v1/gonum/floats"
)

// An Iterate is the current point of a run, with all that an optimizer may ask about it. The matrices
// and gradients that it returns are its own memory: read them before the next move, and do not change
// them. It is not safe for concurrent use.
type Iterate struct {
	// Tolerance is the norm of the full gradient at which the run has converged. Zero selects a test
	// that does not depend on the scale of the loss: see [Iterate.Converged].
	Tolerance float64

	problem     tasks.Problem
	seed        uint64
	steps       int
	evaluations int

	here, before *position
	undoable     bool
	moved        float64        // the length of the last move
	half, exp    batch.Matrices // S/2 and expm(S/2) of the last move
	guard        guard

	batch     tasks.Loss // of this step; nil until it is asked for
	onBatch   Gradient
	onAll     Gradient
	knowsFull bool // onAll is the full gradient here
	test      stationarity
}

// position is a point with the factors of its matrices.
type position struct {
	point  tangent
	factor batch.Matrices
	valid  bool    // finite and positive definite
	drift  float64 // the distance travelled since the conditioning was last checked
}

// A Gradient is a loss and its gradient at one point. Each matrix's part is divided by that matrix's
// weight in the problem, which makes it the gradient of the matrix's own loss.
type Gradient struct {
	Loss      float64
	Euclidean tasks.Point // G
	Frame     tasks.Point // A'GA, the Riemannian gradient in the frame; the vector part is G's
	frame     tangent
}

// Finite reports whether the loss and every entry of the gradient are finite.
func (g *Gradient) Finite() bool { return isFinite(g.Loss) && allFinite(g.frame.data) }

// Problem returns the problem being solved, with the counts that were left at zero filled in.
func (it *Iterate) Problem() tasks.Problem { return it.problem }

// Point returns the current point.
func (it *Iterate) Point() tasks.Point { return it.here.point.Point }

// Factor returns the factor A of each matrix M = AA', which defines the frame.
func (it *Iterate) Factor() batch.Matrices { return it.here.factor }

// Steps returns the number of steps completed, which is 0 during the first.
func (it *Iterate) Steps() int { return it.steps }

// Evaluations returns the number of per-sample gradients that the optimizer has used.
func (it *Iterate) Evaluations() int { return it.evaluations }

// Moved returns the length of the last move: the largest norm among its matrices and its vector.
func (it *Iterate) Moved() float64 { return it.moved }

// Gradient evaluates this step's mini-batch at the current point, or the full loss if the problem has no
// mini-batches. The mini-batch depends only on the seed and the number of the step. The result may not be
// finite; what to do then is the optimizer's choice.
func (it *Iterate) Gradient() *Gradient {
	if it.problem.Draw == nil {
		return it.FullGradient()
	}
	it.batchGradient(&it.onBatch, it.here)
	return &it.onBatch
}

// FullGradient evaluates the full loss and its gradient at the current point.
func (it *Iterate) FullGradient() *Gradient {
	it.evaluations += it.problem.Samples
	return it.full()
}

// Loss returns the full loss at the current point. It is for reports, and counts as no evaluation.
func (it *Iterate) Loss() float64 {
	switch {
	case it.knowsFull:
		return it.onAll.Loss
	case !it.here.valid:
		return math.NaN()
	}
	return it.problem.Full(it.Point(), tasks.Point{})
}

// GradientNorm returns the Riemannian norm of the full gradient at the current point. It is for reports,
// and counts as no evaluation.
func (it *Iterate) GradientNorm() float64 { return it.norm(it.full().frame) }

// Move takes the step s, given in the frame: A ← A·expm(S/2) for each matrix, while the vector part is
// added. It reports whether the new point is finite and positive definite; if it is not, every loss there
// is NaN until [Iterate.Undo] is called.
func (it *Iterate) Move(s tasks.Point) bool {
	it.here, it.before = it.before, it.here
	it.undoable, it.knowsFull = true, false
	it.moved = max(it.retract(it.here, it.before, s), floats.Norm(s.Vector, 2))
	it.here.valid = it.here.valid && it.guard.condition(it.here, it.exp)
	return it.here.valid
}

// Undo takes back the last move, exactly. It reports false if there was none, or it is already undone.
func (it *Iterate) Undo() bool {
	if !it.undoable {
		return false
	}
	it.here, it.before = it.before, it.here
	it.undoable, it.knowsFull = false, false
	return true
}

// Advance takes one step of a run, and returns what the step did, or [Converged].
func (it *Iterate) Advance(step Step) error {
	if err := step(); err != nil {
		return err
	}
	it.steps++
	it.batch = nil
	if it.worthTesting() && it.Converged() {
		return Converged
	}
	return nil
}

// diverge ends a run at the last finite point.
func (it *Iterate) diverge() error {
	it.Undo()
	return Diverged
}

// retract sets to at the end of the step s from from, and returns the step's longest matrix.
func (it *Iterate) retract(to, from *position, s tasks.Point) float64 {
	// No eigenvalue of M survives a factor of e^1500, and a longer step has an eigenvalue past that.
	length := longest(s.Matrices)
	to.valid = from.valid && length < 1500*math.Sqrt(float64(it.problem.Dim))
	if !to.valid {
		return length
	}
	floats.ScaleTo(it.half.Data, 0.5, s.Matrices.Data)
	batch.Expm(it.exp, it.half)
	batch.Mul(to.factor, from.factor, it.exp)
	batch.MulSym(to.point.Matrices, to.factor, to.factor.T())
	floats.AddTo(to.point.Vector, from.point.Vector, s.Vector)
	to.drift = from.drift + length
	to.valid = allFinite(to.point.data)
	return length
}

func (it *Iterate) full() *Gradient {
	if !it.knowsFull {
		it.evaluate(&it.onAll, it.problem.Full, it.here)
		it.knowsFull = true
	}
	return &it.onAll
}

// miniBatch returns this step's loss.
func (it *Iterate) miniBatch() tasks.Loss {
	if it.problem.Draw == nil {
		return it.problem.Full
	}
	if it.batch == nil {
		it.batch = it.problem.Draw(tasks.Key(it.seed, uint64(it.steps)))
	}
	return it.batch
}

// batchGradient evaluates this step's mini-batch at any position, and counts it.
func (it *Iterate) batchGradient(g *Gradient, at *position) {
	it.evaluations += it.problem.Batch
	it.evaluate(g, it.miniBatch(), at)
}

func (it *Iterate) evaluate(g *Gradient, loss tasks.Loss, at *position) {
	if g.frame.data == nil {
		g.Euclidean, g.frame = it.newTangent().Point, it.newTangent()
		g.Frame = g.frame.Point
	}
	euclidean := g.Euclidean.Matrices
	if at.valid {
		g.Loss = loss(at.point.Point, g.Euclidean)
	} else {
		g.Loss = math.NaN()
		floats.Scale(math.NaN(), euclidean.Data)
	}
	batch.Symmetrize(euclidean, euclidean)
	for k, w := range it.problem.Weights {
		floats.Scale(1/w, euclidean.At(k))
	}
	batch.Congruence(g.Frame.Matrices, euclidean, at.factor)
	copy(g.Frame.Vector, g.Euclidean.Vector)
}

func (it *Iterate) newPosition() *position {
	return &position{point: it.newTangent(), factor: it.newMatrices()}
}

func (it *Iterate) newMatrices() batch.Matrices {
	return batch.New(it.problem.Matrices, it.problem.Dim, it.problem.Dim)
}
