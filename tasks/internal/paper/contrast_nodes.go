package paper

import (
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// Nodes builds the sum over the pairs as one op, whose derivative is its Hessian. It shares its kernel with the plain
// form.
func (c *contrast) Nodes(m *G.Node, slot *Slot) (loss, grad *G.Node) {
	current := func() *contrast { return slot.Current().(*contrast) }

	hessian := op.Def{
		Name: "contrast gradient", Results: []op.Result{{Shape: m.Shape(), Symmetric: true}},
		Run: func(out, in [][]float64) error {
			current().sum(nil, stackLike(m, out[0]), stackLike(m, in[0]), stackLike(m, in[1]))
			return nil
		},
		Emit: func(in []emit.Matrix) []emit.Matrix {
			return eachProblem(in, c.emitData(in[0].Builder(), slot).hessian)
		},
	}

	sums := op.Apply(op.Def{
		Name:    "contrast",
		Results: []op.Result{{Shape: m.Shape()[:1]}, {Shape: m.Shape(), Symmetric: true, Optional: true}},
		Run: func(out, in [][]float64) error {
			current().Losses(out[0], stackLike(m, out[1]), stackLike(m, in[0]), nil)
			return nil
		},
		Emit: func(in []emit.Matrix) []emit.Matrix {
			return eachProblem(in, c.emitData(in[0].Builder(), slot).losses)
		},
		Back: func(_, grad []*G.Node) []*G.Node { return op.Apply(hessian, m, alg.Sym(grad[1])) },
	}, m)
	return alg.WithGradient(sums[0], m, sums[1]), sums[1]
}

// contrastOnTape is a contrast of one set of pairs. Its matrices of pairs have each pair twice.
type contrastOnTape struct {
	x, scatter emit.Matrix
	weights    emit.Matrix // of each pair, and zero within a class
}

func (c *contrast) emitData(b *emit.Builder, slot *Slot) contrastOnTape {
	if len(c.sets) > 1 {
		panic(fmt.Errorf("the full loss of a table of more than %d rows is too large", AllPairsRows))
	}
	n, d := c.rows.Rows, c.rows.Cols
	current := func() *contrast { return slot.Current().(*contrast) }

	fed := b.Once(slot.Key, func() []emit.Matrix {
		classes := b.Feed(n, 1, func(dst []float64) {
			for j, first := range current().sets[0].before {
				dst[j] = float64(first)
			}
		})
		weight := b.Feed(1, 1, func(dst []float64) { dst[0] = current().sets[0].weight })

		return []emit.Matrix{
			b.Feed(n, d, func(dst []float64) { copy(dst, current().rows.Data) }),
			b.Feed(d, d, func(dst []float64) { copy(dst, current().scatter.Data) }),
			emit.Gate(emit.Sub(classes, classes.T()), weight),
		}
	})
	return contrastOnTape{fed[0], fed[1], fed[2]}
}

// squares has (x_i − x_j)'M(x_i − x_j) for each pair, and the two terms x'Mx from which that is found.
func (c contrastOnTape) squares(m emit.Matrix) (squares, terms emit.Matrix) {
	products := emit.Product(c.x, m, c.x.T())
	terms = emit.Add(products.Diagonal(), products.Diagonal().T())
	return emit.Sub(terms, products.Scale(2)), terms
}

// distances also says which pairs are apart. Where a square has cancelled to rounding, the two rows are taken to be the
// same, and their term has no gradient.
func (c contrastOnTape) distances(m emit.Matrix) (distances, apart emit.Matrix) {
	const cancelled = 1e-13
	squares, terms := c.squares(m)
	apart = emit.Less(terms.Scale(cancelled), squares)
	return emit.Sqrt(emit.Mul(apart, squares)), apart
}

// scatterOf is Σ c_ij (x_i − x_j)(x_i − x_j)' over the pairs i < j.
func (c contrastOnTape) scatterOf(coefficients emit.Matrix) emit.Matrix {
	pulls := emit.Sub(emit.Mul(emit.RowSums(coefficients), c.x), emit.Product(coefficients, c.x))
	return emit.Sym(emit.Product(c.x.T(), pulls))
}

func (c contrastOnTape) losses(in []emit.Matrix) []emit.Matrix {
	m, zero := in[0], in[0].Builder().Number(0)
	distances, apart := c.distances(m)
	gaps := emit.Max(distances.Scale(-1).Shift(1), zero)
	weighted := emit.Mul(c.weights, gaps)

	loss := emit.Add(emit.Max(emit.Dot(m, c.scatter), zero), emit.Dot(weighted, gaps).Scale(0.5))
	grad := emit.Sub(c.scatter, c.scatterOf(emit.Gate(apart, emit.Div(weighted, distances))))
	return []emit.Matrix{loss, grad}
}

func (c contrastOnTape) hessian(in []emit.Matrix) []emit.Matrix {
	distances, apart := c.distances(in[0])
	active := emit.Mul(apart, emit.Less(distances, in[0].Builder().Number(1)))
	cubes := emit.Mul(distances, emit.Mul(distances, distances))
	curvatures := emit.Gate(active, emit.Div(c.weights, cubes)).Scale(0.5)

	along, _ := c.squares(in[1])
	return []emit.Matrix{c.scatterOf(emit.Mul(curvatures, along))}
}
