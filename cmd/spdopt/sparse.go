package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/cmd/internal/front"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

type sparseCmd struct {
	Table       string  `arg:"" help:"Rows of numbers: CSV, TSV, .npy or .npz."`
	Alpha       string  `placeholder:"X|FILE" help:"The penalty, in the units of the covariance; the larger, the more zeros. Or a matrix of them, in which Inf is a known zero. Default: chosen by cross-validation."`
	Covariance  bool    `help:"The file holds the covariance or correlation matrix, and not rows."`
	Tolerance   float64 `default:"1e-6" help:"Stop at this duality gap, which bounds how far the loss is above the least."`
	Steps       int     `default:"1000" help:"The most sweeps over the variables."`
	LabelColumn string  `placeholder:"NAME" help:"The table's column of labels, which is not a variable. Default: label."`
	Out         string  `output:"array" placeholder:"FILE" help:"Save the precision matrix; as text, with the variables' names."`

	Layout cli.TableFlags `embed:""`
}

func (sparseCmd) Help() string {
	return `Estimates the inverse of the covariance by the graphical lasso. A zero in it says that two
variables are unrelated once the others are known.

Examples:

	spdopt sparse wine.csv --alpha 0.1 --out P.csv
	spdopt sparse S.csv --covariance --alpha penalties.csv --out P.csv`
}

type sparseResult struct {
	Alpha     cli.Number `json:"alpha"` // null for a matrix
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
	o := estimate.GraphicalLasso{ChooseAlpha: c.Alpha == "", Tolerance: front.Tolerance(c.Tolerance), MaxSteps: c.Steps}
	data, err := c.read(env)
	if err != nil {
		return err
	}
	o.Columns = data.Names()
	if err := c.readAlpha(env, &o); err != nil {
		return err
	}

	var p *estimate.SparsePrecision
	if c.Covariance {
		p, err = o.FitCovariance(env.Context, data.Matrix)
	} else {
		p, err = o.Fit(env.Context, data.Matrix)
	}
	if err != nil {
		return cli.About(c.Table, err)
	}
	env.Tell(c.Table, p.Notes...)

	data.Matrix = mat.DenseCopyOf(p.Precision)
	if err := saveTo(c.Out, data.Write); err != nil {
		return err
	}
	return c.report(env, p, o.Penalties != nil)
}

// read returns the rows or the covariance, with the names that the precision is to have.
func (c sparseCmd) read(env *cli.Env) (dataset.Named, error) {
	if c.Covariance {
		return env.Reader().NamedMatrix(c.Table)
	}
	table, err := env.ReadTable(c.Table, c.LabelColumn)
	return dataset.Named{Matrix: table.Rows, Columns: table.Columns, Rows: table.Columns}, err
}

// readAlpha sets the Alpha of o, or its Penalties in the order of its Columns.
func (c sparseCmd) readAlpha(env *cli.Env, o *estimate.GraphicalLasso) (err error) {
	if o.ChooseAlpha {
		return nil
	}
	if o.Alpha, err = strconv.ParseFloat(c.Alpha, 64); err == nil {
		return nil
	}

	r := env.Reader()
	r.Variables = &dataset.Variables{Names: o.Columns}
	r.Infinite, r.DropIfPresent = true, true
	if !c.Covariance { // a number counts the table's columns, among which may be an index
		r.Drop = slices.DeleteFunc(slices.Clone(r.Drop), func(column string) bool {
			_, err := strconv.Atoi(column)
			return err == nil
		})
	}

	penalties, err := r.NamedMatrix(c.Alpha)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Inputf("--alpha %.60q is neither a number, such as 0.1, nor a file", c.Alpha)
	}
	o.Penalties = penalties.Matrix
	return err
}

func (c sparseCmd) report(env *cli.Env, p *estimate.SparsePrecision, fromFile bool) error {
	r := sparseResult{cli.Number(p.Alpha), p.Edges, cli.Number(p.Loss), cli.Number(p.Gap), len(p.Gaps), p.Converged}
	alpha, d := fmt.Sprintf("%.6g", p.Alpha), len(p.Location)
	if fromFile {
		r.Alpha, alpha = cli.Number(math.NaN()), printable(c.Alpha)
	}

	text := fmt.Sprintf("alpha        %s\nnot zero     %d of %d pairs\nloss         %.9g\n"+
		"duality gap  %.1e after %d steps",
		alpha, r.Edges, d*(d-1)/2, r.Loss, r.Gap, r.Steps)
	return reportIteration(env, r, text, r.Converged)
}
