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

	drawn := heatOf(linear.Patterns, classifier.Classes())
	return cmp.Or(saveStack(c.Patterns, linear.Patterns, false), savePlot(c.Plot, drawn))
}

// heatOf draws complex patterns by their moduli.
func heatOf(patterns spd.Matrices, classes []string) chart.Heat {
	drawn := chart.Heat{Titles: classes, Size: patterns.Size(), Values: patterns.Forms().Data}
	if patterns.Len() == 1 {
		drawn.Titles = []string{classes[1] + " against " + classes[0]}
	}
	if patterns.IsHermitian() {
		drawn.Values = nil
		for _, z := range spd.HermitianOf(patterns.Forms()).Data {
			drawn.Values = append(drawn.Values, cmplx.Abs(z))
		}
	}
	return drawn
}
