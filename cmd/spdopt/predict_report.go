package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/export"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/train/estimate"
)

func (c predictCmd) report(env *cli.Env, out estimate.Output, truth []string) error {
	if out.Features != nil {
		return c.reportRows(env, out.Features)
	}

	isMixture, unused := out.LogDensities != nil, []string{"transform"}
	if isMixture {
		unused = append(unused, "labels")
	}
	if err := c.refuse(unused...); err != nil {
		return err
	}
	if err := c.Chances.save(out); err != nil {
		return err
	}

	if isMixture {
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

func (c predictCmd) reportRows(env *cli.Env, features *mat.Dense) error {
	if err := c.checkFeatures(); err != nil {
		return err
	}
	if err := writeArray(c.Out, features); err != nil {
		return err
	}
	n, d := features.Dims()
	return reportFeatures(env, n, d)
}

// reportLabels keeps stdout to the labels alone, one on a line, unless they go to a file.
func (c predictCmd) reportLabels(env *cli.Env, out estimate.Output, truth []string) error {
	labels := out.Labels.Strings()
	if err := saveLabels(c.Out, labels); err != nil {
		return err
	}

	r := predictResult{Rows: len(labels), Labels: labels, Classes: out.Labels.Names}
	if num.CountFunc(r.Classes, isJSONInteger) == len(r.Classes) {
		r.Labels = json.RawMessage("[" + strings.Join(labels, ",") + "]")
	}
	if e, err := estimate.Evaluate(out, truth); err == nil {
		r.evaluationResult = evaluationOf(e)
		env.Notef("%.2f%% (%d of %d) agree with the labels given", 100*r.Accuracy, r.Correct, r.Total)
	}

	if c.Out != "" {
		return env.Result(r, fmt.Sprintf("labelled %d samples", len(labels)))
	}
	lines := make([]string, len(labels))
	for i, label := range labels {
		lines[i] = printable(label)
	}
	return env.Result(r, strings.Join(lines, "\n"))
}

type densityResult struct {
	Rows          int         `json:"rows"`
	LogLikelihood cli.Number  `json:"log_likelihood"`
	Components    []int       `json:"components"`
	LogDensities  cli.Numbers `json:"log_densities"`
}

// isJSONInteger reports whether a label comes back the same from a JSON number.
func isJSONInteger(label string) bool {
	n, err := strconv.ParseInt(label, 10, 53)
	return err == nil && strconv.FormatInt(n, 10) == label
}

// reportDensities gives each row's component and log-density: as two columns on stdout, unless they go to a file.
func (c predictCmd) reportDensities(env *cli.Env, out estimate.Output) error {
	r := densityResult{
		Rows:          len(out.LogDensities),
		LogLikelihood: cli.Number(stat.Mean(out.LogDensities, nil)),
		Components:    out.Labels.Class,
		LogDensities:  out.LogDensities,
	}
	if c.Out == "" {
		var text strings.Builder
		for _, row := range r.cells() {
			fmt.Fprintln(&text, strings.Join(row, ","))
		}
		return env.Result(r, text.String())
	}

	if err := r.save(c.Out); err != nil {
		return err
	}
	return env.Result(r, fmt.Sprintf("scored %d rows: log-likelihood %.6f a row", r.Rows, r.LogLikelihood))
}

func (r densityResult) save(path string) error {
	if export.IsText(path) {
		return export.CSV(path, r.cells())
	}
	columns := mat.NewDense(r.Rows, 2, nil)
	for i, k := range r.Components {
		columns.SetRow(i, []float64{float64(k), r.LogDensities[i]})
	}
	return writeArray(path, columns)
}

func (r densityResult) cells() [][]string {
	rows := [][]string{{"component", "log_density"}}
	for i, k := range r.Components {
		rows = append(rows, []string{strconv.Itoa(k), strconv.FormatFloat(r.LogDensities[i], 'g', -1, 64)})
	}
	return rows
}
