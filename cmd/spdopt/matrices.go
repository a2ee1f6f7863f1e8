package main

import (
	"github.com/spdopt/spdopt/ops/spd"
)

// geometryFlags are those of every command that averages matrices.
type geometryFlags struct {
	Metric    spd.Metric `default:"affine-invariant" placeholder:"NAME" help:"affine-invariant (the default), log-euclidean, stein, bures-wasserstein or euclidean."`
	Shrinkage float64    `placeholder:"X" help:"Move each matrix this far, from 0 to 1, towards a multiple of the identity. It mends a few singular ones among the rest."`
}

// recenterFlags are those of the commands that can recentre.
type recenterFlags struct {
	Recenter   bool   `help:"Move the mean of each recording to the identity. Without --recordings, a file is one recording."`
	Recordings string `placeholder:"FILE" help:"The recording of each matrix. Implies --recenter."`
}

func (f recenterFlags) on() bool { return f.Recenter || f.Recordings != "" }
