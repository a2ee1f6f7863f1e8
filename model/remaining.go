package model

// Remaining estimates how far the loss at the current point is above the least: it is the decrease that [Auto]
// finds from there in about that many passes over the data, and so a lower bound. It counts as no evaluation.
func (it *Iterate) Remaining(passes int) float64 {
	side, ok := it.fork(it.space)
	if !ok {
		return 0
	}
	side.Interrupted = func() bool { return side.evaluations/side.problem.Samples >= passes || it.interrupted() }
	loss := side.full().Loss
	t := newTurns(side, max(2, passes/4))
	for t.advance() == nil {
		side.steps++
	}
	return max(0, loss-t.loss)
}
