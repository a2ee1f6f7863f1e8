package kernel

import (
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/lapack"
	"gonum.org/v1/gonum/lapack/gonum"
)

// SymEig decomposes n symmetric matrices; a failed one gets NaN.
func SymEig(values, vectors, a []float64, n, d int) {
	v, work := make([]float64, d*d), make([]float64, 40*d)
	for t := range n {
		copy(v, a[t*d*d:])
		w := values[t*d:][:d]
		finite := true
		for _, x := range v {
			finite = finite && x-x == 0
		}
		if !finite || !(gonum.Implementation{}).Dsyev(lapack.EVCompute, blas.Lower, d, v, d, w, work, len(work)) {
			Scale(w, math.NaN(), w)
			Scale(v, math.NaN(), v)
		}
		if vectors != nil {
			Transpose(vectors[t*d*d:], v, 1, d, d)
		}
	}
}
