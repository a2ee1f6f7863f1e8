package tasks

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
)

// A Family is a set of separate problems of one shape that share their mini-batches. Members, Dim and Full are
// required. [FamilyOf] makes one of problems of your own.
type Family struct {
	Name    string
	Members int

	// Each member has Matrices matrices of size Dim × Dim, and a Euclidean part of length Vector. Zero Matrices means
	// 1.
	Dim, Matrices, Vector int

	// Weights, if given, is each member's share in the loss of [Family.Problem]. Otherwise shares are equal.
	Weights []float64

	// Full gives all the data. It is called often, and may make them on first use.
	Full func() Sample

	// Draw gives the mini-batch of a key, the same every time. It is nil for a family without mini-batches.
	Draw func(key uint64) Sample

	// Lifted says that each matrix stands for a Gaussian. FamilyOf sets it.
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

	given []Problem // to FamilyOf, if one run cannot solve several of them side by side
}

// Validate reports whether the fields of f are filled in consistently. It calls none of its functions.
func (f Family) Validate() error {
	switch {
	case f.Members < 1:
		return fault.Inputf("the family has %d members; set Members to 1 or more", f.Members)
	case f.Full == nil:
		return fault.Inputf("the family has no losses; set Full")
	case f.Matrices < 0 || f.Vector < 0:
		return fault.Inputf("Matrices is %d and Vector is %d; neither may be negative", f.Matrices, f.Vector)
	case f.given != nil && (len(f.given) != f.Members || f.given[0].Dim != f.Dim):
		return fault.Inputf("the family's Members and Dim are not those of its problems; make it with FamilyOf")
	case !num.Finite(f.Floor):
		return fault.Inputf("the family's Floor is %g; it must be finite", f.Floor)
	}
	return validateShared(f.Dim, f.Members, f.Weights, f.Samples, f.Batch)
}

// Sample returns the mini-batch of a key, or all the data of a family without mini-batches.
func (f Family) Sample(key uint64) Sample {
	if f.Draw == nil {
		return f.Full()
	}
	return f.Draw(key)
}

// Origin returns the point of n members whose matrices are I and whose vectors are zero.
func (f Family) Origin(n int) Point {
	return Point{Matrices: batch.Identity(n*max(1, f.Matrices), f.Dim), Vector: make([]float64, n*f.Vector)}
}

// Separable reports whether one run on several members steps each as a run of its own would. It does not if they have
// vectors, which it would step as one.
func (f Family) Separable() bool { return f.given == nil && f.Matrices <= 1 && f.Vector == 0 }

// Problem poses all members at once: a point has a share for each, and the loss is their weighted mean.
func (f Family) Problem() Problem {
	p := f.pose(num.Sequence(0, max(f.Members, 0)), f.Weights)
	p.Name = f.Name
	p.Start, p.Optimum = f.Start, f.Optimum
	return p
}

// Some poses the listed members at once, with equal shares.
func (f Family) Some(members []int) Problem {
	if f.given != nil && len(members) == 1 {
		return f.given[members[0]]
	}
	return f.pose(members, nil)
}

func (f Family) pose(members []int, shares []float64) Problem {
	n := len(members)
	p := Problem{Dim: f.Dim, Matrices: n * max(1, f.Matrices), Vector: n * f.Vector, Samples: f.Samples, Batch: f.Batch}
	if n == 0 || f.Full == nil {
		return p // for Validate to refuse
	}

	if shares == nil {
		shares = slices.Repeat([]float64{1 / float64(n)}, n)
	}
	if f.Separable() {
		p.Weights = shares
	}

	p.Full = func(x, grad Point) float64 { return weighted(f.Full(), members, shares, x, grad) }
	if f.Draw != nil {
		p.Draw = func(key uint64) Loss {
			sample := f.Draw(key)
			return func(x, grad Point) float64 { return weighted(sample, members, shares, x, grad) }
		}
	}
	return p
}

// weighted is the sum of the members' losses times their shares.
func weighted(sample Sample, members []int, shares []float64, x, grad Point) (total float64) {
	loss := make([]float64, len(members))
	sample.Losses(loss, grad, x, members)

	for k, share := range shares {
		total += share * loss[k]
		own := grad.Share(k, len(members))
		floats.Scale(share, own.Matrices.Data)
		floats.Scale(share, own.Vector)
	}
	return total
}
