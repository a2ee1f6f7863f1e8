package main

import (
	"fmt"

	"gonum.org/v1/gonum/mat"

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
	x, err := c.Geometry.read(env, c.Matrices, o.Memory)
	if err != nil {
		return err
	}
	recordings, err := readNames(env, c.Recenter.Recordings, x.N)
	if err != nil {
		return err
	}
	t, err := o.Fit(env.Context, x)
	if err != nil {
		return cli.About(c.Matrices, err)
	}
	features, err := t.Transform(env.Context, x, recordings)
	if err != nil {
		return cli.About(c.Matrices, err)
	}
	if env.NoteRemoved(c.Matrices, t.Removed()); x.N == 1 {
		env.Warnf("%s: the one matrix is its own reference, so its features are zero; map it with predict and a model of other matrices", c.Matrices)
	}
	if err := saveTo(c.Model, t.Save); err != nil {
		return err
	}
	return reportFeatures(env, c.Out, features)
}

// reportFeatures saves rows of features and prints their shape.
func reportFeatures(env *cli.Env, path string, features *mat.Dense) error {
	if err := writeArray(path, features); err != nil {
		return err
	}
	n, d := features.Dims()
	return env.Result(map[string]int{"rows": n, "features": d}, fmt.Sprintf("rows      %d\nfeatures  %d", n, d))
}
