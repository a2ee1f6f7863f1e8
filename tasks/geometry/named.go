package geometry

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// A Request asks for a geometry by its name, for a start that is one array or, for "gaussian", a mean and a covariance.
// Leading axes make a stack. A sphere's vectors lie along the last axis.
type Request struct {
	Name   string // empty means "affine-invariant"
	Rank   int    // unless it is zero, of the matrices in a geometry that takes one
	Shapes [][]int
	Start  []float64 // the arrays' numbers, which "bures-wasserstein" takes for its reference if it can
	// Complex says that the matrices are Hermitian. Shapes and Start are then those of their real forms: see
	// [spd.Hermitian].
	Complex bool
}

// An entry of the registry makes its geometry for n things that each have the given last axes.
type entry struct {
	axes   int
	square bool
	rank   bool // it takes one
	make   func(r Request, n, rows, cols int) Geometry
}

var registry = map[string]entry{
	"affine-invariant": {axes: 2, square: true, make: func(_ Request, n, d, _ int) Geometry {
		return AffineInvariant{Dim: d, Matrices: n}
	}},
	"bures-wasserstein": {axes: 2, square: true, rank: true, make: aboutTheStart},
	"correlation": {axes: 2, square: true, rank: true, make: func(r Request, n, d, _ int) Geometry {
		return repeated(Correlation{d, r.Rank}, n)
	}},
	"grassmann": {axes: 2, make: func(_ Request, n, rows, cols int) Geometry {
		return repeated(Grassmann{rows, cols}, n)
	}},
	"gaussian": {axes: 2, square: true, make: func(_ Request, n, d, _ int) Geometry {
		return Gaussian{d, n}
	}},
	"stiefel": {axes: 2, make: func(_ Request, n, rows, cols int) Geometry {
		return repeated(Stiefel{rows, cols}, n)
	}},
	"sphere": {axes: 1, make: func(_ Request, n, _, length int) Geometry {
		return repeated(Sphere(length), n)
	}},
	"euclidean": {axes: 0, make: func(_ Request, n, _, _ int) Geometry {
		return Euclidean{Rows: n}
	}},
}

func repeated(g Geometry, n int) Geometry { return Product(slices.Repeat([]Geometry{g}, n)...) }

// aboutTheStart takes a multiple of I for the reference of a start that is singular.
func aboutTheStart(r Request, n, d, _ int) Geometry {
	reference := batch.Of(slices.Clone(r.Start), n, d, d)
	for k := range n {
		if m := reference.Slice(k, k+1); r.Rank > 0 && r.Rank < d || spd.Validate(m) != nil {
			size := m.Sym(0).Trace() / float64(d)
			setIdentity(m)
			batch.Scale(m.Data, max(size, 1e-300), m.Data)
		}
	}
	return BuresWasserstein{Reference: reference, Rank: r.Rank}
}

// Names lists, in alphabetical order, the names that [Named] knows.
func Names() []string { return slices.Sorted(maps.Keys(registry)) }

// Named returns the product of the requested geometries, or the one if there is only one.
func Named(requests ...Request) (Geometry, error) {
	var factors []Geometry
	ranked := slices.ContainsFunc(requests, func(r Request) bool { return registry[strings.ToLower(r.Name)].rank })
	for _, r := range requests {
		if r.Rank != 0 && !ranked {
			return nil, fault.Inputf("a rank needs a geometry that has one, bures-wasserstein or correlation")
		}
		g, err := r.geometry()
		if err != nil {
			return nil, err
		}
		factors = append(factors, g)
	}

	g := Product(factors...)
	if all := Factors(g); len(all) == 1 {
		g = all[0].Geometry
	}
	return g, Validate(g)
}

// validate checks all but the shape of the last array.
func (r Request) validate(name string) error {
	_, known := registry[name]
	switch {
	case !known:
		return fault.Inputf("there is no geometry %q; choose one of %s", r.Name, strings.Join(Names(), ", "))
	case r.Complex && (r.Rank != 0 || name != "affine-invariant" && name != "bures-wasserstein"):
		return fault.Inputf("the start is complex, which only the affine-invariant and bures-wasserstein geometries " +
			"take, and with no rank")
	case name == "gaussian" && !isMeanAndCovariance(r.Shapes):
		return fault.Inputf("the gaussian geometry takes a mean of d numbers and then a d×d covariance, "+
			"or stacks of both, not the shapes %v", r.Shapes)
	case name != "gaussian" && len(r.Shapes) != 1:
		return fault.Inputf("the %s geometry takes one array, not %d", name, len(r.Shapes))
	}
	return nil
}

func isMeanAndCovariance(shapes [][]int) bool {
	if len(shapes) != 2 {
		return false
	}
	mean, covariance := shapes[0], shapes[1]
	return len(covariance) >= 2 && slices.Equal(mean, covariance[:len(covariance)-1])
}

func (r Request) geometry() (Geometry, error) {
	name := strings.ToLower(cmp.Or(r.Name, "affine-invariant"))
	if err := r.validate(name); err != nil {
		return nil, err
	}

	e, shape := registry[name], r.Shapes[len(r.Shapes)-1]
	sizes := append([]int{1, 1}, shape...)
	rows, cols := sizes[len(sizes)-2], sizes[len(sizes)-1]
	if len(shape) < e.axes || e.square && rows != cols || slices.Min(sizes) < 1 {
		what := []string{"some numbers", "a vector", "a matrix"}[e.axes]
		if e.square {
			what = "a square matrix"
		}
		return nil, fault.Inputf("the start has shape %v, but in the %s geometry it must be %s, or a stack of them",
			shape, name, what)
	}

	n := 1
	for _, size := range shape[:len(shape)-e.axes] {
		n *= size
	}
	return e.make(r, n, rows, cols), nil
}
