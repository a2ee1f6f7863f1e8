// Package constrain minimises a loss under constraints and an L1 penalty.
package constrain

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train/internal/loop"
)

const (
	lagrangianSteps = 50000 // by default, over all rounds
	met             = 1e-8  // is the miss of a demand, in its unit, that counts as none
	astray          = 0.1   // is one so large that the round is taken again, stiffer: the penalty may have lost its hold
	lost            = 10    // is one from which the constraint's own gradient would not lead back
	softest         = 10    // is the first stiffness, beside the loss's slope
	stiffest        = 1e12
)

// A lagrangian meets constraints and an L1 penalty by rounds of the solver, each on the loss with a quadratic term for every demand.
// After a round the terms' slopes become the multipliers, so the terms need never be very stiff.
type lagrangian struct {
	p       tasks.Problem
	o       Options
	bounds  []*bounds
	penalty *penalty
	demands []*demand // of both

	x     geometry.Point
	slope float64     // of the loss at x
	r     loop.Result // of the last round, with the work of all
}

// Options are those of train.Minimize.
type Options struct {
	loop.Options
	Constraints []Constraint
	L1          tasks.Point
}

// A Result is the end of a run. Its fields are described at train.Result.
type Result struct {
	loop.Result
	Violation   float64
	Multipliers [][]float64
}

// Minimize runs the method on a valid problem.
func Minimize(ctx context.Context, p tasks.Problem, o Options) (Result, error) {
	o.Options = o.Complete(p, lagrangianSteps)
	ctx, m := loop.NewMeter(ctx, o.Options)
	defer m.Close()
	p = m.Watch(p)
	l, err := newLagrangian(ctx, p, o)
	if err != nil {
		return Result{}, err
	}
	start := loop.Result{Point: p.View(l.x.Value), Loss: p.Full(p.View(l.x.Value), tasks.Point{}) + l.penalty.exact(l.x.Value)}
	stop := model.CallLimit
	if o.Calls == 0 || m.Calls() < o.Calls {
		m.Reserve(1)
		if stop, err = l.enter(ctx); err == nil && stop == "" {
			stop, err = l.descend(ctx)
		}
		m.Reserve(0)
	}
	r := l.result(stop, start)
	r.Calls = m.Calls()
	return r, err
}

func newLagrangian(ctx context.Context, p tasks.Problem, o Options) (l *lagrangian, err error) {
	if p.Full == nil || p.Draw != nil && !o.IsAuto() {
		return nil, fault.Inputf("constraints and an L1 penalty need the full loss; they do not work on mini-batches, or with a stochastic loss")
	}
	it, err := loop.Begin(p, o.Start, o.Seed)
	if err != nil {
		return nil, err
	}
	l = &lagrangian{p: p, o: o, x: it.Here().Clone(), r: loop.Result{Optimizer: o.Optimizer}}
	if p.Start == nil { // the solver takes its units from that, and a round's own start may be singular
		l.p.Start = it.Point().Clone
	}
	if l.penalty, err = newPenalty(o.L1, p.Space()); err != nil {
		return nil, err
	}
	rows := 40.0 // for the penalty and the copies of the point
	for k, c := range o.Constraints {
		rows += float64(len(c.Lower))
		if err := cmp.Or(c.check(k+1), memory.Check(ctx, 8*rows*float64(len(l.x.Value)), 0)); err != nil {
			return nil, err
		}
		b := newBounds(c, p)
		if b.begin(l.x); !num.Finite(floats.Sum(b.values) + floats.Sum(b.jacobian)) {
			return nil, fault.Inputf("at the start, constraint %d or its gradient is not finite", k+1)
		}
		if i := b.wrongGradient(l.x); i >= 0 {
			return nil, fault.Inputf("the gradient given for value %d of constraint %d is not that of its function; mend it, or leave it out", i+1, k+1)
		}
		for i := range b.demands {
			l.demands = append(l.demands, &b.demands[i])
		}
		l.bounds = append(l.bounds, b)
	}
	for i := range l.penalty.demands {
		l.demands = append(l.demands, &l.penalty.demands[i])
	}
	return l, nil
}

// measure takes the units at x, of the demands and of the loss.
func (l *lagrangian) measure(ctx context.Context) error {
	gradient := make([]float64, len(l.x.Value))
	loss := l.p.Full(l.p.View(l.x.Value), l.p.View(gradient))
	if !num.Finite(loss+floats.Sum(gradient)) && ctx.Err() == nil {
		return fault.Inputf("the loss is not finite at the first point found that meets the constraints; start from one at which it is")
	}
	if l.measureBounds() {
		l.r.Stop = model.Stalled
	}
	if slope := max(l.penalty.measure(l.p, l.x.Value, loss, gradient), slopeAt(l.p.Space(), l.x, gradient)); ctx.Err() == nil {
		l.slope = cmp.Or(max(slope, 1e-3*l.penalty.exact(l.x.Value)), l.slope, math.Abs(loss), 1)
	}
	return nil
}

