// Package streams makes the streams of gradients that ordinary training loops make, for the tests of the guard.
package streams

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A Stream is a source of gradients whose optimum is known.
type Stream struct {
	Name  string
	Space geometry.Geometry
	Start []float64

	// Gradient is that of step t at the point x.
	Gradient func(x []float64, r *rand.Rand, t int) []float64

	// Error is the distance of x from the optimum at the end.
	Error func(x []float64) float64
}

// Steps is the length of a run.
const Steps = 4000

// A Stepper is what a stream is run on, such as a model.Stepper.
type Stepper interface {
	Step(gradient []float64) ([]float64, error)
	Point() []float64
	Result() []float64
}

// Errors has the worst errors of a run's result, looked at every ten steps. A run that fails has infinite ones.
type Errors struct {
	Late float64 // in the run's last quarter
	Left float64 // after it had been within 1e-9 of the optimum; 0 if it never was
}

// Run takes all the steps.
func (s Stream) Run(stepper Stepper, seed uint64) (e Errors) {
	r := rand.New(rand.NewPCG(seed, 31))
	arrived := false
	for t := range Steps {
		_, err := stepper.Step(s.Gradient(stepper.Point(), r, t))
		if t%10 != 9 && err == nil {
			continue
		}

		distance := s.Error(stepper.Result())
		if err != nil || math.IsNaN(distance) {
			return Errors{math.Inf(1), math.Inf(1)}
		}

		if arrived = arrived || distance < 1e-9 && t > 100; arrived {
			e.Left = max(e.Left, distance)
		}
		if t >= Steps*3/4 {
			e.Late = max(e.Late, distance)
		}
	}
	return e
}

func square(x []float64) batch.Matrices {
	d := int(math.Sqrt(float64(len(x))))
	return batch.Of(x, 1, d, d)
}

func scaled(factor float64, x []float64) []float64 {
	return floats.ScaleTo(make([]float64, len(x)), factor, x)
}

func minus(x, y []float64) []float64 { return floats.SubTo(make([]float64, len(x)), x, y) }

// whitening is the inverse of the Cholesky factor, or NaN.
func whitening(x []float64) batch.Matrices {
	factor, inverse := square(x).Clone(), square(x).Clone()
	_ = batch.Cholesky(factor, factor)
	batch.InvertLower(inverse, factor)
	return inverse
}

func inverse(x []float64) []float64 {
	w, product := whitening(x), square(x).Clone()
	batch.MulSym(product, w.T(), w)
	return product.Data
}

// likelihood is the gradient of log det X + tr(X⁻¹S).
func likelihood(x, s []float64) []float64 {
	gradient := square(x).Clone()
	batch.Congruence(gradient, square(minus(x, s)), square(inverse(x)))
	return gradient.Data
}

// distanceFrom is the affine-invariant distance.
func distanceFrom(truth []float64) func(x []float64) float64 {
	w := whitening(truth)
	return func(x []float64) float64 {
		relative, values := w.Clone(), make([]float64, w.Rows)
		batch.Congruence(relative, square(x), w.T())
		_ = batch.SymEig(values, batch.Matrices{}, relative) // a failure leaves NaN
		batch.Log(values, values)
		return floats.Norm(values, 2)
	}
}

func normals(r *rand.Rand, rows, cols int) batch.Matrices {
	z := batch.New(1, rows, cols)
	for i := range z.Data {
		z.Data[i] = r.NormFloat64()
	}
	return z
}

func secondMoment(rows batch.Matrices) []float64 {
	s := batch.New(1, rows.Cols, rows.Cols)
	batch.MulSym(s, rows.T(), rows)
	return scaled(1/float64(rows.Rows), s.Data)
}

// withHeavyTails divides each row by the root of a χ² with three degrees of freedom, which leaves its variance as it
// is.
func withHeavyTails(r *rand.Rand, rows batch.Matrices) batch.Matrices {
	for row := range slices.Chunk(rows.Data, rows.Cols) {
		floats.Scale(1/floats.Norm(normals(r, 1, 3).Data, 2), row)
	}
	return rows
}

// chance is 1 with that probability, and else 0.
func chance(r *rand.Rand, p float64) float64 {
	if r.Float64() < p {
		return 1
	}
	return 0
}
