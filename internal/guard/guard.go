// Package guard keeps a learned rule safe on any stream of gradients, from the gradients alone.
//
// The rule is trusted only as far as the gradients bear it out. It is given the sum of a round of gradients, all taken at one
// point, and never a round that surprises. Each surprise that a steady stream causes makes the rounds longer, until one round is
// much like the next (round.go and surprise.go). Its steps are on a leash, which shortens with every long step that the gradients
// did not call for, and a plain gradient step grows beside them for as long as the gradients point one way (leash.go).
//
// A step has two halves. [Collect] is cheap, and takes every gradient. [Act] runs the rule, and changes only the matrices that
// are due. Both are formulas, so they run in training and on a GPU as they do here, and each matrix goes its own way.
package guard

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/formula"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// State is what the guard keeps for each of n matrices. The four points begin as the start, and the rest at zero.
type State struct {
	Tally *G.Node   // the numbers of this round
	Sums  []*G.Node // of its gradients, in each form that the rule reads; the length of the first one counts

	Record *G.Node // the numbers of the rounds before

	Point  *G.Node
	Before *G.Node // where the last step began
	Home   *G.Node // where the run was last at rest
	Result *G.Node

	Rule []*G.Node
}

// The names of the numbers. Saved runs depend on their order.
var (
	tally = []string{
		"due",      // Act has something to do
		"taken",    // the gradients in the sums
		"size",     // the root of the sum of their squared lengths
		"shock",    // the last one's length, over the longest that would be no surprise
		"faults",   // the gradients in a row that were not finite
		"patience", // how many more of those than one may pass

		// Act sets these for the round to come.
		"count",   // the least length of a round, which only accidents change
		"goal",    // the length of this one
		"longest", // a gradient that is no surprise, in a round of one; 0 if there is no telling yet
		"accord",  // the most that the gradients may agree
	}

	record = []string{
		"alarm",
		"away",    // the length of the steps that have lately gone straight downhill
		"level",   // the usual length of a gradient; 0 before the first round
		"trusted", // the level when the run was last at rest, or going straight downhill
		"spread",  // the mean square of the rounds' agreement, less 1
		"rounds",  // since the rule began

		"doubts",  // the surprises in a row
		"worst",   // their greatest shock
		"slowing", // what the rule's steps are to be multiplied by; 0 for no change
		"radius",  // the longest next step, soon after one was taken back; 0 for no such limit
		"quiet",   // the gradients since the last jump
		"life",    // and those before it

		"length",  // of the last step; 0 once it has been taken back
		"rested",  // the short steps in a row
		"strayed", // the length of the way from home
		"waste",   // the sum of the squares of the steps that were not called for
		"rate",    // of the plain gradient step
	}
)

// The numbers that others read or set.
const (
	Due         = 0    // in the tally
	Alarm, Away = 0, 1 // in the record
)

// The values of the alarm. It is 0 while all is well, and falls silent again if the run recovers.
const (
	Erratic   = 1 + iota // the rounds have grown so long that the run hardly moves
	Runaway              // the run has gone a very long way in one direction, and goes on
	NotFinite            // many gradients in a row were not, and there is no step left to take back
)

// TallySize and RecordSize count one matrix's numbers.
var TallySize, RecordSize = len(tally), len(record)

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

// Act ends the round of each matrix that is due: it takes a step, looks again, or goes back.
func Act(s State, rule Rule) State {
	f := s.sheet()
	f.Set(s.Record, record...)
	f.Set(alg.Norm(s.Sums[0]), "sum")
	f.Do(judgeFormula + levelFormula)

	p := rule.Propose(s.handed(f), f.Get("slowed"))
	moved := p.Advance(leashed(f, p.Move))
	f.Set(alg.Norm(moved), "reached")
	f.Do(arriveFormula + nextRoundFormula)

	next := s.movedTo(f, moved, share(f, p.Share))
	next.Tally, next.Record = f.Table(tally...), f.Table(record...)

	next.Sums = slices.Clone(s.Sums)
	for i, sum := range s.Sums {
		next.Sums[i] = alg.Choose(f.Get("ended"), nil, sum)
	}

	next.Rule = slices.Clone(s.Rule)
	for i, part := range s.Rule {
		if i < len(s.Rule)-rule.Lasting {
			part = alg.Choose(f.Get("afresh"), nil, part)
		}
		next.Rule[i] = alg.Choose(f.Get("steps"), p.State[i], part)
	}
	return next
}

func (s State) sheet() *formula.Sheet {
	f := formula.New(s.Tally.Shape()[0], Knobs)
	f.Set(s.Tally, tally...)
	return f
}

// handed gives the rule each sum over the root of its count, whose noise is the same however long the round. Where no step is
// taken the rule runs all the same, and is given a harmless gradient, since a NaN there would spoil the meta-gradient.
func (s State) handed(f *formula.Sheet) []*G.Node {
	steps, scale, harmless := f.Get("steps"), f.Get("ofSum"), f.Get("ofOnes")

	gradients := make([]*G.Node, len(s.Sums))
	for i, sum := range s.Sums {
		gradients[i] = alg.Choose(steps, alg.ScaleEach(scale, sum), alg.ScaleEach(harmless, op.Fill(sum, 1)))
	}
	return gradients
}

// movedTo returns the state with its four points moved.
func (s State) movedTo(f *formula.Sheet, moved, share *G.Node) State {
	steps := f.Get("steps")
	stayed := alg.Choose(f.Get("back"), s.Before, alg.Choose(f.Get("home"), s.Home, s.Point))

	next := s
	next.Point = alg.Choose(steps, moved, stayed)
	next.Before = alg.Choose(steps, s.Point, s.Before)
	next.Home = alg.Choose(f.Get("rests"), s.Point, s.Home)
	next.Result = alg.Choose(steps, average(s.Result, moved, share), alg.Choose(f.Get("forgets"), stayed, s.Result))
	return next
}

// Bare takes a rule's move with no guard. It needs only the state's Point, Result and Rule.
func Bare(s State, p Proposal) State {
	s.Point, s.Rule = p.Advance(p.Move), p.State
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

var Knobs = formula.Constants{"T": 5, "slack": 2, "allowance": 60, "young": 85, "ages": 3, "ceiling": 200, "blame": 6, "care": 2, "budget": 35, "up": 0.1, "seed": 1e-6, "most": 200, "memory": 0.75, "A1": 5}

func Get(row []float64, name string) float64 {
	return row[slices.Index(slices.Concat(tally, record), name)]
}
