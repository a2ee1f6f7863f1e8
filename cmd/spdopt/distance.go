package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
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
	a, err := c.read(env, c.A)
	b := a
	if err == nil && c.B != "" {
		b, err = c.read(env, c.B)
	}
	if err != nil {
		return err
	}
	if a.size() != b.size() {
		return spd.Inputf("%s: the matrices have size %d, but those of %s have size %d", c.B, b.size(), c.A, a.size())
	}
	each := 8.0
	if c.Out == "" {
		each = 80 // as text too
	}
	if err := env.Hold(each * float64(a.N) * float64(b.N)); err != nil {
		return err
	}
	if a.hermitian || b.hermitian {
		a, b = a.complex(), b.complex()
	}
	distances, err := spd.Distances(env.Context, c.Geometry.Metric, a.Matrices, b.Matrices)
	if err != nil {
		return cli.About(strings.TrimSuffix(c.A+" and "+c.B, " and "), err)
	}
	floats.Scale(math.Sqrt(a.share()), distances.RawMatrix().Data)
	return c.report(env, distances)
}

func (c distanceCmd) read(env *cli.Env, path string) (stack, error) {
	x, err := c.Geometry.read(env, path, spd.MeanMemory)
	if err != nil {
		return x, err
	}
	if x.Matrices, err = spd.Shrink(x.Matrices, c.Geometry.Shrinkage); err != nil {
		return x, err
	}
	_, space, err := spd.Reduce(env.Context, x.Matrices)
	env.NoteRemoved(path, x.own(space.Removed()))
	return x, cli.About(path, err)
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
		fmt.Fprintln(&text, strings.ReplaceAll(strings.Trim(fmt.Sprint(row), "[]"), " ", ","))
	}
	return env.Result(r, text.String())
}