// measureBounds also reports whether the last round has had wrong gradients.
func (l *lagrangian) measureBounds() (wrong bool) {
	for _, b := range l.bounds {
		wrong = b.measure(l.x) || wrong
	}
	return wrong
}

// stiffen gives every demand that curvature, in its own unit.
func (l *lagrangian) stiffen(curvature float64) {
	for _, d := range l.demands {
		d.stiffness = curvature / d.unit / d.unit
	}
}

// violation is the most by which x breaks a constraint, as it is and in units, and the number of the latter's constraint.
func (l *lagrangian) violation(x tasks.Point) (plain, units float64, number int) {
	for k, b := range l.bounds {
		b.Values(x, b.values)
		for i, v := range b.values {
			beyond := math.Abs(b.outside(i, v))
			if plain = max(plain, beyond); beyond/b.demands[i].unit > units {
				units, number = beyond/b.demands[i].unit, k+1
			}
		}
	}
	return plain, units, number
}

// terms is the constraints' terms, with the loss and the penalty if whole is set.
func (l *lagrangian) terms(whole bool) tasks.Loss {
	return func(x, grad tasks.Point) (sum float64) {
		gradient := grad.Flat()
		if clear(gradient); whole {
			sum = l.p.Full(x, grad)
			gradient = grad.Flat()
			sum += l.penalty.add(x.Flat(), gradient)
		}
		for i := 0; i < len(l.bounds) && num.Finite(sum); i++ {
			sum += l.bounds[i].add(x, gradient)
		}
		if gradient != nil {
			geometry.Symmetrize(l.p.Space(), gradient)
			grad.SetFlat(gradient)
		}
		return sum
	}
}

// round runs the solver from x. It also returns why the whole run must end, if it must.
func (l *lagrangian) round(ctx context.Context, loss tasks.Loss, o loop.Options) (model.Stop, error) {
	p, before := l.p, l.r
	p.Full, p.Draw, p.Hessian, p.Batch = loss, nil, nil, 0
	p.Geometry = cmp.Or(l.penalty.scaled(p.Space(), l.x), p.Geometry)
	o.Start, o.NoRemaining, o.Steps = p.View(l.x.Value), true, min(o.Steps, l.o.Steps-l.r.Steps)
	r, err := loop.Minimize(ctx, p, o)
	if ctx.Err() != nil && err != nil { // the first call was refused
		return loop.Interruption(ctx), nil
	} else if errors.Is(err, fault.ErrInput) && l.r.Steps > 0 { // the new terms overflow
		return model.Diverged, nil
	} else if err != nil {
		return "", err
	}
	l.r = r
	l.r.Steps, l.r.Evaluations, l.r.Elapsed = before.Steps+r.Steps, before.Evaluations+r.Evaluations, before.Elapsed+r.Elapsed
	switch {
	case ctx.Err() != nil:
		return loop.Interruption(ctx), nil
	case l.r.Steps >= l.o.Steps:
		return model.StepLimit, nil
	}
	return "", nil
}

// accept moves x to the end of the last round.
func (l *lagrangian) accept() {
	if x, err := l.p.Place(l.r.Point); err == nil {
		l.x = x
	}
}

// enter moves x until it meets the constraints, with no call of the loss. That tells an infeasible problem from a hard one.
func (l *lagrangian) enter(ctx context.Context) (model.Stop, error) {
	for stuck, shaken := false, false; ; {
		l.stiffen(1)
		_, before, _ := l.violation(l.p.View(l.x.Value))
		if before <= met || stuck && before <= 100*met {
			return "", nil
		} else if stuck && shaken {
			return model.Infeasible, nil
		} else if away := l.x.Clone(); stuck { // a start such as I is often a saddle
			if stuck, shaken = false, true; l.p.Space().Retract(away, l.x, loop.AnyStep(l.p.Space(), l.x)) {
				l.x = away
			}
			l.measureBounds()
			continue
		}
		inside, leave := context.WithCancel(ctx)
		stop, err := l.round(inside, l.terms(false), loop.Options{Steps: loop.DefaultSteps, OnStep: func(it *model.Iterate) {
			if it.Loss() < max(met*met/100, before*before/1000) { // further on, the units may be wrong
				leave()
			}
		}})
		if leave(); err != nil {
			return "", err
		}
		l.accept()
		if stop == model.StepLimit || ctx.Err() != nil {
			return stop, nil
		}
		_, after, _ := l.violation(l.p.View(l.x.Value))
		stuck = !l.measureBounds() && after > 0.99*before && l.r.Stop != model.StepLimit
	}
}

