package glasso

import (
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// Depth is the number of sweeps that are remembered, at two matrices each. More gain nothing.
const Depth = 5

// anderson guesses where an iteration x ← F(x) is heading (Anderson, 1965):
//
//	x = Σ c_k·F(x_k),  where c minimises ‖Σ c_k·(F(x_k) − x_k)‖ and Σ c_k = 1.
//
// Where the optimal W is nearly singular, plain sweeps take ten times as many.
type anderson struct {
	images, residuals [][]float64 // F(x_k) and F(x_k) − x_k
}

// add takes over the memory of x.
func (a *anderson) add(x, image []float64) {
	if len(a.images) == Depth {
		a.images, a.residuals = slices.Delete(a.images, 0, 1), slices.Delete(a.residuals, 0, 1)
	}
	a.images = append(a.images, slices.Clone(image))
	a.residuals = append(a.residuals, floats.SubTo(x, image, x))
}

// extrapolate returns nil if it has no guess. The weights c are G⁻¹1, scaled, for the residuals' Gram matrix G.
func (a *anderson) extrapolate() []float64 {
	const ridge = 1e-12 // without which G is singular once the residuals line up
	m := len(a.images)
	if m < 2 {
		return nil
	}

	gram := mat.NewSymDense(m, nil)
	for i, r := range a.residuals {
		for j := range i {
			gram.SetSym(i, j, floats.Dot(r, a.residuals[j]))
		}
		gram.SetSym(i, i, (1+ridge)*floats.Dot(r, r))
	}
	var weights mat.VecDense
	if weights.SolveVec(gram, mat.NewVecDense(m, slices.Repeat([]float64{1}, m))) != nil {
		return nil
	}

	guess := make([]float64, len(a.images[0]))
	for k, image := range a.images {
		floats.AddScaled(guess, weights.AtVec(k)/mat.Sum(&weights), image)
	}
	return guess
}
