package main

import (
	"cmp"

	"github.com/spdopt/spdopt/cmd/internal/cli"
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
	o := estimate.TangentSpace{Metric: c.Geometry.Metric, Shrinkage: c.Geometry.Shrinkage, Recenter: c.Recenter.on()}
	x, err := env.ReadStack(c.Matrices, o.Memory)
	if err != nil {
		return err
	}
	recordings, err := readNames(env, c.Recenter.Recordings, x.Len())
	if err = cmp.Or(err, checkComplexOutput(c.Out, x)); err != nil {
		return err
	}
	t, err := o.FitTo(env.Context, x, recordings)
	if err != nil {
		return cli.About(c.Matrices, err)
	}
	features, err := t.Apply(env.Context, estimate.Input{Stack: x, Recordings: recordings})
	if err != nil {
		return cli.About(c.Matrices, err)
	}
	env.Tell(c.Matrices, append(t.Advice(), features.Advice...)...)
	if err := saveTo(c.Model, t.Save); err != nil {
		return err
	}
	return reportFeatures(env, c.Out, features)
}
