package main

import (
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/spd"
)

type distanceCmd struct {
	A        string        `arg:"" help:"A stack of SPD matrices, of shape (n, d, d), or one matrix."`
	B        string        `arg:"" optional:"" help:"Another stack, of m matrices. Default: the first again."`
	Geometry geometryFlags `embed:""`
	Out      string        `output:"array" placeholder:"FILE" help:"Save the distances, of shape (n, m), as .npy or .csv, and do not print them."`

	Layout cli.TableFlags `embed:""`
}

func (distanceCmd) Help() string {
	return `The result has a row for each matrix of A and a column for each of B.

Examples:

	spdopt distance covariances.npy --out D.npy
	spdopt distance new.npy means.npy --metric log-euclidean`
}

type distanceResult struct {
	Metric    spd.Metric  `json:"metric"`
	Rows      int         `json:"rows"`
	Columns   int         `json:"columns"`
	Distances [][]float64 `json:"distances,omitempty"`
}

func (c distanceCmd) Run(env *cli.Env) error {
	a, err := env.ReadShrunk(c.A, c.Geometry.Shrinkage)
	if err != nil {
		return err
	}
	b, name := a, c.A
	if c.B != "" {
		name += " and " + c.B
		if b, err = env.ReadShrunk(c.B, c.Geometry.Shrinkage); err != nil {
			return err
		}
	}

	if c.Out == "" { // as text the distances take nine times their own memory
		if err := env.Hold(9 * memory.Table(a.Len(), b.Len())); err != nil {
			return err
		}
	}
	distances, notes, err := a.Distances(env.Context, c.Geometry.Metric, b)
	if err != nil {
		return cli.About(name, err)
	}
	env.Tell(name, notes...)
	return c.report(env, distances)
}

func (c distanceCmd) report(env *cli.Env, distances *mat.Dense) error {
	raw := distances.RawMatrix()
	r := distanceResult{Metric: c.Geometry.Metric, Rows: raw.Rows, Columns: raw.Cols}
	if c.Out != "" {
		if err := writeArray(c.Out, distances); err != nil {
			return err
		}
		return env.Result(r, fmt.Sprintf("metric     %v\ndistances  %d x %d", r.Metric, r.Rows, r.Columns))
	}
	var text strings.Builder
	r.Distances = slices.Collect(slices.Chunk(raw.Data, raw.Cols))
	for _, row := range r.Distances {
		fmt.Fprintln(&text, joinNumbers(row, "%v", ","))
	}
	return env.Result(r, text.String())
}
