package tasks

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/tasks/internal/paper"
)

// A Sample is a mini-batch of a family, or all of its data.
type Sample interface {
	// Losses evaluates share i of x on the problem members[i], which may repeat. It sets loss[i] and, unless grad is
	// the zero Point, share i of grad to the Euclidean gradient, whose matrices are symmetric. A share at which the
	// loss is undefined gets NaN and does not disturb the others. It is safe for concurrent use.
	Losses(loss []float64, grad, x Point, members []int)
}

// Losses is a function as a [Sample].
type Losses func(loss []float64, grad, x Point, members []int)

// Losses calls f.
func (f Losses) Losses(loss []float64, grad, x Point, members []int) { f(loss, grad, x, members) }

// A TimedSample is a [Sample] whose losses change in the course of a run, as they do with sorted data or a drift. Only
// meta-training knows of time; anything else gets the Sample's own steady losses.
type TimedSample interface {
	Sample

	// After returns the losses of members whose runs have each taken so many steps.
	After(steps []int) Sample
}

// A GraphSample is a [Sample] whose losses a graph can compute, as those of the three tasks are. Meta-training then
// differentiates through their gradients exactly, and not by differences, and can run on a GPU.
type GraphSample interface {
	Sample

	// Nodes builds the losses at the matrices m, of shape [n, d, d], and their Euclidean gradients. Both can be
	// differentiated. The graph serves any sample of the same family and size: it reads the slot whenever it runs.
	Nodes(m *G.Node, slot *Slot) (loss, grad *G.Node)
}

// A Slot is where a graph finds its data.
type Slot struct {
	Current func() Sample
	Members *G.Node // for each matrix, the number of its problem
}

// builtIn is the sample of one of the three tasks.
type builtIn struct{ loss paper.Loss }

func (b builtIn) Losses(loss []float64, grad, x Point, members []int) {
	b.loss.Losses(loss, grad.Matrices, x.Matrices, members)
}

func (b builtIn) Nodes(m *G.Node, slot *Slot) (loss, grad *G.Node) {
	current := func() paper.Loss { return slot.Current().(builtIn).loss }
	return b.loss.Nodes(m, &paper.Slot{Key: slot, Current: current, Members: slot.Members})
}
