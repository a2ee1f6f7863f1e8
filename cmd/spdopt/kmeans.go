package main

import (
	"cmp"
	"fmt"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/export"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

type kmeansCmd struct {
	Matrices  string        `arg:"" help:"A stack of SPD matrices, of shape (n, d, d)."`
	Clusters  int           `required:"" short:"k" aliases:"components" placeholder:"K" help:"The number of clusters."`
	Geometry  geometryFlags `embed:""`
	Restarts  int           `default:"5" help:"Starts, of which the best is kept."`
	Steps     int           `default:"300" help:"The most steps of each start."`
	Out       string        `output:"" placeholder:"FILE" help:"Save the model, for predict."`
	Centers   string        `aliases:"centres" output:"array" placeholder:"FILE" help:"Save the centres as .npy, of shape (K, d, d)."`
	LabelsOut string        `output:"array" placeholder:"FILE" help:"Save each matrix's cluster, from 0, as .npy or .csv."`

	Layout cli.TableFlags `embed:""`
}

func (kmeansCmd) Help() string {
	return `Example:

	spdopt kmeans covariances.npy --clusters 4 --labels-out clusters.csv --centers centres.npy`
}

type kmeansResult struct {
	Sizes     []int      `json:"sizes"`
	Radius    cli.Number `json:"radius"`
	Steps     int        `json:"steps"`
	Converged bool       `json:"converged"`
}

func (c kmeansCmd) Run(env *cli.Env) error {
	if c.Restarts < 1 || c.Steps < 1 {
		return fault.Inputf("--restarts (%d) and --steps (%d) must be positive", c.Restarts, c.Steps)
	}
	if err := export.CheckStackName(c.Centers); err != nil {
		return err
	}
	x, err := env.OpenStack(c.Matrices)
	if err != nil {
		return err
	}

	k, err := estimate.KMeans{
		Clusters: c.Clusters, Metric: c.Geometry.Metric, Shrinkage: c.Geometry.Shrinkage,
		Restarts: c.Restarts, MaxSteps: c.Steps, Seed: env.Seed,
	}.Fit(env.Context, x)
	if err != nil {
		return cli.About(c.Matrices, err)
	}
	env.Tell(c.Matrices, k.Advice()...)

	err = cmp.Or(
		saveTo(c.Out, k.Save),
		saveStack(c.Centers, x.With(k.Means()), false),
		saveLabels(c.LabelsOut, k.Labels),
	)
	if err != nil {
		return err
	}
	return c.report(env, k)
}

func (c kmeansCmd) report(env *cli.Env, k *estimate.Clusters) error {
	r := kmeansResult{
		Sizes: make([]int, c.Clusters), Radius: cli.Number(k.Radius), Steps: k.Steps, Converged: k.Converged,
	}
	for _, cluster := range dataset.NewLabels(k.Labels).Class {
		r.Sizes[cluster]++
	}
	const text = "sizes   %v\nradius  %.6g (root mean square distance to a centre)\nsteps   %d"
	return reportIteration(env, r, fmt.Sprintf(text, r.Sizes, r.Radius, r.Steps), r.Converged)
}
