package guard

import "github.com/spdopt/spdopt/internal/formula"

// constants are those of the formulas. A length of a step is about the logarithm of the factor by which it changes the
// point. The values were chosen on the streams of internal/streams, and on the problems of cmd/internal/suite.
var constants = formula.Constants{
	"tiny": 1e-300, // stands in for a divisor of zero

	// Rounds
	"tolerance": 5,    // a gradient of more than so many times the level is a surprise
	"slack":     2,    // a step of length l may lengthen the gradient by exp(slack·l), with no surprise
	"ceiling":   200,  // but all the steps since the level was trusted, by no more than this factor
	"memory":    0.75, // the level falls by at most this in a round of one; faster, and any lull ends in a surprise
	"caution":   2,    // the first step is whole if a share 1/caution of its round's gradients is signal
	"levelRise": 1.3,  // it rises by at most this, beyond what the step explains
	"youth":     100,  // the rounds before age lengthens them; fewer would slow the runs of a hundred steps

	// Surprises
	"blame":    6,    // a distance of up to blame·log(shock) is short enough to have caused the shock
	"mostWait": 200,  // the longest round that one accident may ask for, but by doubling
	"edge":     1e28, // the Euclidean gradient over that in the frame, near float32's least variance of 8e-31
	"letdown":  1e-3, // a second round so much shorter than the first shows that to have been corrupt

	// The leash
	"longestStep":  5,
	"freeDistance": 35,  // so far, a factor of 1e15, the rule may go downhill at full speed
	"freeWaste":    80,  // and so much it may waste; with less, it is slow on ill-conditioned problems
	"uphillCost":   20,  // the waste of going uphill by a length of 1; without it, a bad rule climbs by small steps
	"longRun":      1.5, // a run downhill of this length counts as a swing when it ends; drift makes only shorter ones
	"mostSwung":    12,  // about one pass over sorted data
	"restingStep":  0.1, // a run with shorter steps is at rest

	// The plain step
	"oneWay":      2,    // the signal above which gradients point one way; noise alone gives about 1
	"growthPace":  0.1,  // of log(rate) in a round, for each unit by which the signal exceeds oneWay
	"mostGrowth":  3,    // the most of those units that count
	"quickFall":   5,    // the rate falls so much faster than it grows, or it would shake a run out of an exact optimum
	"seed":        1e-6, // the least plain step, as a share of the rule's
	"stalledSeed": 0.03, // the same, while the pull points one way
	"negligible":  1e-3, // a share below this is left out, so that a good rule runs exactly as it was trained
}
