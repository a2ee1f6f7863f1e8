package guard

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/alg"
)

// Collect adds a gradient, in each of its forms, to the round. One that is zero is no gradient, and one that is not
// finite is only counted.
func Collect(s State, forms []*G.Node) State {
	f := s.sheet()
	f.Set(alg.Norm(forms[0]), "norm")
	usable := f.Get("finite(norm) && norm > 0")

	s.Sums = slices.Clone(s.Sums)
	for i, g := range forms {
		s.Sums[i] = alg.Add(s.Sums[i], alg.Choose(usable, g, nil))
	}

	f.Set(usable, "usable")
	f.Set(alg.Norm(s.Sums[0]), "sumNorm")
	s.Tally = f.TableAfter(collectFormula, tally...)
	return s
}

// collectFormula has two ways for a round to surprise: one gradient is far longer than the others have been, or all of
// them agree far more than they did. Their agreement, sum/size, is about 1 for pure noise, and the root of their number
// if they are equal.
const collectFormula = `
	if usable {
		taken += 1
		size = hypot(size, norm)

		if limit > 0 {
			shock = norm / (limit * sqrt(max(taken, leastRound))) // a round dilutes one gradient
			shock = max(shock, sumNorm > accord*size)
		}

		// A stream in which some gradients fail has shown that it recovers by itself, and may fail for
		// eight times as long.
		patience = max(patience, 8*faults)
		faults = 0
	} else {
		faults += norm != 0
	}

	due = shock >= 1 || taken >= max(thisRound, 1) || faults > 0
`

// levelFormula learns what is usual from a round that has ended calmly. The level falls slowly enough that a few short
// gradients do not make the next one a surprise, and rises no faster than the last step explains.
const levelFormula = `
	agreement = sumNorm / size
	noisy = agreement*agreement < taken - 0.5 // which only a round of several gradients can show
	rms = size / sqrt(taken)

	if moves && level == 0 {
		level = rms
		trusted = rms
		spread = taken

		// The rule's first step has a fixed length, and after a round of noise would throw a good start away.
		slowing = min(1, caution * agreement / sqrt(taken))
	} else if moves {
		level = clip(rms, pow(memory, sqrt(leastRound)) * level, levelRise * exp(slack*length) * level)
		if taken > 1 {
			spread += 0.1 * ((agreement - 1)*(agreement - 1) - spread)
		}
	}

	// A round counts in the result by its length over the mean one's, or the early points would outweigh the late.
	weight = max(1, taken * (rounds + 1) / max(quiet, 1))

	// The rule is given these. Where slowing and level are 0, for "none", they are 1.
	slowed = slowing + (slowing == 0)
	ofSum = 1 / sqrt(max(taken, 1))
	ofOnes = level + (level == 0)
`

// nextRoundFormula also lengthens the rounds of a run that noise has ruled for long, with its age on the rule's clock.
// Its steps are short by then, so that costs little, and the rule's own work is paid less and less often.
const nextRoundFormula = `
	if moves {
		rounds += 1

		// Either term grows as the root of the gradients taken, so that the number of steps still grows without end.
		// A large matrix has many slow directions, which need many steps, so its rounds grow more slowly.
		thisRound = min(sqrt(leastRound)*age/max(3, entries/10), sqrt(leastRound)*rounds - youth)
	}
	if afresh {
		rounds = 0
		thisRound = 0
	}
	thisRound = max(thisRound, leastRound)

	if ended {
		taken = 0
		size = 0
		shock = 0
	}
	due = 0

	// A step may change the gradient as much as it changes the point, but many such changes may not add up.
	limit = tolerance * min(exp(slack*length) * level, ceiling*trusted)
	accord = 1.3 + 5*sqrt(spread) // five deviations over the 1 of pure noise, and a margin for few rounds
`
