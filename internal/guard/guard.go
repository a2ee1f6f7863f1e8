// Package guard keeps a learned rule safe on any stream of gradients, from the gradients alone.
//
// The rule is trusted only as far as the gradients bear it out:
//
//   - It is given the sum of a round of gradients, all taken at one point (round.go).
//   - It never sees a round that surprises. If its own step caused that, the step is taken back. If the stream did, the
//     rounds grow longer, until one is much like the next (surprise.go).
//   - Its steps are on a leash, which shortens with every long step that the gradients did not call for (leash.go).
//   - A plain gradient step grows beside them for as long as the gradients keep pointing one way (descent.go).
//
// So whatever the rule does, what is left in the end is gradient descent on large batches, with short steps.
//
// A step has two halves. [Collect] is cheap, and takes every gradient. [Act] runs the rule, and changes only the
// matrices that are due. Both are formulas on one sheet of named numbers, so they run in training and on a GPU as
// they do here, and each matrix goes its own way. The numbers that last from step to step are in state.go, and the
// constants in constants.go. Any other is on the sheet from where it is first set. A condition is 1 or 0, and a name
// such as ofSum is the factor by which that array is multiplied.
package guard

import (
	"maps"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/formula"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// A Proposal is a rule's move, and the way to the point that a move leads to.
type Proposal struct {
	graph.Move
	Advance func(graph.Move) *G.Node
}

// A Rule is what the guard is put around.
type Rule struct {
	Propose func(gradients []*G.Node, slowing *G.Node) Proposal
	Lasting int // as in graph.Rule
}

// Act ends the round of each matrix that is due. It decides on one of these, or else just looks again:
//
//	moves    the round was calm, and the point moves
//	back     the last step is taken back
//	afresh   the rule forgets its state; with home, the point also returns to where it last rested
func Act(s State, rule Rule) State {
	f := s.sheet()
	f.Set(s.Record, record...)
	f.Set(alg.Norm(s.Sums[0]), "sumNorm")
	f.Set(alg.Norm(s.Sums[min(1, len(s.Sums)-1)]), "plainNorm")
	f.Do(judgeFormula + accidentFormula + levelFormula)
	s.Pull = s.pulled(f)

	p := rule.Propose(s.handed(f), f.Get("slowed"))
	moved := p.Advance(leashed(f, p.Move))
	f.Set(alg.Norm(moved), "reached")
	f.Do(arriveFormula + nextRoundFormula + alarmFormula)

	next := s.movedTo(f, moved, share(f, p.Share))
	next.Tally = f.Table(tally...)
	next.Record = f.Table(record...)

	next.Sums = slices.Clone(s.Sums)
	for i, sum := range s.Sums {
		next.Sums[i] = alg.Choose(f.Get("ended"), nil, sum)
	}

	next.Rule = slices.Clone(s.Rule)
	choice := f.Get("moves - afresh") // the new state, the old one, or zeros
	for i, part := range s.Rule {
		if i == len(s.Rule)-rule.Lasting {
			choice = f.Get("moves")
		}
		next.Rule[i] = alg.Choose(choice, p.State[i], part)
	}
	return next
}

func (s State) sheet() *formula.Sheet {
	n := s.Tally.Shape()[0]
	known := maps.Clone(constants)
	known["entries"] = float64(s.Sums[0].Shape().TotalSize() / n) // of one gradient

	f := formula.New(n, known)
	f.Set(s.Tally, tally...)
	return f
}

// handed gives the rule each sum over the root of its count, whose noise is the same however long the round. Where no
// step is taken the rule runs all the same, and is given a harmless gradient, since a NaN there would spoil the
// meta-gradient.
func (s State) handed(f *formula.Sheet) []*G.Node {
	gradients := make([]*G.Node, len(s.Sums))
	harmless := alg.ScaleEach(f.Get("ofOnes"), op.Fill(s.Sums[0], 1))
	for i, sum := range s.Sums {
		scaled := alg.ScaleEach(f.Get("ofSum"), sum)
		gradients[i] = alg.Choose(f.Get("moves"), scaled, harmless)
	}
	return gradients
}

// movedTo returns the state with its four points moved.
func (s State) movedTo(f *formula.Sheet, moved, share *G.Node) State {
	steps := f.Get("moves")
	stayed := alg.Choose(f.Get("back"), s.Before, alg.Choose(f.Get("home"), s.Home, s.Point))
	oldResult := alg.Choose(f.Get("forgets"), stayed, s.Result)

	next := s
	next.Point = alg.Choose(steps, moved, stayed)
	next.Before = alg.Choose(steps, s.Point, s.Before)
	next.Home = alg.Choose(f.Get("rests"), s.Point, s.Home)
	next.Result = alg.Choose(steps, average(s.Result, moved, share), oldResult)
	return next
}

// Bare takes a rule's move with no guard. It needs only the state's Point, Result and Rule.
func Bare(s State, p Proposal) State {
	s.Point = p.Advance(p.Move)
	s.Rule = p.State
	s.Result = average(s.Result, s.Point, p.Share)
	return s
}

// average gives a new point its share in a running mean. With no share the mean is the point.
func average(mean, point, share *G.Node) *G.Node {
	if share == nil {
		return point
	}
	return alg.Mix(alg.Shift(1, alg.Scale(-1, share)), mean, share, point)
}

// share is the new point's in the result. It is the rule's, times the weight of the round. And it is never so small
// that the result would remember a place far from this: after a step of length 3 the result is the point.
func share(f *formula.Sheet, rules *G.Node) *G.Node {
	if rules == nil {
		return nil
	}

	f.Set(rules, "share")
	least := "min(1, max(share*weight, length*length/10))"
	return alg.Add(rules, f.Get("max("+least+" - share, 0)"))
}
