package main

import (
	"cmp"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/export"
	"github.com/spdopt/spdopt/train/estimate"
)

type tangentCmd struct {
	Matrices string        `arg:"" help:"A stack of SPD matrices, of shape (n, d, d)."`
	Out      string        `required:"" output:"array" placeholder:"FILE" help:"Save the features, of shape (n, d(d+1)/2), as .npy or .csv."`
	Model    string        `output:"" placeholder:"FILE" help:"Save the reference, so that predict maps other matrices in the same way."`
	Geometry geometryFlags `embed:""`
	Recenter recenterFlags `embed:""`

	Layout cli.TableFlags `embed:""`
}

func (tangentCmd) Help() string {
	return `The features of X are the upper triangle of logm(R^-½ X R^-½), with √2 off the diagonal, where R is
the mean under --metric.

Example:

	spdopt tangent train.npy --out features.npy --model tangent.safetensors
	spdopt predict tangent.safetensors test.npy --out test_features.npy`
}

func (c tangentCmd) Run(env *cli.Env) error {
	x, err := env.OpenStack(c.Matrices)
	if err != nil {
		return err
	}
	recordings, err := readNames(env, c.Recenter.Recordings, x.Len())
	if err = cmp.Or(err, checkComplexOutput(c.Out, x)); err != nil {
		return err
	}
	about := func(err error) error { return cli.About(c.Matrices, err) }

	t, err := estimate.TangentSpace{
		Metric: c.Geometry.Metric, Shrinkage: c.Geometry.Shrinkage, Recenter: c.Recenter.on(), Recordings: recordings,
	}.Fit(env.Context, x)
	if err != nil {
		return about(err)
	}
	env.Tell(c.Matrices, t.Advice()...)

	out, err := saveFeatures(env, t, estimate.Input{Matrices: x, Recordings: recordings}, c.Out, about)
	if err != nil {
		return err
	}
	env.Tell(c.Matrices, out.Advice...)
	if err := saveTo(c.Model, t.Save); err != nil {
		return err
	}
	return reportFeatures(env, x.Len(), t.Width())
}

// saveFeatures writes them as they are found. About names the source of a fault in the data.
func saveFeatures(
	env *cli.Env, t *estimate.Tangent, in estimate.Input, path string, about func(error) error,
) (out estimate.Output, err error) {
	isComplex := t.Takes() == estimate.DataHermitian
	err = export.Rows(path, in.Matrices.Forms().N, t.Width(), isComplex, func(emit func(*mat.Dense) error) (err error) {
		in.Emit = emit
		out, err = t.Apply(env.Context, in)
		return about(err)
	})
	return out, err
}

func reportFeatures(env *cli.Env, n, d int) error {
	return env.Result(map[string]int{"rows": n, "features": d}, fmt.Sprintf("rows      %d\nfeatures  %d", n, d))
}
