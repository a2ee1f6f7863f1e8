package main

import (
	"fmt"
	"strconv"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

type nearestCmd struct {
	Matrix        string  `arg:"" help:"A square matrix, with or without names along its edges. One triangle may be blank."`
	MinEigenvalue float64 `placeholder:"X" help:"The least eigenvalue, from 0 to below 1. At 0 a repaired matrix is singular; 1e-8 lets Cholesky's method succeed."`
	Weights       string  `placeholder:"FILE" help:"A positive number for each variable, in their order or with their names. The correlations of heavy ones move least."`
	Covariance    bool    `help:"Keep the variances on the diagonal, and repair the correlations that the matrix implies."`
	Out           string  `output:"array" placeholder:"FILE" help:"Save the repaired matrix; as text, with its names."`

	Layout cli.TableFlags `embed:""`
}

func (nearestCmd) Help() string {
	return `Finds the correlation matrix that is nearest to one that has negative eigenvalues, as after
rounding, editing by hand, or estimating each pair from other rows.

Example:

	spdopt nearest A.csv --out C.csv`
}

type nearestResult struct {
	Distance       cli.Number `json:"distance"`
	Largest        movedEntry `json:"largest_move"`
	Decompositions int        `json:"eigendecompositions"`
	Converged      bool       `json:"converged"`
}

// A movedEntry has the variables' names, or else their numbers from 1.
type movedEntry struct {
	Row    string     `json:"row"`
	Column string     `json:"column"`
	From   cli.Number `json:"from"`
	To     cli.Number `json:"to"`
}

func (c nearestCmd) Run(env *cli.Env) error {
	a, err := env.Reader().NamedMatrix(c.Matrix)
	if err != nil {
		return err
	}
	o := spd.NearestOptions{MinEigenvalue: c.MinEigenvalue, Covariance: c.Covariance}
	if c.Weights != "" {
		if o.Weights, err = env.Reader().VariableWeights(c.Weights, a.Matrix.RawMatrix().Rows); err != nil {
			return err
		}
	}

	near, err := spd.NearestCorrelation(env.Context, a.Matrix, o)
	if err != nil {
		return cli.About(c.Matrix, err)
	}
	env.Tell(c.Matrix, near.Notes...)

	i, j := near.Row, near.Column
	moved := movedEntry{nameOf(a, i), nameOf(a, j), cli.Number(a.Matrix.At(i, j)), cli.Number(near.Matrix.At(i, j))}
	a.Matrix.Copy(near.Matrix)
	if err := saveTo(c.Out, a.Write); err != nil {
		return err
	}

	text := "the matrix needs no repair"
	if near.Distance > 0 {
		text = fmt.Sprintf("distance      %.7g\nlargest move  %s with %s, from %.6g to %.6g",
			near.Distance, printable(moved.Row), printable(moved.Column), moved.From, moved.To)
	}
	r := nearestResult{cli.Number(near.Distance), moved, near.Decompositions, near.Converged}
	return reportIteration(env, r, text, near.Converged)
}

func nameOf(a dataset.Named, i int) string {
	if a.Names() == nil {
		return strconv.Itoa(i + 1)
	}
	return a.Names()[i]
}
