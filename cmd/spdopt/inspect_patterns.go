package main

import (
	"cmp"
	"math/cmplx"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/chart"
	"github.com/spdopt/spdopt/train/estimate"
)

func (c inspectCmd) savePatterns() error {
	model, err := estimate.Load(c.File)
	if err != nil {
		return err
	}
	classifier, ok := model.(*estimate.Classifier)
	if !ok {
		return fault.Inputf("%s: --patterns and --plot need a model saved by classify --method lda", c.File)
	}
	linear, err := classifier.Linear()
	if err != nil {
		return cli.About(c.File, err)
	}
	drawn := chart.Heat{Titles: classifier.Classes(), Size: linear.Patterns.Size(), Values: linear.Patterns.Forms().Data}
	if linear.Patterns.Len() == 1 {
		drawn.Titles = []string{drawn.Titles[1] + " against " + drawn.Titles[0]}
	}
	if linear.Patterns.IsHermitian() { // which are drawn by their moduli
		drawn.Values = nil
		for _, z := range spd.HermitianOf(linear.Patterns.Forms()).Data {
			drawn.Values = append(drawn.Values, cmplx.Abs(z))
		}
	}
	return cmp.Or(saveStack(c.Patterns, linear.Patterns, false), savePlot(c.Plot, drawn))
}
