package constrain

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/tasks/geometry"
)

// An entry is one number of a point, and the size beside which it is large or small.
type entry struct {
	place, mirror int // the two differ off the diagonal of a symmetric matrix
	size          float64
}

// variables returns the entries that set the sizes of all: each on the diagonal of a symmetric matrix, and the first of any
// other matrix, which stands for its root mean square.
func variables(g geometry.Geometry, value []float64) (all []entry) {
	symmetric, at := geometry.Symmetric(g), 0
	for i, stack := range geometry.Stacks(g, value) {
		for k := range stack.N {
			a := stack.At(k)
			usual := cmp.Or(floats.Norm(a, 2)/math.Sqrt(float64(len(a))), 1)
			if !symmetric[i] {
				all = append(all, entry{at, at, usual})
			}
			for j := 0; symmetric[i] && j < len(a); j += stack.Rows + 1 {
				all = append(all, entry{at + j, at + j, max(a[j], 1e-30*usual)})
			}
			at += len(a)
		}
	}
	return all
}

// entries returns every entry, given the variables.
func entries(g geometry.Geometry, variables []entry, value []float64) (all []entry) {
	symmetric := geometry.Symmetric(g)
	for i, stack := range geometry.Stacks(g, value) {
		for k := range stack.N {
			at, d, own := len(all), stack.Cols, 1
			for j, v := range stack.At(k) {
				e := entry{at + j, at + j, max(math.Abs(v), variables[0].size)}
				if symmetric[i] {
					own, e.mirror, e.size = d, at+j%d*d+j/d, math.Sqrt(variables[j/d].size)*math.Sqrt(variables[j%d].size)
				}
				all = append(all, e)
			}
			variables = variables[own:]
		}
	}
	return all
}
