package main

import (
	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/cmd/internal/experiments"
)

type experimentsCmd struct {
	Options experiments.Options `embed:""`
}

func (experimentsCmd) Help() string {
	return `Makes Figures 5 to 9 and Tables 1 and 2 of Gao et al., "Learning to Optimize on SPD Manifolds" (CVPR 2020),
and as Figures 10 and 11 the last two results of Sra's talk "Geometric Optimization". A figure whose data are
missing is skipped, with a note on how to get them. Run again, the command resumes.

Examples:

	spdopt experiments --quick
	spdopt experiments --data datasets --mnist datasets/mnist`
}

func (c experimentsCmd) Run(env *cli.Env) error {
	report, err := experiments.Run(env, c.Options)
	if err != nil {
		return err
	}
	return env.Result(report, report.String()+"The plots and report.md are in "+report.Folder)
}
