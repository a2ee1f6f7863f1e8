package tasks

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

// Losses evaluates matrix i of m on the problem members[i], which may repeat. It sets loss[i] and,
// unless grad.Data is nil, matrix i of grad to the symmetric Euclidean gradient. A matrix at which the
// loss is undefined gets NaN and does not disturb the others. It is safe for concurrent use.
type Losses func(loss []float64, grad, m batch.Matrices, members []int)

// A Family is a set of separate problems that share their mini-batches. Dim, Members and Full are required.
// [FamilyOf] also makes one of problems that have several matrices or a vector.
type Family struct {
	Name string

	// There are Members problems, each of one Dim × Dim matrix.
	Dim, Members int

	// Weights, if given, is each member's share in the loss of [Family.Problem]. Otherwise shares are equal.
	Weights []float64

	// Full gives the losses on all the data.
	Full Losses

	// Draw gives the losses on the mini-batch of a key, the same every time.
	// It is nil for a family without mini-batches.
	Draw func(key uint64) Losses

	// Sample, if given, has the same losses for a graph: those of Draw, or for a nil key those of Full. It is
	// passed over in any meta-step in which they are seen to disagree.
	Sample func(key *uint64) Sample

	// Problems has the members if a point of theirs is more than one matrix, or they have no full loss. Full and Draw are then nil.
	Problems []Problem

	// Lifted says that each matrix stands for a Gaussian, which an optimizer steps by [graph.Rule.InFrame]. FamilyOf sets it.
	Lifted bool

	// Samples and Batch are the sizes of the data and of a mini-batch, as in [Problem].
	Samples, Batch int

	// Floor is a lower bound of the losses, needed where they can be negative.
	Floor float64

	// Fingerprint is a digest of the data, by which a training run refuses to resume on other data.
	// If it is empty, each member's full loss at one point serves.
	Fingerprint string

	// Start, if given, returns a new starting point taken from the data, with a share for each member.
	Start func() Point

	// Optimum, if given, returns the least loss of [Family.Problem].
	Optimum func() float64
}

// Validate reports whether the fields of f are filled in consistently. It calls none of its functions.
func (f Family) Validate() error {
	switch {
	case f.Members < 1:
		return fault.Inputf("the family has %d members; set Members to 1 or more", f.Members)
	case f.Problems != nil:
		if err := validateMembers(f.Problems); err != nil {
			return err
		}
		if len(f.Problems) != f.Members || f.Problems[0].Dim != f.Dim {
			return fault.Inputf("the family's Members and Dim are not those of its Problems; make it with FamilyOf")
		}
	case f.Full == nil:
		return fault.Inputf("the family has no losses; set Full")
	}
	if math.IsNaN(f.Floor) || math.IsInf(f.Floor, 0) {
		return fault.Inputf("the family's Floor is %g; it must be finite", f.Floor)
	}
	return validateShared(f.Dim, f.Members, f.Weights, f.Samples, f.Batch)
}

// Problem poses all members at once: a point has a share for each, and the loss is their weighted mean.
func (f Family) Problem() Problem {
	p := Problem{
		Name: f.Name, Dim: f.Dim, Matrices: f.Members, Weights: f.Weights,
		Samples: f.Samples, Batch: f.Batch, Start: f.Start, Optimum: f.Optimum,
	}
	if f.Members < 1 || f.Full == nil && len(f.Problems) != f.Members {
		return p // for Validate to refuse
	}
	if p.Weights == nil {
		p.Weights = slices.Repeat([]float64{1 / float64(f.Members)}, f.Members)
	}
	if f.Problems != nil {
		return f.together(p)
	}
	members, weights := sequence(f.Members), p.Weights
	weighted := func(losses Losses) Loss {
		return func(x, grad Point) float64 {
			loss := make([]float64, len(members))
			losses(loss, grad.Matrices, x.Matrices, members)
			if grad.Matrices.Data != nil {
				for k, w := range weights {
					floats.Scale(w, grad.Matrices.At(k))
				}
			}
			total := 0.0
			for k, w := range weights {
				total += w * loss[k]
			}
			return total
		}
	}
	p.Full = weighted(f.Full)
	if f.Draw != nil {
		p.Draw = func(key uint64) Loss { return weighted(f.Draw(key)) }
	}
	return p
}

// sequence returns 0, 1, ..., n-1.
func sequence(n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = i
	}
	return s
}
