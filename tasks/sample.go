package tasks

import (
	"math"
	"slices"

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
	return f
}

// HasSample reports whether Sample may stand for Full and Draw. It may not if a program has made those differ from it.
func (f Family) HasSample() bool { return f.SampleAgrees(nil) && f.SampleAgrees(new(uint64)) }

// SampleAgrees reports whether Sample gives the bits of Draw for a key, or of Full for none. It tries one member at
// one matrix, whose size varies with the key.
func (f Family) SampleAgrees(key *uint64) bool {
	if f.Sample == nil || f.Problems != nil {
		return false
	}
	losses, size, member := f.Full, 1.0, []int{f.Members - 1}
	if key != nil && f.Draw != nil {
		losses, size, member[0] = f.Draw(*key), math.Pow10(int(*key%7)-3), int(*key/7%uint64(f.Members))
	}
	x, plain, sampled := batch.New(1, f.Dim, f.Dim), batch.New(1, f.Dim, f.Dim), batch.New(1, f.Dim, f.Dim)
	for i := range f.Dim {
		x.Data[i*(f.Dim+1)] = size * (1.3 + float64(i)/float64(f.Dim))
	}
	var loss [2]float64
	losses(loss[:1], plain, x, member)
	f.Sample(key).Losses(loss[1:], sampled, x, member)
	return loss[0] == loss[1] && slices.Equal(plain.Data, sampled.Data)
}

// stackLike views data as a stack of the shape of the node m.
func stackLike(m *G.Node, data []float64) batch.Matrices {
	if data == nil {
		return batch.Matrices{}
	}
	shape := m.Shape()
	return batch.Of(data, shape[0], shape[1], shape[2])
}