func (l *lagrangian) descend(ctx context.Context) (model.Stop, error) {
	o := loop.Options{WithRate: l.o.WithRate, Optimizer: l.o.Optimizer, Tolerance: l.o.Tolerance, Seed: l.o.Seed, OnStep: l.o.OnStep, Steps: 40}
	if err := l.measure(ctx); err != nil {
		return "", err
	}
	before, failures := math.Inf(1), 0
	for stiffness := float64(softest); stiffness <= stiffest && failures < 4; {
		l.stiffen(stiffness * l.slope)
		stop, err := l.round(ctx, l.terms(true), o)
		if err != nil || stop != "" {
			l.accept()
			return stop, err
		}
		if l.strayed() {
			stiffness *= 10
			continue
		}
		l.accept()
		if err := l.measure(ctx); err != nil || ctx.Err() != nil {
			return loop.Interruption(ctx), err
		}
		miss := l.worstMiss()
		switch {
		case miss <= met && l.r.Stop == model.Converged && l.balanced():
			return model.Converged, nil
		case l.r.Stop == model.StepLimit:
			o.Steps *= 2
		case miss <= met:
			failures++
		case miss > before/4:
			stiffness *= 4
		}
		for _, d := range l.demands {
			_, d.multiplier = d.term(d.miss)
		}
		before = miss
	}
	return model.Stalled, nil
}

// strayed reports whether the last round ended too far from the constraints to go on from there. The distance is also taken in the
// units of that end, as a constraint such as det X = 1 has no pull left on a matrix that has collapsed.
func (l *lagrangian) strayed() bool {
	if _, units, _ := l.violation(l.r.Point); units > astray && l.r.Stop != model.Converged || units > 10*astray {
		return true
	}
	from := l.x
	l.accept()
	wrong := l.measureBounds()
	_, units, _ := l.violation(l.r.Point)
	if l.x = from; wrong {
		l.r.Stop = model.Stalled
	}
	if units > lost {
		l.measureBounds()
	}
	return units > lost
}

// balanced reports whether the multipliers cancel the loss's gradient. The solver's own verdict is on a sum that may be far stiffer.
func (l *lagrangian) balanced() bool {
	if !slices.ContainsFunc(l.bounds, (*bounds).binds) {
		return true
	}
	gradient := make([]float64, len(l.x.Value))
	loss := l.terms(true)(l.p.View(l.x.Value), l.p.View(gradient))
	return slopeAt(l.p.Space(), l.x, gradient) <= max(astray*l.slope, 1e-6*math.Abs(loss), l.o.Tolerance)
}

// worstMiss is zero where the constraints hold, the copy is the point, and no multiplier would change.
func (l *lagrangian) worstMiss() (worst float64) {
	l.penalty.add(l.x.Value, nil)
	for _, b := range l.bounds {
		b.add(l.p.View(l.x.Value), nil)
	}
	for _, d := range l.demands {
		if !d.vanished {
			worst = max(worst, math.Abs(d.miss)/d.unit)
		}
	}
	return worst
}

func (l *lagrangian) result(stop model.Stop, start loop.Result) Result {
	r, value := Result{Result: l.r}, l.x.Value
	if miss := l.worstMiss(); miss <= 100*met && l.slope > 0 {
		value = l.penalty.sparse(value)
	}
	r.Point, r.Stop, r.StartLoss, r.Singular = l.p.View(value), stop, start.Loss, stop == model.Converged && r.Singular
	r.Gradient = l.p.View(slices.Repeat([]float64{math.NaN()}, len(value))) // which stay if no call is left
	r.Loss = l.p.Full(r.Point, r.Gradient) + l.penalty.exact(value)
	for _, b := range l.bounds {
		multipliers := make([]float64, len(b.demands))
		for i := range multipliers {
			if _, slope := b.demands[i].term(b.demands[i].miss); b.outside(i, b.demands[i].aim(b.values[i])) != 0 && l.slope > 0 {
				multipliers[i] = -slope
			}
		}
		r.Multipliers = append(r.Multipliers, multipliers)
	}
	var number int
	switch r.Violation, _, number = l.violation(r.Point); {
	case stop == model.Infeasible:
		r.Notes = []fault.Note{fault.Notef(fault.Unsettled, "no point was found that meets the constraints, and the result is the nearest to that; "+
			"it breaks constraint %d most", number).Try("unless they are convex, another start may do better", "", "")}
	case stop != model.Converged && r.RanAway(start):
		r.Notes = []fault.Note{loop.NoMinimum}
	case stop != model.Converged:
		if r.Notes = []fault.Note{(&loop.Result{Stop: stop}).Shortfall(l.o.Options)}; stop == model.Stalled {
			r.Notes[0].Remedy = fault.Remedy{Text: "check the gradients, and that some positive definite matrix meets the constraints with room to spare"}
		}
	}
	return r
}
