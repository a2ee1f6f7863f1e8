package spd

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/mat"
)

func ExampleNearestCorrelation() {
	r, err := NearestCorrelation(context.Background(), mat.NewDense(3, 3, []float64{1, 1, 0, 1, 1, 1, 0, 1, 1}),
		NearestOptions{})
	fmt.Printf("%.4f, moved by %.7f %v\n", mat.Row(nil, 0, r.Matrix), r.Distance, err)
	// Output: [1.0000 0.7607 0.1573], moved by 0.5277905 <nil>
}

func uniform(d int, seed uint64) *mat.SymDense {
	a, random := mat.NewSymDense(d, nil), rand.New(rand.NewPCG(seed, 0))
	for i := range d {
		for j := range i {
			a.SetSym(i, j, 2*random.Float64()-1)
		}
		a.SetSym(i, i, 1)
	}
	return a
}

func leastEigenvalue(a mat.Symmetric) float64 {
	var e mat.EigenSym
	e.Factorize(a, false)
	return e.Values(nil)[0]
}

// X is nearest if Z = W(X − A)W, with some other diagonal, is semidefinite and Z(X − τI) = 0.
func TestTheNearestCorrelationMeetsItsConditions(t *testing.T) {
	for seed := range uint64(40) {
		d := 2 + int(seed)
		a, o := uniform(d, seed), NearestOptions{MinEigenvalue: 0.3 * float64(seed%2)}
		for i := range d {
			o.Weights = append(o.Weights, math.Pow(10, float64(i%3)*float64(seed%3)))
		}
		r := must(NearestCorrelation(t.Context(), a, o))
		x, z := r.Matrix, mat.NewSymDense(d, nil)
		assert.True(t, r.Converged)
		assert.GreaterOrEqual(t, leastEigenvalue(x), o.MinEigenvalue-1e-13)
		for i := range d {
			assert.Equal(t, 1.0, x.At(i, i))
			sum := 0.0
			for j := range d {
				z.SetSym(i, j, o.Weights[i]*o.Weights[j]*(x.At(i, j)-a.At(i, j)))
				sum += z.At(i, j) * x.At(i, j)
			}
			z.SetSym(i, i, -sum/(1-o.MinEigenvalue))
		}
		size := mat.Norm(z, 2) + 1
		assert.Greater(t, leastEigenvalue(z), -1e-8*size)
		assert.True(t, mat.EqualApprox(scaled(1/size, symOf(times(z, x))), scaled(o.MinEigenvalue/size, z), 1e-8), seed)
	}
}

func TestTheNearestCorrelationTakesFewDecompositions(t *testing.T) {
	assert.LessOrEqual(t, must(NearestCorrelation(t.Context(), uniform(200, 1), NearestOptions{})).Decompositions, 10)
}

func TestRepairKeepsWhatIsRight(t *testing.T) {
	for covariance, a := range map[bool]*mat.SymDense{
		false: sym(1, 1, 0.3, 1, 1, 0.3, 0.3, 0.3, 1), true: sym(7, 0.1, 0, 0.1, 0.3, 0, 0, 0, 0),
	} {
		r := must(NearestCorrelation(t.Context(), a, NearestOptions{Covariance: covariance}))
		assert.True(t, mat.Equal(a, r.Matrix))
		assert.Empty(t, r.Notes)
	}
	units, a := diag(1e-6, 3, 1e5), sym(1, 1, 0, 1, 1, 1, 0, 1, 1)
	r := must(NearestCorrelation(t.Context(), moved(units, a), NearestOptions{Covariance: true}))
	near(t, must(NearestCorrelation(t.Context(), a, NearestOptions{})).Matrix, moved(diag(1e6, 1.0/3, 1e-5), r.Matrix),
		1e-12)
	assert.Equal(t, 9.0, r.Matrix.At(1, 1))
}

func TestWhatRepairDoubts(t *testing.T) {
	r := must(NearestCorrelation(t.Context(), mat.NewDense(2, 2, []float64{4, 0.2, 0.4, 1}), NearestOptions{}))
	near(t, sym(1, 0.3, 0.3, 1), r.Matrix, 1e-14)
	assert.Len(t, r.Notes, 2)
	for want, o := range map[string]NearestOptions{
		"below 1":           {MinEigenvalue: 1},
		"one for each":      {Weights: []float64{1}},
		"positive":          {Weights: []float64{1, 0}},
		"negative variance": {Covariance: true},
	} {
		_, err := NearestCorrelation(t.Context(), sym(-1, 0, 0, 1), o)
		refused(t, err, want)
	}
	_, err := NearestCorrelation(t.Context(), sym(1, math.NaN(), math.NaN(), 1), NearestOptions{})
	refused(t, err, "NaN")
}
