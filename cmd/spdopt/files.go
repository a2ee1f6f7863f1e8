package main

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// geometryFlags are those of every command that averages matrices.
type geometryFlags struct {
	Metric    spd.Metric `default:"affine-invariant" placeholder:"NAME" help:"affine-invariant (the default), log-euclidean, stein, bures-wasserstein or euclidean."`
	Shrinkage float64    `placeholder:"X" help:"Move each matrix this far, from 0 to 1, towards a multiple of the identity. It mends singular ones."`
}

// recenterFlags are those of the commands that can recentre.
type recenterFlags struct {
	Recenter   bool   `help:"Move the mean of each recording to the identity. Without --recordings, a file is one recording."`
	Recordings string `placeholder:"FILE" help:"The recording of each matrix. Implies --recenter."`
}

func (f recenterFlags) on() bool { return f.Recenter || f.Recordings != "" }

// readMatrices reads a stack of which the work will hold several copies.
func readMatrices(env *cli.Env, path string) (batch.Matrices, error) {
	if err := env.CheckInputs(6, path); err != nil {
		return batch.Matrices{}, err
	}
	return dataset.ReadMatrices(path)
}

// readNames reads a label, group or recording for each of n samples. With no path it gives nil.
func readNames(env *cli.Env, path string, n int) ([]string, error) {
	if path == "" {
		return nil, nil
	}
	names, err := env.ReadLabels(path)
	if err != nil {
		return nil, err
	}
	return names.Strings(), cli.About(path, names.CheckLen(n))
}

func hasExtension(path string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))
}

// writeArray saves a matrix as text if the path ends in .csv or .tsv, and else as .npy. With no path it
// does nothing.
func writeArray(path string, m mat.Matrix) error {
	if path == "" {
		return nil
	}
	raw := mat.DenseCopyOf(m).RawMatrix()
	if !hasExtension(path, ".csv", ".tsv") {
		return dataset.WriteNPY(path, dataset.Array{Shape: []int{raw.Rows, raw.Cols}, Data: raw.Data})
	}
	cells := make([]string, len(raw.Data))
	for i, v := range raw.Data {
		cells[i] = strconv.FormatFloat(v, 'g', -1, 64)
	}
	return dataset.WriteCSV(path, slices.Collect(slices.Chunk(cells, raw.Cols)))
}

// checkStackOutput refuses a path that promises text for an array of three axes.
func checkStackOutput(path string) error {
	if hasExtension(path, ".csv", ".tsv") {
		return spd.Inputf("%s: a stack of matrices is not a table; save it as .npy", path)
	}
	return nil
}

// writeStack saves an array of shape (n, d, d). With no path it does nothing.
func writeStack(path string, x batch.Matrices) error {
	if path == "" {
		return nil
	}
	return dataset.WriteNPY(path, dataset.Array{Shape: []int{x.N, x.Rows, x.Cols}, Data: x.Data})
}

// saveTo calls save if a path was given.
func saveTo(path string, save func(path string) error) error {
	if path == "" {
		return nil
	}
	return save(path)
}

func saveLabels(path string, labels []string) error {
	return saveTo(path, func(path string) error { return dataset.WriteLabels(path, dataset.NewLabels(labels)) })
}
