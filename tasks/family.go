package tasks

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// Losses evaluates matrix i of m on the problem members[i], which may repeat. It sets loss[i] and,
// unless grad.Data is nil, matrix i of grad to the symmetric Euclidean gradient. A matrix at which the
// loss is undefined gets NaN and does not disturb the others. It is safe for concurrent use.
type Losses func(loss []float64, grad, m batch.Matrices, members []int)

// A Family is a set of separate problems, of one matrix each, that share their mini-batches.
// Dim, Members and Full are required.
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

	// Samples and Batch are the sizes of the data and of a mini-batch, as in [Problem].
	Samples, Batch int

	// Floor is a lower bound of the losses, needed where they can be negative.
	Floor float64

	// Fingerprint is a digest of the data, by which a training run refuses to resume on other data.
	// If it is empty, each member's full loss at one point serves.
	Fingerprint string

	// Start, if given, returns a new starting point taken from the data, with a matrix for each member.
	Start func() Point

	// Optimum, if given, returns the least loss of [Family.Problem].
	Optimum func() float64
}

// Validate reports whether the fields of f are filled in consistently. It calls none of its functions.
func (f Family) Validate() error {
	switch {
	case f.Members < 1:
		return spd.Inputf("the family has %d members; set Members to 1 or more", f.Members)
	case f.Full == nil:
		return spd.Inputf("the family has no losses; set Full")
	case math.IsNaN(f.Floor) || math.IsInf(f.Floor, 0):
		return spd.Inputf("the family's Floor is %g; it must be finite", f.Floor)
	}
	return validateShared(f.Dim, f.Members, f.Weights, f.Samples, f.Batch)
}

// Problem poses all members at once: a point has a matrix for each, and the loss is their weighted mean.
func (f Family) Problem() Problem {
	p := Problem{
		Name: f.Name, Dim: f.Dim, Matrices: f.Members, Weights: f.Weights,
		Samples: f.Samples, Batch: f.Batch, Start: f.Start, Optimum: f.Optimum,
	}
	if f.Members < 1 || f.Full == nil {
		return p // for Validate to refuse
	}
	if p.Weights == nil {
		p.Weights = slices.Repeat([]float64{1 / float64(f.Members)}, f.Members)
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

// FamilyOf makes a Family of problems that each have one matrix, all of one size, and no Euclidean part.
// Set its Floor if their losses can be negative.
func FamilyOf(problems ...Problem) (Family, error) {
	if len(problems) == 0 {
		return Family{}, spd.Inputf("a family needs at least one problem")
	}
	problems = slices.Clone(problems)
	f := Family{Name: problems[0].Name, Dim: problems[0].Dim, Members: len(problems)}
	full := make([]Loss, len(problems))
	for k, p := range problems {
		if err := p.Validate(); err != nil {
			return Family{}, spd.Inputf("problem %d: %w", k+1, err)
		}
		if p.Full == nil {
			return Family{}, spd.Inputf("problem %d has only mini-batches; a family's members need Full", k+1)
		}
		if p.Geometry != nil {
			return Family{}, spd.Inputf("problem %d names a geometry; a family's members have the default one", k+1)
		}
		if p.Matrices > 1 || p.Vector != 0 {
			return Family{}, spd.Inputf("problem %d has %d matrices and a Euclidean part of length %d; a family's members have one matrix and nothing else", k+1, p.Matrices, p.Vector)
		}
		if p.Dim != f.Dim {
			return Family{}, spd.Inputf("problem %d has size %d and problem 1 has size %d; a family's members have one size", k+1, p.Dim, f.Dim)
		}
		full[k] = p.Full
		f.Samples, f.Batch = max(f.Samples, p.Samples), max(f.Batch, p.Batch)
	}
	f.Full = separately(full)
	if slices.ContainsFunc(problems, func(p Problem) bool { return p.Draw != nil }) {
		f.Draw = func(key uint64) Losses {
			drawn := slices.Clone(full)
			for k, p := range problems {
				if p.Draw != nil {
					drawn[k] = p.Draw(key)
				}
			}
			return separately(drawn)
		}
	}
	if !slices.ContainsFunc(problems, func(p Problem) bool { return p.Start == nil }) {
		f.Start = func() Point {
			start := batch.New(len(problems), problems[0].Dim, problems[0].Dim)
			for k, p := range problems {
				copy(start.At(k), p.Start().Matrices.Data)
			}
			return Point{Matrices: start}
		}
	}
	if !slices.ContainsFunc(problems, func(p Problem) bool { return p.Optimum == nil }) {
		f.Optimum = func() float64 {
			total := 0.0
			for _, p := range problems {
				total += p.Optimum()
			}
			return total / float64(len(problems))
		}
	}
	return f, nil
}

// separately evaluates each matrix by a call of its member's loss.
func separately(each []Loss) Losses {
	return func(loss []float64, grad, m batch.Matrices, members []int) {
		for i, k := range members {
			var g Point
			if grad.Data != nil {
				g.Matrices = grad.Slice(i, i+1)
			}
			loss[i] = each[k](Point{Matrices: m.Slice(i, i+1)}, g)
		}
	}
}

// sequence returns 0, 1, ..., n-1.
func sequence(n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = i
	}
	return s
}
