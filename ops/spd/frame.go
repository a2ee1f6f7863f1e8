package spd

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
)

// A frame is a factor A of a matrix M = A A', and W = A⁻¹. In it M is the identity: W X W' is the matrix X
// as seen from M, whatever the units.
type frame struct{ a, w batch.Matrices }

// frameOf returns the frame of a Cholesky factor.
func frameOf(l batch.Matrices) frame {
	w := like(l)
	batch.InvertLower(w, l)
	return frame{l, w}
}

// moved returns the frame at the end of t times a step, which is given in f.
func (f frame) moved(step eigen, t float64) frame {
	return frame{product(f.a, step.exp(t/2)), product(step.exp(-t/2), f.w)}
}

// An eigen is one symmetric matrix as its eigenvalues and its eigenvectors, in rows.
type eigen struct {
	values  []float64
	vectors batch.Matrices
}

func eigenOf(s batch.Matrices) (eigen, error) {
	e := eigen{make([]float64, s.Rows), like(s)}
	return e, batch.SymEig(e.values, e.vectors, s)
}

// logOfGram returns the logarithm of G G'.
func logOfGram(ctx context.Context, g batch.Matrices) eigen {
	e := eigen{make([]float64, g.Rows), like(g)}
	spectrum(ctx, e.values, e.vectors, g.Clone(), like(g), false)
	return e
}

// expFactor returns V' exp(t Λ/2), a factor of expm(t E).
func (e eigen) expFactor(t float64) batch.Matrices {
	f, d := like(e.vectors), len(e.values)
	for k, v := range e.values {
		s := math.Exp(t * v / 2)
		for j := range d {
			f.Data[j*d+k] = s * e.vectors.Data[k*d+j]
		}
	}
	return f
}

// exp returns expm(t E).
func (e eigen) exp(t float64) batch.Matrices { return gram(e.expFactor(t)) }

func like(m batch.Matrices) batch.Matrices { return batch.New(m.N, m.Rows, m.Cols) }

func product(a, b batch.Matrices) batch.Matrices {
	p := batch.New(1, a.Rows, b.Cols)
	batch.Mul(p, a, b)
	return p
}

// gram returns A A'.
func gram(a batch.Matrices) batch.Matrices {
	p := like(a)
	batch.MulSym(p, a, a.T())
	return p
}

// congruence returns A S A'.
func congruence(a, s batch.Matrices) batch.Matrices {
	p := like(s)
	batch.Congruence(p, s, a.T())
	return p
}

func norm(x []float64) float64 { return floats.Norm(x, 2) }

// viewOf views a matrix that this package has made, which has both triangles, as a stack of one.
func viewOf(m *mat.SymDense) batch.Matrices {
	return batch.Of(m.RawSymmetric().Data, 1, m.SymmetricDim(), m.SymmetricDim())
}
