package learned

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/guard"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/unroll"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A kind is how the points of one geometry are held in a graph, and moved by a rule. Each unit, which is a matrix, a
// Gaussian or a whole vector, has a point of its own.
type kind interface {
	// rule is the one that moves a unit, and size is what its State is given.
	rule(whole graph.Rule) (r graph.Rule, size int)

	// shapes are those of one unit's point, and of its value or Euclidean gradient.
	shapes() (point, value []int)

	// forms gives the gradients in each form that the rule reads. The first is the one whose length counts.
	forms(point, gradient *G.Node) []*G.Node

	// propose completes the rule's inputs and calls it.
	propose(r graph.Rule, in graph.Inputs, point *G.Node, forms []*G.Node) guard.Proposal

	// hold sets a unit's point from its value, and its own numbers in the geometry.
	hold(point []float64, x geometry.Point)

	// show undoes hold, and reports whether the point is in the space. It may mend the point too.
	show(x geometry.Point, point []float64) bool

	// one is the geometry of one unit.
	one() geometry.Geometry
}

// kindOf returns nil for a geometry in which no learned optimizer runs.
func kindOf(g geometry.Geometry) kind {
	switch g := g.(type) {
	case geometry.AffineInvariant:
		return matrices{g.Dim}
	case geometry.Gaussian:
		return gaussians{g.Dim}
	case geometry.Euclidean:
		return vector{g.Parts()[0].Size(), cmp.Or(g.Scale, 1)}
	}
	return nil
}

// Suits reports whether learned optimizers run in a geometry.
func Suits(g geometry.Geometry) bool {
	return !slices.ContainsFunc(geometry.Factors(g), func(f geometry.Factor) bool { return kindOf(f.Geometry) == nil })
}

// The point of a positive definite matrix is its factor.
type matrices struct{ d int }

func (k matrices) rule(whole graph.Rule) (graph.Rule, int) { return whole, k.d }
func (k matrices) shapes() (point, value []int)            { return []int{k.d, k.d}, []int{k.d, k.d} }
func (k matrices) one() geometry.Geometry                  { return geometry.AffineInvariant{Dim: k.d} }

func (matrices) forms(factor, gradient *G.Node) []*G.Node {
	gradient = alg.Sym(gradient)
	return []*G.Node{alg.Congruence(gradient, factor), gradient}
}

func (matrices) propose(r graph.Rule, in graph.Inputs, factor *G.Node, forms []*G.Node) guard.Proposal {
	in.Factor, in.Frame = factor, forms[0]
	in.Gradient, in.FactorGradient = forms[1], alg.Mul(forms[1], factor)
	return unroll.Propose(r, in, graph.Frame)
}

func (k matrices) hold(point []float64, x geometry.Point) {
	copy(point, geometry.AffineInvariant{Dim: k.d}.Factor(x).Data)
}

func (k matrices) show(x geometry.Point, point []float64) bool {
	ok := geometry.AffineInvariant{Dim: k.d}.PlaceFactor(x, batch.Of(point, 1, k.d, k.d))
	k.hold(point, x)
	return ok
}

// The point of a vector is its entries over the geometry's scale.
type vector struct {
	length int
	scale  float64
}

func (k vector) rule(whole graph.Rule) (graph.Rule, int) { return *whole.Vector, k.length }
func (k vector) shapes() (point, value []int)            { return []int{1, k.length}, []int{1, k.length} }
func (k vector) one() geometry.Geometry                  { return geometry.Euclidean{Rows: k.length, Scale: k.scale} }

func (k vector) forms(_, gradient *G.Node) []*G.Node { return []*G.Node{alg.Scale(k.scale, gradient)} }

func (vector) propose(r graph.Rule, in graph.Inputs, point *G.Node, forms []*G.Node) guard.Proposal {
	in.Factor, in.FactorGradient = point, forms[0]
	return unroll.Propose(r, in, graph.Frame)
}

func (k vector) hold(point []float64, x geometry.Point) { floats.ScaleTo(point, 1/k.scale, x.Value) }

func (k vector) show(x geometry.Point, point []float64) bool {
	return num.AllFinite(floats.ScaleTo(x.Value, k.scale, point))
}
