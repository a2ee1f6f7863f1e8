package estimate

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/metric"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// examples checks the settings and the table.
func (o MetricLearner) examples(ctx context.Context, t dataset.Table) (metric.Examples, error) {
	x, err := dense.Of(t.Rows)
	if err = cmp.Or(o.check(), err, checkColumns(t), memory.Admit(ctx, o.memory(x.Rows, min(x.Cols, memory.MaxDim)), x.Data)); err != nil {
		return metric.Examples{}, err
	}
	e := metric.Examples{X: x, Paired: o.Similar != nil || o.Dissimilar != nil, Similar: o.Similar, Dissimilar: o.Dissimilar}
	if len(t.Labels.Class) > 0 {
		e.Class, err = t.Labels.Class, checkLabels(t.Labels, x.Rows)
	}
	switch {
	case err != nil:
	case x.Cols > memory.MaxDim:
		err = fault.Inputf("there are %d columns; the limit is %d", x.Cols, memory.MaxDim)
	case o.Rank < 0 || o.Rank > x.Cols:
		err = fault.Inputf("the rank is %d; it must be from 1 to the number of columns, %d", o.Rank, x.Cols)
	case e.Paired:
		err = cmp.Or(checkPairs(o.Similar, "similar", x.Rows), checkPairs(o.Dissimilar, "dissimilar", x.Rows))
	case e.Class == nil:
		err = fault.Inputf(`there are no labels; name their column "label", or %w, or give similar and dissimilar pairs`,
			fault.Remedy{Text: "give them apart from the table", Setting: "labels"})
	case slices.Min(e.Class) == slices.Max(e.Class):
		err = fault.Inputf("every row has the label %.40q; a metric is learned from two classes or more", t.Labels.Names[e.Class[0]])
	case slices.Equal(pick.FirstOf(e.Class), pick.UpTo(x.Rows)):
		err = fault.Inputf("no two rows have the same label; check that the labels are classes, not names or measurements")
	}
	if err != nil {
		return e, err
	}
	return e, metric.CheckScales(x)
}

func (o MetricLearner) check() error {
	switch method := cmp.Or(o.Method, MetricGMML); {
	case metric.Methods[string(method)] == nil:
		return fault.Inputf("unknown method %q; choose from %v", o.Method, slices.Sorted(maps.Keys(metric.Methods)))
	case o.Neighbors < 0 || o.Steps < 0:
		return fault.Inputf("the neighbours (%d) and the steps (%d) must not be negative", o.Neighbors, o.Steps)
	case method != MetricGMML && len(o.T)+len(o.Shrinkage) > 0:
		return fault.Inputf("t and the shrinkage are settings of %s; leave them out with %s", MetricGMML, method)
	case method == MetricGMML && (o.Optimizer != nil || o.Steps > 0):
		return fault.Inputf("%s has a closed form; a solver and its steps go with the method %s", MetricGMML, MetricContrastive)
	case method != MetricContrastive && (o.Optimizer != nil || o.Steps > 0):
		return fault.Inputf("%s runs to its optimum; a solver and its steps go with the method %s", method, MetricContrastive)
	case method == MetricLMNN && (o.Similar != nil || o.Dissimilar != nil):
		return fault.Inputf("%s learns from labels, not pairs; choose another method", method)
	}
	for _, t := range o.T {
		if err := checkT(t); err != nil {
			return err
		}
	}
	for _, s := range o.Shrinkage {
		if !(s >= 0) || math.IsInf(s, 0) {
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
			return fault.Inputf("row %d has class %d, but there are %d names; dataset.NewLabels makes both", i+1, c, len(l.Names))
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
