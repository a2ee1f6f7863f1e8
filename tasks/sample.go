package tasks

import (
	"reflect"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/batch"
)

// A Sample is a mini-batch of a family, or all of its data, in a form from which a graph can compute the losses.
// Meta-training then differentiates through their gradients exactly, and not by differences.
type Sample interface {
	// Losses is a [Losses], and agrees with Nodes.
	Losses(loss []float64, grad, m batch.Matrices, members []int)

	// Nodes builds the losses at the matrices m, of shape [n, d, d], and their Euclidean gradients. Both can be
	// differentiated. Whenever the graph runs it calls now for the members, and for a Sample of the same family.
	Nodes(m *G.Node, now func() (Sample, []int)) (loss, grad *G.Node)
}

// sampled fills in a family's three ways to its losses. The full sample may be made on first use.
func (f Family) sampled(full func() Sample, draw func(key uint64) Sample) Family {
	f.Full = func(loss []float64, grad, m batch.Matrices, members []int) { full().Losses(loss, grad, m, members) }
	f.Draw = func(key uint64) Losses { return draw(key).Losses }
	f.Sample = func(key *uint64) Sample {
		if key == nil {
			return full()
		}
		return draw(*key)
	}
	f.builtIn = f.code()
	return f
}

func (f Family) code() [2]uintptr {
	return [2]uintptr{reflect.ValueOf(f.Full).Pointer(), reflect.ValueOf(f.Draw).Pointer()}
}

// HasSample reports whether Sample may stand for Full and Draw. It may not in a built-in family in which a program has
// replaced or wrapped those.
func (f Family) HasSample() bool {
	return f.Sample != nil && f.Problems == nil && (f.builtIn == [2]uintptr{} || f.builtIn == f.code())
}

// stackLike views data as a stack of the shape of the node m.
func stackLike(m *G.Node, data []float64) batch.Matrices {
	if data == nil {
		return batch.Matrices{}
	}
	shape := m.Shape()
	return batch.Of(data, shape[0], shape[1], shape[2])
}
