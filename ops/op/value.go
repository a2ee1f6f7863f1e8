package op

import (
	"fmt"
	"unsafe"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/spdopt/spdopt/internal/num"
)

// wrap makes a Gorgonia value that shares data's memory.
func wrap(data []float64, shape []int) G.Value {
	if len(shape) == 0 {
		return (*G.F64)(&data[0])
	}

	// Not tensor.New, which draws on a pool. Unbinding a graph can put one tensor there twice.
	t := new(tensor.Dense)
	options := []tensor.ConsOpt{
		tensor.WithEngine(tensor.StdEng{}), tensor.WithBacking(data), tensor.WithShape(shape...),
	}
	for _, set := range options {
		set(t)
	}
	return t
}

// floats gives a value's numbers in row-major order, without a copy where they lie that way.
// It avoids Data, whose result the garbage collector can free too early.
func floats(v G.Value) []float64 {
	switch v := v.(type) {
	case *G.F64:
		return unsafe.Slice((*float64)(v), 1)
	case *tensor.Dense:
		if !v.IsMaterializable() && !v.DataOrder().IsColMajor() {
			return v.Float64s()
		}

		data, all := make([]float64, 0, v.Size()), v.Float64s()
		it := v.Iterator()
		for i, err := it.Start(); err == nil; i, err = it.Next() {
			data = append(data, all[i])
		}
		return data
	}
	panic(fmt.Errorf("a value of type %T is not a float64 scalar or dense tensor", v))
}

// Input adds an input that reads data in place: write to data between runs to change it.
// Its name is unique, because Gorgonia merges inputs of one shape and name.
// It panics with an error if data does not fill the shape.
func Input(g *G.ExprGraph, data []float64, shape ...int) *G.Node {
	if len(data) == 0 || len(data) != num.Count(shape) {
		panic(fmt.Errorf("an input of shape %v was given %d numbers", shape, len(data)))
	}

	name := G.WithName(fmt.Sprint("input ", serials.Add(1)))
	value := G.WithValue(wrap(data, shape))
	if len(shape) == 0 {
		return G.NewScalar(g, tensor.Float64, name, value)
	}
	return G.NewTensor(g, tensor.Float64, len(shape), G.WithShape(shape...), name, value)
}

// IsInput reports whether x is an input or a view of one, which shares its memory once lowered.
func IsInput(x *G.Node) bool { return resolve(x).node.Op() == nil }
