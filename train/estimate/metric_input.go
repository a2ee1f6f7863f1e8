package estimate

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/metric"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// examples checks the settings and the table.
func (o MetricLearner) examples(ctx context.Context, t dataset.Table) (metric.Examples, error) {
	x, err := dense.Of(t.Rows)
	need := metric.Memory(x.Rows, min(x.Cols, memory.MaxDim))
	if err = cmp.Or(o.check(), err, checkColumns(t), memory.Admit(ctx, need, x.Data)); err != nil {
		return metric.Examples{}, err
	}

	e := metric.Examples{X: x, Paired: o.paired(), Similar: o.Similar, Dissimilar: o.Dissimilar}
	if len(t.Labels.Class) > 0 {
		if err := checkLabels(t.Labels, x.Rows); err != nil {
			return e, err
		}
		e.Class = t.Labels.Class
	}
	if err := o.checkExamples(e, t.Labels.Names); err != nil {
		return e, err
	}
	return e, metric.CheckScales(x)
}

func (o MetricLearner) paired() bool { return o.Similar != nil || o.Dissimilar != nil }

// checkExamples refuses those from which there is nothing to learn.
func (o MetricLearner) checkExamples(e metric.Examples, classes []string) error {
	n, d := e.X.Rows, e.X.Cols
	switch {
	case d > memory.MaxDim:
		return fault.Inputf("there are %d columns; the limit is %d", d, memory.MaxDim)
	case o.Rank < 0 || o.Rank > d:
		return fault.Inputf("the rank is %d; it must be from 1 to the number of columns, %d", o.Rank, d)
	case e.Paired:
		return cmp.Or(checkPairs(o.Similar, "similar", n), checkPairs(o.Dissimilar, "dissimilar", n))

	case e.Class == nil:
		apart := fault.Remedy{Text: "give them apart from the table", Setting: "labels"}
		return fault.Inputf(`there are no labels; name their column "label", or %w, `+
			"or give similar and dissimilar pairs", apart)
	case slices.Min(e.Class) == slices.Max(e.Class):
		return fault.Inputf("every row has the label %.40q; a metric is learned from two classes or more",
			classes[e.Class[0]])
	case slices.Equal(pick.FirstOf(e.Class), pick.UpTo(n)):
		return fault.Inputf("no two rows have the same label; " +
			"check that the labels are classes, not names or measurements")
	}
	return nil
}

func (o MetricLearner) check() error {
	method := cmp.Or(o.Method, MetricGMML)
	hasSolver := o.Optimizer != nil || o.Steps > 0
	switch {
	case metric.Methods[string(method)] == nil:
		return fault.Inputf("unknown method %q; choose from %v", o.Method, slices.Sorted(maps.Keys(metric.Methods)))
	case o.Neighbors < 0 || o.Steps < 0:
		return fault.Inputf("the neighbours (%d) and the steps (%d) must not be negative", o.Neighbors, o.Steps)
	case method != MetricGMML && len(o.T)+len(o.Shrinkage) > 0:
		return fault.Inputf("t and the shrinkage are settings of %s; leave them out with %s", MetricGMML, method)
	case method == MetricGMML && hasSolver:
		return fault.Inputf("%s has a closed form; a solver and its steps go with the method %s",
			MetricGMML, MetricContrastive)
	case method != MetricContrastive && hasSolver:
		return fault.Inputf("%s runs to its optimum; a solver and its steps go with the method %s",
			method, MetricContrastive)
	case method == MetricLMNN && o.paired():
		return fault.Inputf("%s learns from labels, not pairs; choose another method", method)
	}

	for _, t := range o.T {
		if err := checkT(t); err != nil {
			return err
		}
	}
	for _, s := range o.Shrinkage {
		if s < 0 || !num.Finite(s) {
			return fault.Inputf("the shrinkage is %g; it must be finite and not negative", s)
		}
	}
	return nil
}

func checkColumns(t dataset.Table) error {
	if t.Rows != nil && t.Columns != nil && len(t.Columns) != t.Rows.RawMatrix().Cols {
		return fault.Inputf("the table has %d names for %d columns", len(t.Columns), t.Rows.RawMatrix().Cols)
	}
	return nil
}

func checkLabels(l dataset.Labels, n int) error {
	for i, c := range l.Class {
		if c < 0 || c >= len(l.Names) {
			return fault.Inputf("row %d has class %d, but there are %d names; dataset.NewLabels makes both",
				i+1, c, len(l.Names))
		}
	}
	return l.CheckLen(n)
}

func checkPairs(pairs [][2]int, kind string, n int) error {
	if len(pairs) == 0 {
		return fault.Inputf("there are no %s pairs; a metric is learned from both kinds", kind)
	}
	for i, p := range pairs {
		if min(p[0], p[1]) < 0 || max(p[0], p[1]) >= n {
			return fault.Inputf("%s pair %d names a row that the table, of %d rows, lacks", kind, i+1, n)
		}
		if p[0] == p[1] {
			return fault.Inputf("%s pair %d names one row twice; remove it", kind, i+1)
		}
	}
	return nil
}

func checkT(t float64) error {
	if !(t >= 0 && t <= 1) {
		return fault.Inputf("t is %g; it must be from 0 to 1", t)
	}
	return nil
}
