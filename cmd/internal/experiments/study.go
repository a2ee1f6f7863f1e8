package experiments

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// A study is one data set at one matrix size.
type study struct {
	name string
	problems

	// What keeps the studies of large matrices within minutes.
	iters int     // if not zero, that many meta-steps of two problems replace the recipe's
	seeds int     // if not zero, replaces five
	near  []rival // the baselines tuned on a like problem, of which only the rates are tuned again
}

func (s study) title() string { return fmt.Sprintf("%s, d = %d", s.name, s.training.Dim) }

type part struct {
	name   string
	family *tasks.Family
}

func (s study) parts() []part {
	if s.seen == nil {
		return []part{{"unseen", s.unseen}}
	}
	return []part{{"unseen", s.unseen}, {"seen", s.seen}}
}

// A variant is an optimizer to train.
type variant struct {
	label string
	model.Architecture
	noPool bool
}

// A rival is a solver with its geometry, as a train.Curve names that.
type rival struct {
	model.Optimizer
	geometry string
}

func rivals(solvers ...model.Optimizer) (all []rival) {
	for _, o := range solvers {
		all = append(all, rival{Optimizer: o})
	}
	return all
}

// posed returns f's problem in the named geometry.
func posed(f *tasks.Family, geometry string) tasks.Problem {
	if geometry == train.BuresWasserstein {
		return f.Problem().BuresWasserstein(0)
	}
	return f.Problem()
}

// run trains the three architectures, and compares them with the other solvers. It returns the baselines as
// they were tuned.
func (l *lab) run(s study) ([]rival, error) {
	var variants []variant
	for _, name := range []string{model.Specialist, model.Frame, model.Paper} {
		variants = append(variants, variant{Architecture: model.Architecture{Name: name}})
	}
	learned, err := l.learn(s, variants...)
	general, errGeneral := model.Pretrained()
	if err := cmp.Or(err, errGeneral); err != nil {
		return nil, err
	}
	learned = slices.Insert(learned, 1, model.Optimizer(general))

	untuned := append(learned, model.RLBFGS{})
	baselines := len(untuned) // the place of the first
	solvers := rivals(append(untuned, model.RSGD{}, model.RSGDM{}, model.RAdam{}, model.RSVRG{}, model.RSRG{})...)
	for i, r := range s.near {
		settings := r.Optimizer.(model.Tunable).Settings()
		settings["rate"] = 0
		solvers[baselines+i] = rival{r.Optimizer.(model.Tunable).With(settings), r.geometry}
	}

	tuned := slices.Clone(solvers)
	for _, part := range s.parts() {
		c, err := l.compare(s, s.title()+", "+part.name, part.family, solvers)
		if err != nil {
			return nil, err
		}
		floor, err := NoiseFloor(l.env.Context, part.family.Problem(), c.Optimum, l.report.Steps, l.env.Seed)
		if err != nil {
			return nil, err
		}
		l.report.Comparisons[len(l.report.Comparisons)-1].Floor = floor

		for i, curve := range c.Solvers {
			tuned[i].geometry = curve.Geometry
			if i >= baselines {
				tuned[i].Optimizer = model.Averaged(tuned[i].Optimizer).(model.Tunable).With(curve.Settings)
			}
		}
		if s.iters > 0 { // too costly to tune twice: the seen data get the settings of the unseen
			copy(solvers[baselines:], tuned[baselines:])
		}
	}

	if s.seen == nil {
		return tuned[baselines:], nil
	}
	return tuned[baselines:], l.solve(s, tuned)
}

