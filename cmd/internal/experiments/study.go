package experiments

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/cmd/internal/recipe"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// A study is one data set at one matrix size.
type study struct {
	name string
	problems

	// What keeps the studies of large matrices within minutes.
	iters int               // if not zero, that many meta-steps of two problems replace the recipe's
	seeds int               // if not zero, replaces five
	near  []model.Optimizer // the baselines tuned on a like problem, of which only the rates are tuned again
}

func (s study) title() string { return fmt.Sprintf("%s, d = %d", s.name, s.training.Dim) }

type part struct {
	name   string
	family *tasks.Family
}

func (s study) parts() []part {
	return slices.DeleteFunc([]part{{"unseen", s.unseen}, {"seen", s.seen}}, func(p part) bool { return p.family == nil })
}

// A variant is an optimizer to train.
type variant struct {
	label string
	model.Architecture
	noPool bool
}

// run trains both architectures, and compares them with the other solvers. It returns the baselines as
// they were tuned.
func (l *lab) run(s study) ([]model.Optimizer, error) {
	solvers, err := l.learn(s, variant{Architecture: model.Architecture{Name: model.Frame}}, variant{Architecture: model.Architecture{Name: model.Paper}})
	if err != nil {
		return nil, err
	}
	solvers = append(solvers, model.RLBFGS{})
	baselines := []model.Optimizer{model.RSGD{}, model.RSGDM{}, model.RAdam{}, model.RSVRG{}, model.RSRG{}}
	for i, o := range s.near {
		settings := o.(model.Tunable).Settings()
		settings["rate"] = 0
		baselines[i] = o.(model.Tunable).With(settings)
	}

	tuned := slices.Clone(baselines)
	for _, part := range s.parts() {
		c, err := l.compare(s, s.title()+", "+part.name, part.family, slices.Concat(solvers, baselines))
		if err != nil {
			return nil, err
		}
		for i, curve := range c.Solvers[len(solvers):] {
			tuned[i] = tuned[i].(model.Tunable).With(curve.Settings)
		}
		if s.iters > 0 { // too costly to tune twice: the seen data get the settings of the unseen
			baselines = tuned
		}
	}
	if s.seen == nil {
		return tuned, nil
	}
	return tuned, l.solve(s, slices.Concat(solvers, tuned))
}

// learn meta-trains each variant by the recipe that metatrain follows.
func (l *lab) learn(s study, variants ...variant) (learned []model.Optimizer, err error) {
	task := s.training.Name
	for _, v := range variants {
		o := recipe.For(task, v.Name)
		if s.iters > 0 {
			o.Iters, o.Problems = s.iters, 2
		}
		if l.Quick {
			o.Iters, o.Problems, o.Horizon = 20, 4, l.report.Steps
		}
		o.Iters, o.Seed, o.NoPool = o.Iters*l.Effort, l.env.Seed, v.noPool
		name := fmt.Sprintf("%s-%d-%s", s.name, s.training.Dim, v.Name)
		if v.Conventional || v.NoSkip || v.noPool {
			name += "-" + strings.ReplaceAll(v.label, " ", "-")
		}
		name = strings.ToLower(name)
		o.Checkpoint = filepath.Join(l.Out, "checkpoints", name+".safetensors")
		bar := l.env.Progress("training "+name, o.Iters)
		o.OnStep = func(step int, _ float64) { bar.Set(step) }

		start, err := train.Untrained(l.env.Context, recipe.Architecture(task, v.Architecture), s.training, o.Seed)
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

// compare adds a panel to the report.
func (l *lab) compare(s study, title string, f *tasks.Family, solvers []model.Optimizer) (*train.Comparison, error) {
	c, err := train.Compare(l.env.Context, f.Problem(), train.CompareOptions{
		Solvers: solvers, Measures: []train.Measure{{MeanLogGap: true}}, RateOnly: s.near != nil || l.Quick,
		Steps: l.report.Steps, Seeds: quickOr(l, 1, s.seeds), Seed: l.env.Seed,
		Trials: filepath.Join(l.Out, "trials.jsonl"), Progress: l.env.Reporter(title),
	})
	if err == nil {
		l.report.Comparisons = append(l.report.Comparisons, Comparison{Title: title, Comparison: c})
	}
	return c, err
}

// solve times each solver on the seen data, one at a time, and scores its solution on the test samples.
func (l *lab) solve(s study, solvers []model.Optimizer) error {
	bar := l.env.Progress("timing on "+s.title(), len(solvers))
	for i, solver := range solvers {
		bar.Set(i)
		r, err := train.Minimize(l.env.Context, s.seen.Problem(), train.Options{Optimizer: solver, Steps: l.report.Steps, Seed: l.env.Seed})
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
