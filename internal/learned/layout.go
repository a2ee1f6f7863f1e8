package learned

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/guard"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/op"
)

// The parts of one unit's row. Those that every gradient touches come first. Saved runs depend on the order.
const (
	partTally = iota
	partPoint
	partSum
	partPlainSum // of the Euclidean gradients, in a kind whose rule reads those too

	partBegun // 1, once the row is more than zeros
	partShown // the value that the caller was last given, or last gave

	partRecord
	partPull
	partBefore
	partHome
	partResult
	partRule // the first of the rule's state; the parts of the inbox follow that
)

// The parts of the inbox, through which a GPU is given what the CPU reads in the caller's memory.
const (
	inboxValue = iota
	inboxGradient
	inboxFlag  // the next program has something to do; none may write its own condition
	inboxFault // what has gone wrong since the host last looked
	inboxParts
)

// The faults in an inbox.
const (
	faultValue = 1 + iota // the caller's was outside the space
	faultStep             // a bare rule's was not finite
)

// A layout is where each part lies in a row.
type layout struct {
	parts []op.Result // without their first axis
	at    []int       // of each part, and then the row's length
	sums  int         // the number of them
}

func newLayout(k kind, whole graph.Rule) layout {
	pointShape, valueShape := k.shapes()
	point, value, number := op.Result{Shape: pointShape}, op.Result{Shape: valueShape}, op.Result{}

	l := layout{parts: []op.Result{
		partTally: {Shape: []int{guard.TallySize}}, partPoint: point, partPlainSum: {Shape: []int{0}},
		partBegun: number, partShown: value,
		partRecord: {Shape: []int{guard.RecordSize}}, partBefore: point, partHome: point, partResult: point,
	}}

	g := G.NewGraph()
	for _, form := range k.forms(zeros(g, 1, point).Node, zeros(g, 1, value).Node) {
		l.parts[partSum+l.sums] = op.Result{Shape: form.Shape()[1:], Symmetric: op.Symmetric(form)}
		l.sums++
	}
	l.parts[partPull] = l.parts[partSum]

	if rule, size := k.rule(whole); rule.State != nil {
		l.parts = append(l.parts, rule.State(size)...)
	}
	l.parts = append(l.parts, value, value, number, number)

	l.at = []int{0}
	for i, part := range l.parts {
		l.at = append(l.at, l.at[i]+num.Count(part.Shape))
	}
	return l
}

// Width is the length of a row.
func (l *layout) Width() int { return l.at[len(l.parts)] }

func (l *layout) of(row []float64, part int) []float64 { return row[l.at[part]:l.at[part+1]] }
func (l *layout) size(part int) int                    { return l.at[part+1] - l.at[part] }
func (l *layout) inbox(part int) int                   { return len(l.parts) - inboxParts + part }

// state views a node for each part as the guard's state.
func (l *layout) state(nodes []*G.Node) guard.State {
	return guard.State{
		Tally:  nodes[partTally],
		Point:  nodes[partPoint],
		Sums:   nodes[partSum:][:l.sums],
		Record: nodes[partRecord],
		Pull:   nodes[partPull],
		Before: nodes[partBefore],
		Home:   nodes[partHome],
		Result: nodes[partResult],
		Rule:   nodes[partRule:l.inbox(0)],
	}
}

// nodes undoes state. The parts that are not the guard's are nil.
func (l *layout) nodes(s guard.State) []*G.Node {
	nodes := slices.Concat([]*G.Node{
		partTally: s.Tally, partPoint: s.Point,
		partRecord: s.Record, partPull: s.Pull, partBefore: s.Before, partHome: s.Home, partResult: s.Result,
	}, s.Rule)

	copy(nodes[partSum:], s.Sums)
	return nodes
}
