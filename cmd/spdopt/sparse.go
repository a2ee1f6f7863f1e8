package main

import (
	"cmp"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/cmd/internal/front"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

type sparseCmd struct {
	Table       string   `arg:"" help:"Rows of numbers: CSV, TSV, .npy or .npz."`
	Alpha       *float64 `placeholder:"X" help:"The penalty, in the units of the covariance; the larger, the more zeros. Default: chosen by cross-validation."`
	Covariance  bool     `help:"The file holds the covariance or correlation matrix, and not rows."`
	Tolerance   float64  `default:"1e-6" help:"Stop at this duality gap, which bounds how far the loss is above the least."`
	Steps       int      `default:"1000" help:"The most sweeps over the variables."`
	LabelColumn string   `placeholder:"NAME" help:"The table's column of labels, which is not a variable. Default: label."`
	Out         string   `output:"array" placeholder:"FILE" help:"Save the precision matrix; as text, with the variables' names."`

	Layout cli.TableFlags `embed:""`
}

func (sparseCmd) Help() string {
	return `Estimates the inverse of the covariance by the graphical lasso. A zero in it says that two
variables are unrelated once the others are known.

Example:

	spdopt sparse wine.csv --alpha 0.1 --out P.csv`
}

type sparseResult struct {
	Alpha     cli.Number `json:"alpha"`
	Edges     int        `json:"edges"`
	Loss      cli.Number `json:"loss"`
	Gap       cli.Number `json:"duality_gap"`
	Steps     int        `json:"steps"`
	Converged bool       `json:"converged"`
}

func (c sparseCmd) Run(env *cli.Env) error {
	if err := checkSteps(c.Steps); err != nil {
		return err
	}
	o := estimate.GraphicalLasso{Alpha: *cmp.Or(c.Alpha, new(0.0)), ChooseAlpha: c.Alpha == nil, Tolerance: front.Tolerance(c.Tolerance), MaxSteps: c.Steps}
	p, named, err := c.fit(env, o)
	if err != nil {
		return err
	}
	env.Tell(c.Table, p.Notes...)
	named.Matrix = mat.DenseCopyOf(p.Precision)
	if err := saveTo(c.Out, named.Write); err != nil {
		return err
	}
	r, d := sparseResult{cli.Number(p.Alpha), p.Edges, cli.Number(p.Loss), cli.Number(p.Gap), len(p.Gaps), p.Converged}, len(p.Location)
	return reportIteration(env, r, fmt.Sprintf("alpha        %.6g\nnot zero     %d of %d pairs\nloss         %.9g\nduality gap  %.1e after %d steps",
		r.Alpha, r.Edges, d*(d-1)/2, r.Loss, r.Gap, r.Steps), r.Converged)
}

// fit also returns the variables' names.
func (c sparseCmd) fit(env *cli.Env, o estimate.GraphicalLasso) (p *estimate.SparsePrecision, named dataset.Named, err error) {
	if c.Covariance {
		if named, err = readNamedMatrix(env, c.Table, func(d int) float64 { return o.Memory(0, d) }); err != nil {
			return nil, named, err
		}
		o.Columns = named.Names()
		p, err = o.FitCovariance(env.Context, named.Matrix)
		return p, named, cli.About(c.Table, err)
	}
	table, err := env.ReadTable(c.Table, c.LabelColumn, o.Memory)
	if err != nil {
		return nil, named, err
	}
	o.Columns = table.Columns
	p, err = o.Fit(env.Context, table.Rows)
	return p, dataset.Named{Columns: table.Columns, Rows: table.Columns}, cli.About(c.Table, err)
}
