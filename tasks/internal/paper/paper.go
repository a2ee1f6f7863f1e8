// Package paper computes the losses of the three tasks of Gao, Wu, Jia and Harandi (CVPR 2020): nearness, clustering
// and the contrastive loss of similarity. Each has a plain form, and one as nodes of a graph, for the CPU or a GPU.
package paper

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/batch"
)

// A Loss is a tasks.GraphSample on plain matrices.
type Loss interface {
	Losses(loss []float64, grad, m batch.Matrices, members []int)
	Nodes(m *G.Node, slot *Slot) (loss, grad *G.Node)
}

// A Slot is where a graph finds its data.
type Slot struct {
	Key     any // slots with the same one share what they feed to a GPU
	Current func() Loss
	Members *G.Node // for each matrix, the number of its problem
}

// stackLike views data as a stack of the shape of the node m.
func stackLike(m *G.Node, data []float64) batch.Matrices {
	if data == nil {
		return batch.Matrices{}
	}
	shape := m.Shape()
	return batch.Of(data, shape[0], shape[1], shape[2])
}
