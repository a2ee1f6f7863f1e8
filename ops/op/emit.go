package op

import (
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/tape/emit"
)

// Bind says where on a tape an input's numbers are. An input that is not bound is a constant. It serves this module's
// GPU back end, as does [Emit].
func Bind(input *G.Node, value emit.Matrix) {
	value.Builder().Once(resolve(input).node, func() []emit.Matrix { return []emit.Matrix{value} })
}

// Emit writes the instructions that compute x, and returns its value. It panics with an error that names any op which
// has no instructions.
func Emit(b *emit.Builder, x *G.Node) emit.Matrix {
	s := resolve(x)
	from := s.from

	for _, result := range results(b, s.node) {
		if from >= result.Size() {
			from -= result.Size()
			continue
		}
		if s.size < result.Size() {
			result = result.Flat().Block(0, from, 1, s.size)
		}
		return asMatrix(result, x.Shape())
	}
	panic(fmt.Errorf("%s gave too few instructions", Describe(s.node)))
}

func results(b *emit.Builder, x *G.Node) []emit.Matrix {
	return b.Once(x, func() []emit.Matrix {
		operands := Operands(x)
		if len(operands) == 0 {
			data := leaf(x)
			return []emit.Matrix{b.Table(data, len(data), 1)}
		}

		in := make([]emit.Matrix, len(operands))
		for i, operand := range operands {
			in[i] = Emit(b, operand)
		}
		return emitOne(x, in)
	})
}

func emitOne(x *G.Node, in []emit.Matrix) []emit.Matrix {
	defer func() {
		if cause := recover(); cause != nil {
			panic(fault.Inputf("the op %q cannot run on a GPU: %v", x.Op(), cause))
		}
	}()

	o := ours(x)
	if o == nil || o.Emit == nil {
		panic("it has no instructions")
	}

	out := o.Emit(in)
	for i, r := range o.Results {
		out[i] = asMatrix(out[i], r.Shape)
	}
	return out
}

func asMatrix(m emit.Matrix, shape []int) emit.Matrix {
	cols := 1
	if len(shape) > 1 {
		cols = shape[len(shape)-1]
	}
	return m.Reshape(num.Count(shape)/cols, cols)
}
