package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

type mixturePrediction struct {
	Rows          int         `json:"rows"`
	LogLikelihood cli.Number  `json:"log_likelihood"`
	Components    []int       `json:"components"`
	LogDensities  cli.Numbers `json:"log_densities"`
}

// mixture gives each row's component and log-density: as two columns on stdout, unless they go to a file.
func (c predictCmd) mixture(env *cli.Env, m *estimate.Mixture) error {
	table, err := env.ReadTable(c.Data, c.LabelColumn, c.need(env, m.Memory))
	if err = cmp.Or(c.takes("label-column"), err); err != nil {
		return err
	}
	if table, err = table.Reorder(m.Columns()); err != nil {
		return cli.About(c.Data, err)
	}
	var r mixturePrediction
	if r.Components, r.LogDensities, err = m.Predict(env.Context, table.Rows); err != nil {
		return cli.About(c.Data, err)
	}
	if unused := table.Rows.RawMatrix().Cols - len(m.Kept()); unused > 0 {
		env.Notef("the mixture ignores %d of the columns, which were constant or dependent when it was fitted", unused)
	}
	warnOfStray(env, c.Data, m, table.Rows)
	r.Rows, r.LogLikelihood = len(r.Components), cli.Number(stat.Mean(r.LogDensities, nil))
	var text strings.Builder
	switch {
	case c.Out == "":
		for _, row := range r.cells() {
			fmt.Fprintln(&text, strings.Join(row, ","))
		}
		return env.Result(r, text.String())
	case dataset.IsText(c.Out):
		err = dataset.WriteCSV(c.Out, r.cells())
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

func warnOfStray(env *cli.Env, path string, m *estimate.Mixture, rows *mat.Dense) {
	if i, j := m.Stray(rows); i >= 0 {
		env.Warnf("%s: row %d has %g in column %d, which was constant when the mixture was fitted; its density does not show that", path, i+1, rows.At(i, j), j+1)
	}
}

func (r mixturePrediction) cells() [][]string {
	rows := [][]string{{"component", "log_density"}}
	for i, k := range r.Components {
		rows = append(rows, []string{strconv.Itoa(k), strconv.FormatFloat(r.LogDensities[i], 'g', -1, 64)})
	}
	return rows
}
