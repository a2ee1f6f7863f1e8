package constrain

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A layout says what each number of a flat point is.
type layout struct {
	space  geometry.Geometry
	blocks []block

	plain []int // the places of the plain numbers
	// mirror has, for each place, that of the same number across the diagonal of a symmetric matrix, or else its own.
	mirror []int
}

// A block is one matrix or vector of the point.
type block struct {
	kind          kind
	first, length int // of its numbers
	dim           int // its rows

	// expected has the sizes that the geometry takes for usual: of each row's diagonal entry or, for plain numbers,
	// of all. It is nil if the space itself fixes the sizes, as it does a correlation matrix's.
	expected []float64

	covariance int // for a mean, the index of its covariance among the blocks
}

// A kind says where the sizes of a block's entries come from.
type kind int

const (
	other        kind = iota // such as orthonormal columns: from the root mean square
	plain                    // only the loss and the constraints can tell: see plain.go
	mean                     // of a Gaussian: from the standard deviations
	definite                 // √(XᵢᵢXⱼⱼ)
	semidefinite             // a diagonal entry may pass through zero, so from the diagonal as a whole
)

func newLayout(g geometry.Geometry) layout {
	l := layout{space: g}
	for _, factor := range geometry.Factors(g) {
		for i, part := range factor.Parts() {
			for k := range part.N {
				b := blockOf(factor.Geometry, i, k)
				b.first = len(l.mirror)
				b.covariance = len(l.blocks) + part.N // a Gaussian's covariances follow all its means
				l.add(b)
			}
		}
	}
	return l
}

// blockOf describes matrix k in part i of a geometry that is not a product.
func blockOf(g geometry.Geometry, i, k int) block {
	part := g.Parts()[i]
	b := block{dim: part.Rows, length: part.Rows * part.Cols}
	if part.Kind == geometry.Definite {
		b.kind = definite
		b.expected = slices.Repeat([]float64{1}, b.dim)
	} else if geometry.Symmetric(g)[i] {
		b.kind = semidefinite
	}

	switch g := g.(type) {
	case geometry.Euclidean:
		b.kind = plain
		b.expected = []float64{cmp.Or(g.Scale, 1)}
	case geometry.Gaussian:
		if part.Kind == geometry.Free {
			b.kind = mean
		}
	case geometry.BuresWasserstein:
		b.expected = b.diagonal(g.Reference.At(k))
	}
	return b
}

func (l *layout) add(b block) {
	l.blocks = append(l.blocks, b)
	if b.kind == plain {
		l.plain = append(l.plain, b.places()...)
	}

	l.mirror = append(l.mirror, b.places()...)
	if b.isSymmetric() {
		for k := range b.length {
			l.mirror[b.first+k] = b.at(k%b.dim, k/b.dim)
		}
	}
}

// matrices returns the blocks that are positive definite matrices.
func (l layout) matrices() []block {
	return slices.DeleteFunc(slices.Clone(l.blocks), func(b block) bool { return b.kind != definite })
}

// setSizes sets the sizes that x itself shows. That of a plain number is only raised, to |x| at least.
func (l layout) setSizes(sizes, x []float64) {
	for _, b := range l.blocks {
		switch b.kind {
		case definite:
			b.setFromDiagonal(sizes, b.diagonal(x))
		case semidefinite:
			b.setFromDiagonal(sizes, b.evenDiagonal(x))
		case mean:
			for i, variance := range l.blocks[b.covariance].diagonal(x) {
				sizes[b.first+i] = max(math.Abs(x[b.first+i]), math.Sqrt(variance))
			}
		case plain:
			for _, j := range b.places() {
				sizes[j] = max(math.Abs(x[j]), sizes[j])
			}
		case other:
			rms := cmp.Or(floats.Norm(b.of(x), 2)/math.Sqrt(float64(b.length)), 1)
			for _, j := range b.places() {
				sizes[j] = max(math.Abs(x[j]), rms)
			}
		}
	}
}

func (b block) isSymmetric() bool { return b.kind == definite || b.kind == semidefinite }

// isOpen reports whether any small change of an entry, with its mirror, keeps the point in the space.
func (b block) isOpen() bool { return b.kind == plain || b.kind == mean || b.kind == definite }

func (b block) places() []int            { return num.Sequence(b.first, b.first+b.length) }
func (b block) of(x []float64) []float64 { return x[b.first:][:b.length] }
func (b block) at(row, column int) int   { return b.first + row*b.dim + column }

func (b block) diagonal(x []float64) []float64 {
	diagonal := make([]float64, b.dim)
	for i := range diagonal {
		diagonal[i] = x[b.at(i, i)]
	}
	return diagonal
}

// evenDiagonal returns the multiple of the expected diagonal that is, on average, as large as that of x.
func (b block) evenDiagonal(x []float64) []float64 {
	diagonal := b.diagonal(x)
	if b.expected == nil {
		return diagonal
	}

	floats.Div(diagonal, b.expected)
	return floats.ScaleTo(diagonal, floats.Sum(diagonal)/float64(b.dim), b.expected)
}

// setFromDiagonal sets each entry of a symmetric block of dst to √(dᵢdⱼ).
func (b block) setFromDiagonal(dst, d []float64) {
	for i := range b.dim {
		for j := range b.dim {
			dst[b.at(i, j)] = math.Sqrt(d[i]) * math.Sqrt(d[j])
		}
		dst[b.at(i, i)] = d[i]
	}
}

func (b block) clearRowAndColumn(x []float64, i int) {
	for j := range b.dim {
		x[b.at(i, j)] = 0
		x[b.at(j, i)] = 0
	}
}
