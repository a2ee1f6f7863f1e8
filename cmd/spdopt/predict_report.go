package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/export"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/train/estimate"
)

func (c predictCmd) report(env *cli.Env, out estimate.Output, truth []string) error {
	if out.Features != nil {
		if err := c.checkFeatures(); err != nil {
			return err
		} else if err := writeArray(c.Out, out.Features); err != nil {
			return err
		}
		return reportFeatures(env, out.Features.RawMatrix().Rows, out.Features.RawMatrix().Cols)
	}
	err := c.refuse("transform")
	if out.LogDensities != nil {
		err = cmp.Or(err, c.refuse("labels"))
	}
	if err == nil {
		err = c.Chances.save(out)
	}
	switch {
	case err != nil:
		return err
	case out.LogDensities != nil:
		return c.reportDensities(env, out)
	}
	return c.reportLabels(env, out, truth)
}

func (c predictCmd) checkFeatures() error {
	if c.Out == "" {
		return fault.Inputf("the result is a table of features; give --out to save it")
	}
	return c.refuse("labels", "probabilities")
}

type predictResult struct {
	Rows    int      `json:"rows"`
	Labels  any      `json:"labels"`
	Classes []string `json:"classes"`
	*evaluationResult
}

// reportLabels keeps stdout to the labels alone, one on a line, unless they go to a file.
func (c predictCmd) reportLabels(env *cli.Env, out estimate.Output, truth []string) error {
	labels := out.Labels.Strings()
	if err := saveLabels(c.Out, labels); err != nil {
		return err
	}
	r, text := predictResult{Rows: len(labels), Labels: labels, Classes: out.Labels.Names}, fmt.Sprintf("labelled %d samples", len(labels))
	if !slices.ContainsFunc(r.Classes, func(name string) bool {
		n, err := strconv.ParseInt(name, 10, 53)
		return err != nil || strconv.FormatInt(n, 10) != name
	}) {
		r.Labels = json.RawMessage("[" + strings.Join(labels, ",") + "]")
	}
	if e, err := estimate.Evaluate(out, truth); err == nil {
		r.evaluationResult = evaluationOf(e)
		env.Notef("%.2f%% (%d of %d) agree with the labels given", 100*r.Accuracy, r.Correct, r.Total)
	}
	if c.Out == "" {
		lines := make([]string, len(labels))
		for i, label := range labels {
			lines[i] = printable(label)
		}
		text = strings.Join(lines, "\n")
	}
	return env.Result(r, text)
}

type densityResult struct {
	Rows          int         `json:"rows"`
	LogLikelihood cli.Number  `json:"log_likelihood"`
	Components    []int       `json:"components"`
	LogDensities  cli.Numbers `json:"log_densities"`
}

// reportDensities gives each row's component and log-density: as two columns on stdout, unless they go to a file.
func (c predictCmd) reportDensities(env *cli.Env, out estimate.Output) (err error) {
	r := densityResult{len(out.LogDensities), cli.Number(stat.Mean(out.LogDensities, nil)), out.Labels.Class, out.LogDensities}
	var text strings.Builder
	switch {
	case c.Out == "":
		for _, row := range r.cells() {
			fmt.Fprintln(&text, strings.Join(row, ","))
		}
		return env.Result(r, text.String())
	case export.IsText(c.Out):
		err = export.CSV(c.Out, r.cells())
	default:
		columns := mat.NewDense(r.Rows, 2, nil)
		for i, k := range r.Components {
			columns.SetRow(i, []float64{float64(k), r.LogDensities[i]})
		}
		err = writeArray(c.Out, columns)
	}
	if err != nil {
		return err
	}
	return env.Result(r, fmt.Sprintf("scored %d rows: log-likelihood %.6f a row", r.Rows, r.LogLikelihood))
}

func (r densityResult) cells() [][]string {
	rows := [][]string{{"component", "log_density"}}
	for i, k := range r.Components {
		rows = append(rows, []string{strconv.Itoa(k), strconv.FormatFloat(r.LogDensities[i], 'g', -1, 64)})
	}
	return rows
}