// learn meta-trains each variant by the recipe that metatrain follows.
func (l *lab) learn(s study, variants ...variant) (learned []model.Optimizer, err error) {
	for _, v := range variants {
		name := s.fileName(v)
		o := l.recipe(s, v)
		o.Checkpoint = filepath.Join(l.Out, "checkpoints", name+".safetensors")
		bar := l.env.Progress("training "+name, o.Iters)
		o.OnStep = func(step int, _ float64) { bar.Set(step) }

		architecture := train.Suited(s.training.Name, v.Architecture)
		start, err := train.Untrained(l.env.Context, architecture, s.training, o.Seed)
		if err != nil {
			return nil, err
		}
		result, err := train.Meta(l.env.Context, start, []tasks.Family{s.training}, o)
		if err := cmp.Or(err, l.env.Context.Err()); err != nil {
			return nil, err
		}

		if err := result.Optimizer.Save(filepath.Join(l.Out, "optimizers", name+".safetensors")); err != nil {
			return nil, err
		}
		learned = append(learned, result.Optimizer)
	}
	return learned, nil
}

func (l *lab) recipe(s study, v variant) train.MetaOptions {
	o := train.Recipe(s.training.Name, v.Name)
	if s.iters > 0 {
		o.Iters, o.Problems = s.iters, 2
	}
	if l.Quick {
		o.Iters, o.Problems = 20, 4
		o.Horizon, o.Unroll = l.report.Steps, min(o.Unroll, 10)
	}

	o.Iters *= l.Effort
	o.Seed, o.NoPool = l.env.Seed, v.noPool
	return o
}

// fileName names a variant's checkpoint and weights.
func (s study) fileName(v variant) string {
	name := fmt.Sprintf("%s-%d-%s", s.name, s.training.Dim, v.Name)
	if v.Conventional || v.NoSkip || v.noPool {
		name += "-" + strings.ReplaceAll(v.label, " ", "-")
	}
	return strings.ToLower(name)
}

// compare adds a panel to the report. The rivals that already have a geometry are compared apart.
func (l *lab) compare(s study, title string, f *tasks.Family, all []rival) (*train.Comparison, error) {
	var result *train.Comparison
	curves := make([]train.Curve, len(all))
	for _, geometry := range []string{"", train.BuresWasserstein} {
		var solvers []model.Optimizer
		var places []int
		for i, r := range all {
			if r.geometry == geometry {
				solvers, places = append(solvers, r.Optimizer), append(places, i)
			}
		}
		if solvers == nil {
			continue
		}

		p := posed(f, geometry)
		if result != nil {
			p.Optimum = func() float64 { return result.Optimum }
		}
		c, err := train.Compare(l.env.Context, p, train.CompareOptions{
			Solvers:  solvers,
			Measures: []train.Measure{{MeanLogGap: true}},
			RateOnly: s.near != nil || l.Quick,
			Steps:    l.report.Steps,
			Seeds:    quickOr(l, 1, s.seeds),
			Seed:     l.env.Seed,
			Trials:   filepath.Join(l.Out, "trials.jsonl"),
			Progress: l.env.Reporter(title),
		})
		if err != nil {
			return nil, err
		}

		for i, curve := range c.Solvers {
			curve.Geometry = cmp.Or(curve.Geometry, geometry)
			curves[places[i]] = curve
		}
		result = cmp.Or(result, c)
	}

	result.Solvers = curves
	l.report.Comparisons = append(l.report.Comparisons, Comparison{Title: title, Comparison: result})
	return result, nil
}

// solve times each solver on the seen data, one at a time, and scores its solution on the test samples.
func (l *lab) solve(s study, solvers []rival) error {
	bar := l.env.Progress("timing on "+s.title(), len(solvers))
	for i, solver := range solvers {
		bar.Set(i)
		r, err := train.Minimize(l.env.Context, posed(s.seen, solver.geometry), train.Options{
			Optimizer: solver.Optimizer, Steps: l.report.Steps, Seed: l.env.Seed, NoRemaining: true,
		})
		if err := cmp.Or(err, l.env.Context.Err()); err != nil {
			return err
		}

		solution := Solution{Data: s.title(), Solver: solver.Name(), Seconds: r.Elapsed.Seconds()}
		if s.correct != nil {
			if solution.Correct, err = s.correct(r.Point.Matrices); err != nil {
				return err
			}
			solution.Total = s.tests
		}
		l.report.Solutions = append(l.report.Solutions, solution)
	}
	return nil
}
