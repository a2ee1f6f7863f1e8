package loop

import (
	"context"
	"math"

	"github.com/spdopt/spdopt/model"
)

// The passes over the data that go into Result.Remaining.
const (
	interruptedPasses = 3   // after a limit or Ctrl-C, when the caller is waiting
	fewestPasses      = 6   // with fewer, L-BFGS has not learned the loss's scale
	cheapPasses       = 40  // where a pass is affordable and the run was not short, which leaves room for Newton's step
	mostPasses        = 200 // however long the run was
)

// lossRounding is the share of a loss below which a change of it may be rounding.
const lossRounding = 1e-12

// conclude fills in the result, once the steps have ended.
func (m *minimization) conclude(ctx context.Context, stop model.Stop) {
	r, it := &m.result, m.run.Iterate
	r.Stop = stop
	r.Steps = it.Steps()
	r.Evaluations = it.Evaluations()
	r.Elapsed = m.run.Elapsed

	finite := m.judgeLastPoint()
	if m.options.IsAuto() && r.Stop != model.Converged {
		m.preferBestPoint()
	}
	if m.problem.Full != nil {
		_, r.Gradient = Evaluate(m.problem, r.Point)
	}

	atEdge := m.meter.recentlyUndefined()
	if finite && r.Stop != model.Converged && m.wantsRemaining() {
		m.estimateRemaining(ctx)
	}

	switch {
	case r.Stop != model.Converged:
		m.diagnose(atEdge)
	case it.Singular():
		r.Singular = true
		r.Notes = append(r.Notes, singularOptimum)
	}
}

// judgeLastPoint takes the full loss at the last point, which no step has looked at. If that is not finite it falls
// back on the point before. If neither is, the result stays the start, and it reports false.
func (m *minimization) judgeLastPoint() (finite bool) {
	r, it := &m.result, m.run.Iterate
	it.Settle()
	if !finiteAt(it) {
		if r.Stop != model.Diverged && !m.backsOff() {
			r.Stop = model.Diverged
		}
		it.Undo()
	}
	if !finiteAt(it) {
		r.Stop = model.Diverged
		return false
	}

	r.read(it)
	if r.Stop == model.StepLimit && m.converged() {
		r.Stop = model.Converged
	}
	return true
}

// backsOff reports whether the optimizer sees that the loss is not finite here, and would go on in spite of that.
func (m *minimization) backsOff() bool {
	return !m.run.Iterate.Gradient().Finite() && m.run.Step() == nil
}

// preferBestPoint takes the lowest point that was ever evaluated for the result, if the last one is higher.
func (m *minimization) preferBestPoint() {
	r, best := &m.result, m.meter.best
	if best.x.IsZero() || best.loss >= r.Loss {
		return
	}

	it, err := model.NewIterate(m.problem, best.x, 0)
	if err != nil || !finiteAt(it) {
		return
	}
	r.Point = it.Point().Clone()
	r.Loss = it.Loss()
	r.GradientNorm = it.GradientNorm()
}

// wantsRemaining is false where the figure would say nothing: Auto has used all that it could find, and what stands in
// for a full loss can be lowered by fitting its noise.
func (m *minimization) wantsRemaining() bool {
	return !m.options.NoRemaining && !m.options.IsAuto() && m.problem.Full != nil
}

// estimateRemaining finds how far the loss can still fall, with work in proportion to the run's own. If that is next
// to nothing, the run may have converged after all.
func (m *minimization) estimateRemaining(ctx context.Context) {
	r, it := &m.result, m.run.Iterate
	p := it.Problem()

	passes := min(max(r.Evaluations/p.Samples/2, fewestPasses), mostPasses)
	if model.Affordable(p) {
		passes = max(passes, min(cheapPasses, r.Steps/2))
	}
	if ctx.Err() != nil {
		passes = interruptedPasses
		it.Interrupted = nil
	}

	r.Remaining = it.Remaining(passes)
	if r.Stop == model.StepLimit && r.Remaining <= lossRounding*math.Abs(r.Loss) && it.Optimal() {
		r.Stop = model.Converged
		r.Remaining = 0
	}
}
