package guard

// judgeFormula decides what a round that is due leads to. No step is taken on a surprise. The round is dropped, and the
// next ones, at the same point, tell its cause:
//
//	the next round is calm                     an outlier: the rounds were too short for this stream
//	its first gradient surprises too           the last step may be at fault: it is taken back, and the rule slowed
//	a third surprise in a row                  a jump: the optimum has moved, and the rule begins afresh
//
// Outliers and jumps are accidents, and lengthen the rounds. So a steady stream can cause only a few of them.
const judgeFormula = `
	leastRound = max(leastRound, 1)
	if taken > 0 {
		atEdge = plainNorm > edge*sumNorm
	}
	broken = due && faults > 1 + patience

	// Very far out, a gradient that is not finite is one that was too long for its type.
	overflowed = due && faults > 0 && (atEdge || patience == 0 && away > freeDistance)
	surprised = due && shock >= 1 || overflowed
	calm = due && !surprised && taken >= max(thisRound, 1)

	if surprised {
		doubts += 1
		if doubts == 1 {
			worst = 0
		}
		worst = max(worst, shock, 1e30 * overflowed)
		faults = 0
	}

	back = length > 0 && (broken || surprised && doubts == 2 && taken == 1)
	if back {
		slowing = 0.25
		if surprised {
			slowing = clip(1 / (tolerance*worst), 1e-3, 0.5)
		}
		if broken && length < 1e-3 { // so short a step is hardly to blame, and more likely the data come that way
			patience += 4
		}
		radius = slowing * length
		length = 0
		faults = 0
	}

	ended = surprised || calm || back
	quiet += taken * ended
	jump = surprised && doubts > 2
	stepWasAtFault = slowing > 0
	outlier = calm && doubts > 0 && !stepWasAtFault
`

// accidentFormula sends the run home if the distance that it has come since explains the shock. That is a runaway: the
// gradient that balances the others is rare, and the rule has hurried on without it.
const accidentFormula = `
	accident = jump || outlier
	home = accident && strayed > 1 && strayed < blame*log(worst)

	// The first round has no level to be judged by, so the second judges it.
	misled = calm && rounds == 1 && size < letdown*level
	afresh = jump || home || misled
	moves = calm && !afresh

	wanted = 4 * leastRound * (jump || home)
	if jump && life > 0 && taken == 1 {
		wanted = max(wanted, quiet) // jumps that recur are the seams of sorted data, and a round should span them
	}
	if accident {
		leastRound = max(2*leastRound, min(wanted, mostWait))
	}

	if jump {
		// The rounds of a stream that had settled say little about the new one. It takes some hundreds of gradients,
		// and more than a dozen rounds, to tell that from sorted data, and longer each time that this guess is made.
		if quiet > 300 + 15*leastRound + life/20 {
			leastRound = max(1, leastRound/8)
		}
		life += quiet
		quiet = 0
	}

	// An outlier has shown that both limits were too tight for this stream.
	if outlier {
		spread = 2*spread + 0.1
		level *= sqrt(tolerance * worst)
		trusted = max(trusted, level)
	}
	if afresh {
		level = 0
		slowing = 0
	}
	if calm || jump {
		doubts = 0
	}
`
