package main

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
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

// read reads a stack, and warns if the shrinkage that it is to get would drown a channel.
func (f geometryFlags) read(env *cli.Env, path string, need cli.Need) (x stack, err error) {
	x.Matrices, x.hermitian, err = env.ReadRealForms(path, need)
	if err != nil || x.Rows != x.Cols {
		return x, err
	}
	variances := make([]float64, x.Rows)
	for j := range variances {
		variances[j] = x.Data[j*x.Rows+j]
	}
	if j := swamped(variances, f.Shrinkage); j >= 0 {
		env.Warnf("%s: shrinkage swamps channel %d, which is far weaker than the rest; if the channels are in different units, leave out --shrinkage", path, x.own(j)+1)
	}
	return x, nil
}

// swamped finds a channel that varies, and to which a shrinkage adds over 100 times its variance, or gives -1.
func swamped(variances []float64, amount float64) int {
	added := amount * stat.Mean(variances, nil)
	return slices.IndexFunc(variances, func(v float64) bool { return v > 0 && 100*v < added })
}

// warnOfImbalance warns if the classes' shares in a recording are far from their shares in the training labels.
// Recentring then moves the classes onto each other.
func warnOfImbalance(env *cli.Env, path string, labels, recordings, training []string) {
	shares := func(labels []string) map[string]float64 {
		share := map[string]float64{}
		for _, label := range labels {
			share[label] += 1 / float64(len(labels))
		}
		return share
	}
	usual, byRecording := shares(training), map[string][]string{}
	for i, label := range labels {
		if usual[label] == 0 { // these are not the model's classes
			return
		}
		var name string
		if recordings != nil {
			name = recordings[i]
		}
		byRecording[name] = append(byRecording[name], label)
	}
	for _, labels := range byRecording {
		own, apart := shares(labels), 0.0
		for label, share := range usual {
			apart += math.Max(share-own[label], 0)
		}
		if apart > 0.4 {
			env.Warnf("%s: a recording holds the classes in very different shares from the rest, and recentring then removes much of what tells them apart; leave it out, or calibrate on a balanced stretch", path)
			return
		}
	}
}
