package guard

import G "gorgonia.org/gorgonia"

// State is what the guard keeps for each of n matrices. The four points begin as the start, and the rest at zero.
type State struct {
	Tally *G.Node   // the numbers of this round
	Sums  []*G.Node // of its gradients, in each form that the rule reads; the first counts, and a second is Euclidean

	Record *G.Node // the numbers of the rounds before
	Pull   *G.Node // a slowly fading sum of their gradients, in the first form

	Point  *G.Node
	Before *G.Node // where the last step began
	Home   *G.Node // where the run was last at rest
	Result *G.Node // a running mean of the points

	Rule []*G.Node
}

// The names by which formulas know the numbers. Saved runs depend on their order.
var (
	tally = []string{
		"due",      // Act has something to do
		"taken",    // the gradients in the sums
		"size",     // the root of the sum of their squared lengths
		"shock",    // the last one's length, over the longest that is no surprise; 1 if they agree too well
		"faults",   // the gradients in a row that were not finite
		"patience", // how many more of those than one may pass

		// Act sets these for the round to come.
		"leastRound", // the least number of gradients in a round, which only accidents change
		"thisRound",  // the number in this one
		"limit",      // a gradient that is no surprise, in a round of one; 0 if there is no telling yet
		"accord",     // the most that the gradients may agree
	}

	record = []string{
		"alarm",
		"away",    // the length of the steps that have lately gone straight downhill
		"level",   // the usual length of a gradient; 0 before the first round
		"trusted", // the level when the run was last at rest, or going straight downhill
		"spread",  // a running mean of (agreement − 1)²
		"rounds",  // since the rule began

		"doubts",  // the surprises in a row
		"worst",   // their greatest shock
		"slowing", // what the rule's steps are to be multiplied by; 0 for no change
		"radius",  // the longest next step, soon after one was taken back; 0 for no such limit
		"quiet",   // the gradients since the last jump
		"life",    // and those before it

		"length",   // of the last step; 0 once it has been taken back
		"rested",   // the short steps in a row
		"strayed",  // the length of the path from home
		"waste",    // what the steps that were not called for have cost
		"atEdge",   // the matrix is about as small as float32 can hold
		"swung",    // the length of the long runs downhill that have ended
		"origin",   // the norm of the point after its first step, or 1 if that is less
		"pullSize", // the length that Pull would have if its terms were pure noise
		"rate",     // of the plain gradient step
	}
)

// The counts of one matrix's numbers.
var (
	TallySize  = len(tally)
	RecordSize = len(record)
)

// The places of the numbers that others read or set.
const (
	Due   = 0 // in the tally
	Alarm = 0 // in the record
	Away  = 1 // in the record
)

// The values of the alarm. It is 0 while all is well, and falls silent again if the run recovers.
const (
	Erratic   = 1 + iota // the rounds have grown so long that the run hardly moves
	Runaway              // the run has gone very far in one direction, and goes on
	NotFinite            // many gradients in a row were not, and there is no step left to take back
)

// alarmFormula gives the gravest of those values that holds. A distance of 130 is a factor of 1e20 to 1e56. Noise can
// hide that from away, but not from the size of the point, which for a matrix is that of its root.
const alarmFormula = `
	ranOff = away > 130 || reached > 1e15*origin && origin > 0
	alarm = max(leastRound > 2000, 2 * ranOff, 3 * (faults > 60 + patience))
`
